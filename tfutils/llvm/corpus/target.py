"""What is judged: the modules of a corpus, and the link that makes a program of them, if one is known."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from tfutils.errors import SpecError
from tfutils.llvm.corpus.adapting import Adapter, without_launcher
from tfutils.llvm.corpus.loading import DATABASE, Corpus, Module, corpus_items, named_apart, read_corpus
from tfutils.llvm.drivers import split_program
from tfutils.llvm.drivers.clang import Clang
from tfutils.llvm.drivers.quoting import Words, as_words
from tfutils.llvm.linking.programs import Program, program_names, read_program
from tfutils.llvm.linking.steps import BuildStep, link_template
from tfutils.llvm.process.command import Word
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.notices import say_once


@dataclass(frozen=True)
class Target:
    modules: list[Module]  # each with the `output` by which the steps know its object
    steps: list[BuildStep] = field(default_factory=list)  # the archives, then the link; none if it is unknown
    program: str | None = None

    @property
    def compiler(self) -> str:
        """LLVM's tools are looked for beside it."""
        return self.modules[0].command.program[-1]

    def adding(self, flags: list[str]) -> Target:
        """As a build's own flags go: to every compile, and to a link through clang."""
        modules = [module._replace(command=module.command.adding(flags)) for module in self.modules]
        steps = [
            replace(step, words=(*step.words, *flags)) if split_program(step.words)[0] is Clang else step
            for step in self.steps[-1:]
        ]
        return replace(self, modules=modules, steps=self.steps[:-1] + steps)

    def keeping_names(self) -> Target:
        """With a link that leaves the name of each function in the file, which changes no size."""
        if not self.steps:
            return self
        *archives, link = self.steps
        words = [re.sub(r",(-s|--?strip-all)(?=,|$)", "", word) for word in link.words]
        words = [word for word in words if word not in ("-Wl", "-s", "--strip-all")]
        return replace(self, steps=[*archives, replace(link, words=tuple(words))])


def load_targets(
    corpus: Corpus, adapter: Adapter, link: Words | None, programs: Sequence[str], finds_program: bool
) -> list[Target]:
    """Several programs of one build folder, or one from each of several."""
    items = corpus_items(corpus)
    if len(items) > 1 and link is None and all(_build_folder([item]) for item in items):
        if programs and len(programs) != len(items):
            raise SpecError(f"there are {len(items)} build folders, so give --program for each, in order")
        pairs = zip_longest(items, programs)
        return [load_target([item], adapter, None, name, finds_program) for item, name in pairs]
    names: Sequence[str | None] = programs or [None]
    return [load_target(items, adapter, link, name, finds_program) for name in names]


def load_target(
    corpus: Corpus, adapter: Adapter, link: Words | None, program: str | None, finds_program: bool = True
) -> Target:
    items = corpus_items(corpus)
    folder = _build_folder(items)
    if link is not None and program is not None:
        raise SpecError("--link and --program each give the link; choose one")
    if program is not None and folder is None:
        raise SpecError("--program needs one build folder as the corpus")
    if folder is not None and link is None and (program is not None or finds_program):
        with Supervisor() as scratch:
            if found := read_program(folder, program, scratch.run_words):
                return _of_program(found, adapter)
            if names := program_names(folder, scratch.run_words):
                choice = f"{folder} builds several programs; --program chooses one of {', '.join(names)}"
                if not os.path.exists(os.path.join(folder, DATABASE)):
                    raise SpecError(choice)
                say_once(f"{choice}. Without it, the size is an estimate for all of them")
    modules = [
        # Linker scripts choose by an object's name.
        module._replace(output=f"/{index}/{os.path.basename(module.output or _object_name(module))}")
        for index, module in enumerate(read_corpus(items, adapter, with_assembly=link is not None))
    ]
    if link is None:
        return Target(modules)
    return Target(
        modules, [link_template(link if isinstance(link, str) else shlex.join(as_words(link, "--link")))]
    )


def _build_folder(items: list[Word | Module]) -> str | None:
    if len(items) != 1 or isinstance(items[0], Module):
        return None
    path = os.fspath(items[0])
    return (
        os.path.dirname(path) or "."
        if os.path.basename(path) == DATABASE
        else path
        if os.path.isdir(path)
        else None
    )


def _object_name(module: Module) -> str:
    return f"{os.path.splitext(module.source)[0]}.o"


def _of_program(program: Program, adapter: Adapter) -> Target:
    modules = []
    for step in program.compiles:
        command = adapter.adapted(step.words, step.directory)
        inputs = [word for word, *_ in command.arguments if not word.startswith("-")]
        source = command.path([*inputs, *command.sources][-1])
        modules.append(Module("", source, command.without_outputs(), step.output))
    *archives, link = program.steps
    words = without_launcher(link.words)
    if split_program(words)[0] is Clang:
        words = adapter.adapted(words, link.directory).words
    adapter.report()
    return Target(named_apart(modules), [*archives, replace(link, words=words)], program.name)
