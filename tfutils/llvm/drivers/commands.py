"""Command lines of clang, opt and llc: what they read and write, and how to add to them.

A launcher consults this module before every step of a build, so it imports nothing heavy.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import takewhile

from tfutils.errors import SpecError
from tfutils.llvm.drivers.quoting import Word, reading_response_files

Argument = tuple[str, ...]  # one word, or an option and its value

_COMPILER = re.compile(r"(?:^|-)(clang(?:\+\+|-cl)?|opt|llc|g?cc|[cg]\+\+)(?:-[\d.]+)?$")
_SOURCE = re.compile(r"\.(?:c|i|ii|C|cc|CC|cp|cpp|CPP|cxx|CXX|c\+\+|C\+\+|cppm|ccm|cxxm|pcm|iim|mi?|mm|mii|M"
                     r"|cu|cui|hip|hipi|cl|clcpp|hlsl|ll|bc|ast)$")  # fmt: skip
_STOPS_EARLY = {"-E", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help", "-help", "--analyze"}

# Options that make the compiler write a file of the build, or only describe one.
_OUTPUT_WITH_VALUE = frozenset(
    """-o --output -MF -MT -MQ -MJ -dumpdir -serialize-diagnostics --serialize-diagnostics -dependency-file
    -dependency-dot -serialize-diagnostic-file -diagnostic-log-file -split-dwarf-output -opt-record-file
    -stack-usage-file -header-include-file -coverage-notes-file -gen-cdb-fragment-path -index-store-path
    -pass-remarks-output""".split()  # noqa: SIM905
)
_OUTPUT_JOINED = re.compile(
    r"-o(?!bj|pt|ff|penmp|nly|ut|ver|rder|paque)|--output=|-M[FTQJ]|-(?:MM?D|MP|MG|MV)$|--write-(?:user-)?dependencies$"
    r"|-Wp,-MM?D,|--?save-(?:temps|stats)|-fmodule-output|-sys-header-deps$"
    r"|--?(?:ftime-trace|foptimization-record-file|fthin-link-bitcode|fproc-stat-report|stats-file|fdeps-file"
    r"|coverage-notes-file|pass-remarks-output|split-dwarf-output)="
)
_WITH_VALUE = _OUTPUT_WITH_VALUE | frozenset(
    """-x -D -U -I -L -F -B -T -l -u -z -include -imacros -include-pch -isystem -iquote -idirafter -iprefix
    -isysroot -iframework -ivfsoverlay --sysroot -target -arch -framework -mllvm -Xclang -Xlinker -Xassembler
    -Xpreprocessor -Xanalyzer --param --config -working-directory -main-file-name -triple""".split()  # noqa: SIM905
)


class Command:
    """A compiler's command line. Launchers such as `ccache` or `env X=1` may stand before the compiler."""

    def __init__(self, words: Iterable[Word], directory: Word | None = None) -> None:
        if isinstance(words, str):
            raise SpecError(f"a command is a list of words, such as {words.split()!r:.80}, not one string")
        self.words = tuple([os.fspath(word) for word in words])
        self.directory = None if directory is None else os.fspath(directory)
        if not self.words:
            raise SpecError("the compiler's command is empty")
        if "\0" in "".join(self.words):
            raise SpecError(f"the command holds a NUL character: {self.words!r:.200}")
        position, self.name = _find_compiler(self.words)
        self.program = self.words[: position + 1]
        self.is_clang = self.name not in ("opt", "llc")

    def __repr__(self) -> str:
        return shlex.join(self.words)

    @cached_property
    def arguments(self) -> list[Argument]:
        """What follows the program, with response files read."""
        return _grouped(reading_response_files(self.words[len(self.program) :], self.path))

    @cached_property
    def is_driver(self) -> bool:
        """Whether this is clang as people call it, rather than its `-cc1` stage."""
        return self.is_clang and not self.has("-cc1")

    def has(self, flag: str) -> bool:
        return (flag,) in self.arguments

    def path(self, name: str) -> str:
        return os.path.abspath(os.path.join(self.directory or "", name))

    @cached_property
    def sources(self) -> list[str]:
        """The inputs from which code is generated, as they are written. `-` is standard input."""
        if not self.is_clang:
            plain = [argument[0] for argument in self.arguments if len(argument) == 1]
            return [word for word in plain if os.path.exists(self.path(word))][-1:] or ["-"]
        language, found = "none", []
        for word, *value in self.arguments:
            if word.startswith("-x"):
                language = value[0] if value else word[2:]
            elif word.startswith("-") and word != "-":
                continue
            elif _SOURCE.search(word) if language == "none" else not re.search("assembler|header", language):
                found.append(word)
        return found

    @property
    def output(self) -> str:
        """The full path that the command writes; or its source's, where the output has no name of its own."""
        named = [argument for argument in self.arguments if re.match("-o|--output", argument[0])]
        for argument in reversed([argument for argument in named if _is_output(argument)]):
            name = argument[1] if len(argument) > 1 else re.sub("^(-o=?|--output=)", "", argument[0])
            return self.path(self.sources[0] if name in ("-", os.devnull) else name)
        stem = os.path.splitext(os.path.basename(self.sources[0]))[0]
        if self.has("-S") or self.has("-c"):
            return self.path(stem + (".s" if self.has("-S") else ".o"))
        return self.path("a.out" if self.is_driver else self.sources[0])

    def generates_code(self) -> bool:
        """False for linking, preprocessing, assembling and the like."""
        return bool(self.sources) and not any(argument[0] in _STOPS_EARLY for argument in self.arguments)

    def may_ask(self) -> bool:
        """False only where it is certain that no advisor is consulted."""
        if not self.generates_code():
            return False
        levels = [word for word, *_ in self.arguments if word.startswith("-O")]
        if not self.is_driver or (levels and levels[-1] != "-O0"):
            return True
        if levels and not any(
            word == "-Xclang" and value[0].startswith("-O") for word, *value in self.arguments
        ):
            return False
        import subprocess

        # A wrapper, a configuration file or the language may set a level that is not on the line.
        plan = subprocess.run(self.adding(["-###"]).words, cwd=self.directory, capture_output=True, input=b"")
        return (
            plan.returncode != 0 or not plan.stderr or re.search(rb"""["']-O(?!0)""", plan.stderr) is not None
        )

    def adding(self, flags: Sequence[str]) -> "Command":
        """The flags go last, where they win, but before a `--` that ends the options."""
        options = takewhile(("--",).__ne__, _grouped(iter(self.words[len(self.program) :])))
        end = len(self.program) + sum(map(len, options))
        return Command([*self.words[:end], *flags, *self.words[end:]], self.directory)

    def adding_llvm_flags(self, flags: Sequence[str]) -> "Command":
        return self.adding([word for flag in flags for word in ("-mllvm", flag)] if self.is_clang else flags)

    def with_compiler(self, program: Sequence[str]) -> "Command":
        """Another compiler in this one's place. C stays C and C++ stays C++, whatever it is called."""
        swapped = Command([*program, *self.words[len(self.program) :]], self.directory)
        if (
            self.name
            and self.is_driver
            and swapped.is_driver
            and ("++" in self.name) != ("++" in swapped.name)
        ):
            mode = "--driver-mode=g++" if "++" in self.name else "--driver-mode=gcc"
            return Command([*program, mode, *self.words[len(self.program) :]], self.directory)
        return swapped

    def without_outputs(self) -> "Command":
        """The same compilation, naming no object, dependency file or other file of a build."""
        kept: list[Argument] = []
        arguments = iter(self.arguments)
        for argument in arguments:
            forwarded = argument[1:] if argument[0] in ("-Xclang", "-Xpreprocessor") else argument
            if not _is_output(forwarded):
                kept.append(argument)
            elif forwarded != argument and forwarded[0] in {*_OUTPUT_WITH_VALUE, "-MD", "-MMD"}:
                next(arguments, None)  # its value is forwarded in the same way
        return self._with_arguments(kept)

    def writing_object(self, path: Word) -> "Command":
        """The same compilation, with one object at `path` as its only output."""
        command = self.without_outputs()
        if self.is_driver:
            command = command._with_arguments(
                item for item in command.arguments if item not in [("-S",), ("-c",)]
            )
        stage = ["-c"] if self.is_driver else ["-filetype=obj"] if self.name == "llc" else []
        return command.adding([*stage, "-o", os.fspath(path)])

    def per_source(self) -> list["Command"]:
        """One command for each output, where `-c` or `-S` makes one of every source. Else just this one."""
        stops = self.is_driver and (self.has("-c") or self.has("-S"))
        if not stops or len(self.sources) < 2 or any(word == "-o" for word, *_ in self.arguments):
            return [self]
        # The first part also keeps the inputs that are not sources, such as assembly.
        inputs = [word for word, *_ in self.arguments if not word.startswith("-")]
        others = [word for word in inputs if re.search(r"\.(?:[sS]|h|hpp)$", word)]
        return [
            self.only(source, dropping=others if index else ()) for index, source in enumerate(self.sources)
        ]

    def only(self, source: str, dropping: Iterable[str] = ()) -> "Command":
        """The command without its other sources."""
        dropped = {(word,) for word in (*self.sources, *dropping) if word != source}
        return self._with_arguments(argument for argument in self.arguments if argument not in dropped)

    def _with_arguments(self, arguments: Iterable[Argument]) -> "Command":
        return Command(
            [*self.program, *(word for argument in arguments for word in argument)], self.directory
        )


def is_source_name(name: str) -> bool:
    return _SOURCE.search(name) is not None


def _grouped(words: Iterator[str]) -> list[Argument]:
    return [(word, next(words, "")) if word in _WITH_VALUE else (word,) for word in words]


def _find_compiler(words: Sequence[str]) -> tuple[int, str]:
    for position, word in enumerate(words):
        match = _COMPILER.search(os.path.basename(word))
        is_value = position > 0 and (
            word.startswith("-") or "=" in word or words[position - 1] in _WITH_VALUE
        )
        if match and not is_value:
            return position, match[1]
    return 0, ""


def _is_output(argument: Argument) -> bool:
    return argument[0] in _OUTPUT_WITH_VALUE or _OUTPUT_JOINED.match(argument[0]) is not None
