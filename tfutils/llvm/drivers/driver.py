"""What the host needs to know of any tool's command line."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Self

from tfutils.errors import SpecError
from tfutils.llvm.drivers.quoting import reading_response_files
from tfutils.llvm.process.command import Command, Word

Argument = tuple[str, ...]  # one word, or an option and its value

# Every heuristic inlines this call.
PROBE_IR = """\
define internal i32 @callee(i32 %x) {
  %y = mul i32 %x, %x
  ret i32 %y
}
define i32 @caller(i32 %x) {
  %y = call i32 @callee(i32 %x)
  ret i32 %y
}
"""


def level_flag(words: Iterable[str]) -> str:
    """The `-O` flag that counts, which is the last; or nothing. `-ObjC` is none."""
    found = (re.fullmatch(r"(?:-O|--optimize=?)(\d*|[sgz]|fast)", word) for word in words)
    return ["", *(f"-O{match[1]}" for match in found if match)][-1]


class Driver(Command, ABC):
    names: str  # a pattern for the tool's name, without its target or version
    version_sign = ""  # in what `--version` prints
    with_value: frozenset[str] = frozenset()  # options whose value is the next word
    may_be_pinned = True  # to one core, while it asks

    def __init__(
        self,
        program: Sequence[str],
        arguments: Iterable[Word],
        directory: Word | None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__([*program, *arguments], directory, environment)
        self.program = tuple(program)

    @cached_property
    def arguments(self) -> list[Argument]:
        """What follows the program, with response files read."""
        return self._grouped(self._expanded(self.words[len(self.program) :]))

    def has(self, *flags: str) -> bool:
        return any(argument[0] in flags for argument in self.arguments)

    def values(self, option: str) -> list[str]:
        """From each `option VALUE` and `option=VALUE`, and for an option of one letter `-oVALUE`."""
        joined = option if len(option) == 2 else f"{option}="
        return [
            value[0] if value else word[len(joined) :].removeprefix("=")
            for word, *value in self.arguments
            if (word == option if value else word.startswith(joined))
        ]

    @property
    def level(self) -> str:
        return level_flag(word for word, *_ in self.arguments)

    @property
    @abstractmethod
    def sources(self) -> list[str]:
        """The inputs from which code is generated, as they are written. `-` is standard input."""

    @property
    @abstractmethod
    def output(self) -> str:
        """The full path that the command writes; or its source's, where the output has no name of its own."""

    @property
    def dependency_files(self) -> list[str]:
        """The full paths of the Make rules that it writes."""
        return []

    def generates_code(self) -> bool:
        """False for plain linking, preprocessing, assembling and the like."""
        return bool(self.sources)

    def may_ask(self) -> bool:
        """False only where it is certain that no advisor is consulted."""
        return self.generates_code()

    def optimised_c_sources(self) -> list[str]:
        """Those in C or Objective-C, unless they are compiled without asking anything."""
        return []

    def stops_at_bitcode(self) -> bool:
        """Whether it leaves machine code, and so register allocation, to a later command."""
        return False

    def links_bitcode(self) -> bool:
        return False

    def module_name(self, index: int) -> str:
        """For the modules in the order in which they ask."""
        return self.sources[min(index, len(self.sources) - 1)]

    def with_llvm_flags(self, flags: Sequence[str]) -> Self:
        return self.adding(word for flag in flags for word in ("-mllvm", flag))

    def asking(self, llvm_flags: Sequence[str], inlines: bool, scratch: str) -> Command:
        """With these flags for LLVM, and whatever else makes it ask one question at a time."""
        return self.with_llvm_flags(llvm_flags)

    def changes_for_asking(self, inlines: bool) -> list[str]:
        """How `asking` changes the build, in words for the user."""
        return []

    def remarking(self, path: str) -> Self:
        """Also writes the ML inliner's remarks to `path`, or for ThinLTO to `path.thin.N.*`."""
        raise SpecError(f"{self.program[-1]} cannot tell the call sites of its decisions")

    def probe(self, folder: str) -> Driver:
        """The same tool on a tiny module that asks every advisor."""
        with open(os.path.join(folder, "probe.ll"), "w") as source:
            source.write(PROBE_IR)
        command = self.replacing([("-O2",), (source.name,)])
        return command.writing_object(os.path.join(folder, "probe.o"))

    def llvm_version(self) -> int:
        """Asked only where it links bitcode. A fork's version says less than a `probe` does."""
        found = re.search(r"(\d+)\.\d+", Command([*self.program, "--version"], self.directory).answer())
        return int(found[1]) if found else 0

    def without_outputs(self) -> Self:
        """The same compilation, naming no object, dependency file or other file of a build."""
        raise SpecError(f"a corpus takes the commands of clang, opt and llc, not of {self.program[-1]}")

    def writing_object(self, path: Word) -> Self:
        """The same compilation, with one object at `path` as its only output."""
        return self.without_outputs().adding(["-o", os.fspath(path)])

    def per_source(self) -> list[Self]:
        """One command for each output, where it makes one of every source. Else just this one."""
        return [self]

    def only(self, source: str) -> Self:
        """The command without its other inputs."""
        return self

    def adding(self, flags: Iterable[str]) -> Self:
        """The flags go last, where they win, but before a `--` that ends the options."""
        words = self.words[len(self.program) :]
        end = sum(map(len, takewhile(("--",).__ne__, self._grouped(iter(words)))))
        return self.replacing([words[:end], tuple(flags), words[end:]])

    def replacing(self, arguments: Iterable[Argument]) -> Self:
        words = (word for argument in arguments for word in argument)
        return type(self)(self.program, words, self.directory, self.environment)

    def _expanded(self, words: Sequence[str]) -> Iterator[str]:
        return reading_response_files(words, self.path)

    def _grouped(self, words: Iterator[str]) -> list[Argument]:
        return [(word, next(words, "")) if word in self.with_value else (word,) for word in words]
