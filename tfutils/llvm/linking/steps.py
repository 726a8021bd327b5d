"""The commands that make a program from its objects, and the same commands for other objects, elsewhere."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tfutils.errors import SpecError
from tfutils.llvm.drivers.quoting import reading_response_files, split_words

OBJECTS, OUTPUT = "{objects}", "{output}"
SHELL_OPERATOR = re.compile(r"&&|\|\|?|;|\d?[<>].*")

# Options that name a file to write beside the output. None changes the output, but for a cache of
# ThinLTO, which would also answer in place of the policy.
_SIDE_FILE = re.compile(
    r"""(--?(Map|map|dependency-file|dependency_info|out-implib|output-def|pdb|reproduce|why-extract
    |print-archive-stats|print-symbol-order|opt-remarks-filename|thinlto-cache-dir|cache_path_lto
    |object_path_lto|lto-obj-path|plugin-opt=(cache-dir|obj-path|dwo_dir|stats-file|opt-remarks-filename))
    |-MF|-MJ)(?P<value>=.*)?
    |(--time-trace|-ftime-trace|-foptimization-record-file|-fproc-stat-report)=.*
    |[-/](?i:implib|pdb|map|lldmap|lldltocache):.*""",
    re.VERBOSE,
)
_LONGEST_COMMAND = 100_000  # characters; the least that systems allow is not much more


@dataclass(frozen=True)
class BuildStep:
    words: tuple[str, ...]
    directory: str
    output: str  # absolute


def located(word: str, directory: str) -> str:
    """One spelling for each file. The file itself may be a link, or absent."""
    folder, name = os.path.split(os.path.join(directory, word))
    return os.path.join(os.path.realpath(folder), name)


def expanded(words: Sequence[str], directory: str) -> tuple[str, ...]:
    return tuple(reading_response_files(words, lambda name: os.path.join(directory, name)))


def link_template(text: str) -> BuildStep:
    """The user's own link, in which `relocated` fills in `{objects}` and `{output}`."""
    directory = os.getcwd()
    words = expanded(split_words(text, "--link"), directory)
    example = f'as in "clang++ -fuse-ld=lld {OBJECTS} -o {OUTPUT}"'
    if OBJECTS not in words[1:]:
        raise SpecError(f"--link needs {OBJECTS} as a word of its own, {example}")
    if not any(word.endswith(OUTPUT) for word in words):
        raise SpecError(f"--link needs {OUTPUT} for the whole name of the linked file, {example}")
    if operator := next(filter(SHELL_OPERATOR.fullmatch, words), None):
        raise SpecError(f"--link is one command, run without a shell; put the {operator!r} into a script")
    return BuildStep(words, directory, os.path.join(directory, "a.out"))


def relocated(steps: Sequence[BuildStep], objects: Mapping[str, Path], scratch: Path) -> list[BuildStep]:
    """The steps that make the same program under `scratch`; the last one's output is the linked file.

    `objects` maps the build's objects to rebuilt ones. This empties `scratch/link`, and lays out there what
    the steps read. Every file keeps its name, since linker scripts choose by name.
    """
    root = os.path.join(os.path.realpath(scratch), "link")
    shutil.rmtree(root, ignore_errors=True)
    rebuilt = {located(original, os.getcwd()): path for original, path in objects.items()}
    moved = {path: root + path for path in [*rebuilt, *(step.output for step in steps)]}
    for folder in set(map(os.path.dirname, moved.values())):
        os.makedirs(folder, exist_ok=True)
    for original, path in rebuilt.items():
        os.symlink(os.path.abspath(path), moved[original])

    inputs = {path: moved[path] for path in moved if path != steps[-1].output}
    result = []
    for index, step in enumerate(steps):
        words = list(_moved_words(step, inputs, [moved[path] for path in rebuilt], moved[step.output]))
        if sum(map(len, words)) > _LONGEST_COMMAND:
            words = list(_with_response_files(words, set(inputs.values()).__contains__, f"{root}/{index}"))
        result.append(BuildStep(tuple(words), step.directory, moved[step.output]))
    return result


def _moved_words(step: BuildStep, inputs: dict[str, str], objects: list[str], output: str) -> Iterator[str]:
    def move(word: str) -> str:
        return inputs.get(located(word, step.directory), word).replace(OUTPUT, output)

    previous = ""
    for word in _without_side_files(step.words):
        if word == OBJECTS:
            yield from objects
        elif previous == "-o":
            yield output
        elif word.startswith("-Wl,"):
            yield ",".join(map(move, word.split(",")))
        else:
            yield move(word)
        previous = word


def _without_side_files(words: Sequence[str]) -> Iterator[str]:
    is_value = False

    def is_kept(option: str) -> bool:
        nonlocal is_value
        found = None if is_value or OUTPUT in option else _SIDE_FILE.fullmatch(option)
        kept = not (is_value or found)
        is_value = bool(found and found[1] and not found["value"])
        return kept

    remaining = iter(words)
    for word in remaining:
        if word.startswith("-Wl,"):
            if options := list(filter(is_kept, word.split(",")[1:])):
                yield ",".join(["-Wl", *options])
        elif word == "-Xlinker":
            if is_kept(option := next(remaining, "")):
                yield from (word, option)
        elif is_kept(word):
            yield word


def _with_response_files(words: list[str], is_input: Callable[[str], bool], stem: str) -> Iterator[str]:
    """Only inputs go into files: the other words may be a launcher's."""
    for index, (are_inputs, group) in enumerate(groupby(words, is_input)):
        if are_inputs:
            lines = (re.sub(r"""[\s\\'"]""", r"\\\g<0>", word) + "\n" for word in group)
            Path(f"{stem}-{index}.rsp").write_bytes(os.fsencode("".join(lines)))
            yield f"@{stem}-{index}.rsp"
        else:
            yield from group
