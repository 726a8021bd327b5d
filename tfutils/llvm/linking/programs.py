"""One executable or shared library of a build folder: its compiles, its archives and its link."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, takewhile
from pathlib import Path

from tfutils.errors import SpecError, suggest
from tfutils.llvm.drivers.quoting import split_words
from tfutils.llvm.linking.build_folders import read_build
from tfutils.llvm.linking.steps import SHELL_OPERATOR, BuildStep, expanded, located
from tfutils.llvm.linking.tools import Run

_ARCHIVER = re.compile(r"(.*[-/])?(em)?ar(-[\d.]+)?")
_ADDING = re.compile(r"-?[csuvDPSTU]*[qr][csuvDPSTU]*")
_LINKER = re.compile(r"(.*[-/])?(clang(\+\+)?|[gc]\+\+|g?cc|em(cc|\+\+)|ld(64)?(\.\w+)?)(-[\w.]+)?")


@dataclass(frozen=True)
class Program:
    name: str
    compiles: list[BuildStep]
    steps: list[BuildStep]  # the archives, then the link


def program_names(folder: str | Path, run: Run) -> list[str]:
    return list(_Graph(folder, run).programs)


def read_program(folder: str | Path, name: str | None, run: Run) -> Program | None:
    """`name` is a target's or its file's. Without one, this gives the folder's only program, or None."""
    graph = _Graph(folder, run)
    if name is None:
        return graph.program(*graph.programs) if len(graph.programs) == 1 else None
    if not graph.programs:
        raise SpecError(
            f"{folder} is not a CMake or Ninja build folder that links a program, so it has no {name!r}; "
            "give the link with --link"
        )
    found = (
        [name] if name in graph.programs else [each for each in graph.programs if graph.is_named(each, name)]
    )
    if len(found) > 1:
        raise SpecError(f"{folder} has several programs named {name!r}; choose one of: {', '.join(found)}")
    if not found:
        raise SpecError(f"{folder} has no program {name!r}. {suggest(name, graph.programs)}")
    return graph.program(found[0])


class _Graph:
    """A build's steps, by the file that they make."""

    def __init__(self, folder: str | Path, run: Run) -> None:
        self._folder = os.path.realpath(folder)
        self._compiles: dict[str, BuildStep] = {}
        self._archives: dict[str, list[BuildStep]] = {}  # and partial links; a long list is added in parts
        self._links: dict[str, BuildStep] = {}
        self._targets: dict[str, str] = {}
        build = read_build(self._folder, run)
        for script, directory in dict.fromkeys(build.scripts):
            for words, where in _commands(script, directory):
                if (output := self._add(words, where)) in self._links:
                    name = build.names.get(output) or build.names.get(script)
                    self._targets[output] = name or os.path.basename(output)
        counts = Counter(self._targets.values())
        self.programs = {
            name if counts[name] == 1 else os.path.relpath(file, self._folder): file
            for file, name in self._targets.items()
            if any(path in self._compiles or path in self._archives for path in _paths(self._links[file]))
        }

    def is_named(self, program: str, name: str) -> bool:
        file = self.programs[program]
        base = os.path.basename(file)
        is_its_path = file in (located(name, self._folder), located(name, os.getcwd()))
        return (
            is_its_path
            or name in (self._targets[file], base)
            or (".so" in name and base.startswith(f"{name}."))
        )

    def program(self, name: str) -> Program:
        compiles: dict[str, BuildStep] = {}
        made: dict[str, list[BuildStep]] = {}
        missing: dict[str, None] = {}

        def visit(step: BuildStep) -> None:
            for path in _paths(step):
                if path == step.output or path in made:
                    continue
                if path in self._compiles:
                    compiles[path] = self._compiles[path]
                elif path in self._archives:
                    for part in self._archives[path]:
                        visit(part)
                    made[path] = self._archives[path]
                elif path in self._links and not os.path.exists(path):
                    missing[path] = None

        link = self._with_own_archives(self._links[self.programs[name]])
        visit(link)
        if missing:
            raise SpecError(
                f"{name} links against files that are not built; first run: {self._build(*missing)}"
            )
        return Program(
            name, list(compiles.values()), [*(step for parts in made.values() for step in parts), link]
        )

    def _build(self, *files: str) -> str:
        if os.path.isfile(os.path.join(self._folder, "build.ninja")):
            return shlex.join(
                ["ninja", "-C", self._folder, *(os.path.relpath(f, self._folder) for f in files)]
            )
        return shlex.join(
            ["cmake", "--build", self._folder, "--target", *map(self._targets.__getitem__, files)]
        )

    def _add(self, words: tuple[str, ...], directory: str) -> str:
        """Files the command under its output, and gives that; nothing if it is of no known kind."""
        if "-o" not in words and any(map(_ARCHIVER.fullmatch, words)):
            words = expanded(words, directory)
            for index, word in enumerate(words):
                if word.endswith((".a", ".lib")) and any(map(_ADDING.fullmatch, words[:index])):
                    step = BuildStep(words, directory, located(word, directory))
                    self._archives.setdefault(step.output, []).append(step)
                    return step.output
        if "-o" not in words[:-1]:
            return ""
        step = BuildStep(words, directory, located(words[words.index("-o") + 1], directory))
        if "-c" in words:
            self._compiles[step.output] = step
        elif any(map(_LINKER.fullmatch, takewhile("-o".__ne__, words))):
            step = replace(step, words=expanded(words, directory))
            if "-r" in step.words or "-Wl,-r" in step.words:
                self._archives[step.output] = [step]
            else:
                self._links[step.output] = step
        return step.output

    def _with_own_archives(self, link: BuildStep) -> BuildStep:
        """With the path in place of each `-lNAME` that finds an archive of this build."""
        folders = [word[2:] for word in link.words if word.startswith("-L")]

        def found(word: str) -> str:
            names = [word[3:]] if word.startswith("-l:") else [f"lib{word[2:]}.so", f"lib{word[2:]}.a"]
            for path in (located(os.path.join(f, name), link.directory) for f in folders for name in names):
                if path in self._archives:
                    return path
                if path in self._links or os.path.exists(path):
                    break
            return word

        return replace(
            link, words=tuple(found(word) if word.startswith("-l") else word for word in link.words)
        )


def _commands(script: str, directory: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """The simple commands of a line for the shell, each with its directory."""
    try:
        line = split_words(script, directory)
    except SpecError:
        return  # a custom command may hold any text
    for is_operator, group in groupby(line, lambda word: bool(SHELL_OPERATOR.fullmatch(word))):
        words = tuple(group)
        if words[0] == "cd":
            directory = os.path.realpath(os.path.join(directory, words[-1]))
        elif "__run_co_compile" in words[:3]:  # CMake's way to run a linter beside the compiler
            yield words[words.index("--") + 1 :], directory
        elif not is_operator:
            yield ("env", *words) if re.match(r"\w+=", words[0]) else words, directory


def _paths(step: BuildStep) -> Iterator[str]:
    """Every file that the command may name."""
    for word in step.words[1:]:
        for part in word.split(",") if word.startswith("-Wl,") else [word]:
            if not part.startswith("-"):
                yield located(part, step.directory)
