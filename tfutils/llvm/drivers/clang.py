"""clang's command line, as people call it or as its `-cc1` stage. GCC's is read in the same way."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.drivers import lld
from tfutils.llvm.drivers.driver import Argument, Driver, level_flag
from tfutils.llvm.drivers.lto import FULL, THIN
from tfutils.llvm.drivers.quoting import split_words
from tfutils.llvm.process.command import Command, Word

_C_SUFFIXES = (".c", ".i", ".m", ".mi")
_SOURCE_SUFFIXES = _C_SUFFIXES + tuple(
    """.ii .C .cc .CC .cp .cpp .CPP .cxx .CXX .c++ .C++ .cppm .ccm .cxxm .pcm .iim .mm .mii .M .cu .cui .hip
    .hipi .cl .clcpp .hlsl .ll .bc .ast""".split()  # noqa: SIM905
)
_C_LANGUAGE = r"c|objective-c|(?:objc-|objective-c-)?cpp-output"
_STOPS_EARLY = ("-E", "-M", "-MM", "-fsyntax-only", "--precompile", "--analyze", "-###", "--version",
                "--help", "-help")  # fmt: skip

# Options that make the compiler write a file of the build, or only describe one.
_OUTPUT_WITH_VALUE = frozenset(
    """-o --output -MF -MT -MQ -MJ -dumpdir -serialize-diagnostics --serialize-diagnostics -dependency-file
    -dependency-dot -serialize-diagnostic-file -diagnostic-log-file -split-dwarf-output -opt-record-file
    -stack-usage-file -header-include-file -coverage-notes-file -gen-cdb-fragment-path
    -index-store-path""".split()  # noqa: SIM905
)
# Any `-oNAME` names the output, but for the few options that begin so.
_JOINED_O = r"-o(?!bjcmt-|bject(?:$|-file-name)|bjc(?:xx)?-isystem|pt-record-|paque-pointers$)"
_OUTPUT_JOINED = (
    rf"{_JOINED_O}|--output=|-M[FTQJ]|-(?:MM?D|MP|MG|MV)$|--write-(?:user-)?dependencies$"
    r"|-Wp,-MM?D,|--?save-(?:temps|stats)|-fmodule-output|-sys-header-deps$"
    r"|--?(?:ftime-trace|foptimization-record-file|fthin-link-bitcode|fproc-stat-report|stats-file|fdeps-file"
    r"|coverage-notes-file|split-dwarf-output)="
)
_ASSEMBLERS_OUTPUT = r",(?:-a[cdghlmns]*=[^,]*|--MD[=,][^,]*)"


class Clang(Driver):
    names = r"clang(?:\+\+)?|g?cc|[cg]\+\+"
    version_sign = "clang"
    # Only those whose value could pass for a flag, and the commonest. For the rest, clang itself is asked.
    with_value = _OUTPUT_WITH_VALUE | frozenset(
        """-x -D -U -I -L -l -include -imacros -include-pch -isystem -iquote -target -mllvm -Xclang -Xlinker
        -Xassembler -Xpreprocessor -Xanalyzer -main-file-name""".split()  # noqa: SIM905
    )

    @cached_property
    def sources(self) -> list[str]:
        found = [word for word, _ in self._with_languages()]
        return found if len(found) < 2 else [word for word in found if word in self._inputs]

    def _with_languages(self) -> Iterator[tuple[str, str]]:
        """What looks like a source, and the `-x` in force there."""
        language = "ir" if self.values("-fthinlto-index") else "none"
        for word, *value in self.arguments:
            if word.startswith("-x"):
                language = value[0] if value else word[2:]
            elif word.startswith("-") and word != "-":
                continue
            elif is_source_name(word) if language == "none" else not re.search("assembler|header", language):
                yield word, language

    @cached_property
    def _inputs(self) -> list[str]:
        """Without the values of options that we do not know."""
        words = [word for word, *_ in self.arguments if word == "-" or not word.startswith("-")]
        if len(words) < 2:
            return words
        if self.has("-cc1"):  # its inputs follow the last `-x`, with no option between
            tail = self.words[
                max((at + 2 for at, word in enumerate(self.words) if word == "-x"), default=0) :
            ]
            return [
                word for at, word in enumerate(tail) if word in words and not (at and tail[at - 1][:1] == "-")
            ]
        phases = self._phases
        return [
            word for word in words if f'input, "{word}", ' in phases or f"directory: '{word}'" in phases
        ] or words

    @cached_property
    def _phases(self) -> str:
        try:
            return self.adding(["-ccc-print-phases"]).answer()
        except CompilerError:  # running it will say so
            return ""

    @property
    def output(self) -> str:
        named = [item for item in self.arguments if re.match(f"{_JOINED_O}|--output(?:=|$)", item[0])]
        if named:
            name = named[-1][1] if len(named[-1]) > 1 else re.sub("^(-o|--output=)", "", named[-1][0])
            return self.path(self.sources[0] if name in ("-", os.devnull) and self.sources else name)
        if self._links or not self.sources:
            return self.path("a.out")
        stem = os.path.splitext(os.path.basename(self.sources[0]))[0]
        return self.path(self.sources[0] if self.has("-cc1") else stem + (".s" if self.has("-S") else ".o"))

    @property
    def dependency_files(self) -> list[str]:
        words = [word for word in self._flat() if word not in ("-Xclang", "-Xpreprocessor")]
        named = [words[at + 1] for at, word in enumerate(words[:-1]) if word == "-dependency-file"]
        named += [word.split(",")[2] for word in words if word.startswith(("-Wp,-MD,", "-Wp,-MMD,"))]
        if self.has("-MD", "-MMD", "--write-dependencies", "--write-user-dependencies"):
            joined = [word[3:] for word in words if word.startswith("-MF") and word != "-MF"]
            named += self.values("-MF") + joined or [f"{os.path.splitext(self.output)[0]}.d"]
        return list(map(self.path, named[-1:])) + (self._linker_view.dependency_files if self._links else [])

    @cached_property
    def lto_kinds(self) -> set[str]:
        """Empty unless this command links, and generates code as it does."""
        if not self._links:
            return set()
        found = self._linker_view.kinds
        has_inputs = any(not word.startswith("-") for word, *_ in self.arguments)
        return found | self._requested_lto if self.sources or (has_inputs and not found) else found

    def generates_code(self) -> bool:
        return not self.has(*_STOPS_EARLY) and bool(self.sources or self.lto_kinds)

    def may_ask(self) -> bool:
        return self.generates_code() and bool(self.lto_kinds or self.has("-cc1") or self._optimises)

    @cached_property
    def _optimises(self) -> bool:
        if self.has("-cc1") or (self.level and not level_flag(self.values("-Xclang"))):
            return self.level not in ("", "-O0")
        # A wrapper, a configuration file or the language may set a level that is not on the line.
        jobs = self.jobs()
        return not jobs or any(level_flag(job) not in ("", "-O0") for job in jobs)

    def optimised_c_sources(self) -> list[str]:
        found = [
            word
            for word, language in self._with_languages()
            if (word.endswith(_C_SUFFIXES) if language == "none" else re.fullmatch(_C_LANGUAGE, language))
        ]
        if not (found and self.generates_code() and self._optimises):
            return []
        if self.has("-cc1"):
            return [word for word in found if word in self.sources]
        # `clang++ a.c` is C++, and only the driver knows its mode: a wrapper's name says nothing.
        as_c = re.findall(f'input, "(.*)", (?:{_C_LANGUAGE})$', self._phases, re.MULTILINE)
        return [word for word in found if word in as_c]

    def stops_at_bitcode(self) -> bool:
        if self.values("-fthinlto-index") or self.has("-ffat-lto-objects") or self._links:
            return False
        return bool(self._requested_lto) or self.has("-emit-llvm", "-emit-llvm-bc")

    def module_name(self, index: int) -> str:
        if index < len(self.sources) or not self.lto_kinds:
            return super().module_name(index)
        return f"{os.path.basename(self.output)}#{index - len(self.sources)}"

    def asking(self, llvm_flags: Sequence[str], inlines: bool, scratch: str) -> Command:
        flags = _each_after("-mllvm", llvm_flags) if self.sources else []
        if self.lto_kinds:
            self._check_linker()
            flags += _each_after("-Xlinker", lld.asking_flags(self.lto_kinds, llvm_flags, inlines))
        return self.adding(flags)

    def changes_for_asking(self, inlines: bool) -> list[str]:
        return lld.link_changes(self.lto_kinds, inlines)

    def remarking(self, path: str) -> Clang:
        if any(re.match("-f(?:save-)?optimization-record", word) for word, *_ in self.arguments):
            raise SpecError("call sites come from the optimization record, which the command already takes")
        # The driver's own flag would add line tables to the object.
        flags = ["-opt-record-file", path, "-opt-record-passes", "inline-ml"] if self.sources else []
        linking = _each_after("-Xlinker", lld.remarking_flags(path)) if self.lto_kinds else []
        return self.adding(flags if self.has("-cc1") else _each_after("-Xclang", flags) + linking)

    def links_bitcode(self) -> bool:
        return bool(self.lto_kinds)

    def llvm_version(self) -> int:
        self._check_linker()
        return lld.Lld(self._last_program or self.program, [], self.directory).llvm_version()

    def jobs(self) -> list[list[str]]:
        """The commands that the driver would run."""
        lines = self.adding(["-###"]).answer().splitlines()
        return [split_words(line, "the compiler's plan") for line in lines if line.startswith(' "')]

    def without_outputs(self) -> Clang:
        kept: list[Argument] = []
        arguments = iter(self.arguments)
        for argument in arguments:
            is_forwarded = argument[0] in ("-Xclang", "-Xpreprocessor", "-Xassembler")
            word = argument[is_forwarded]
            if word.startswith("-Wa,"):
                kept += [(rest,) for rest in [re.sub(_ASSEMBLERS_OUTPUT, "", word)] if rest != "-Wa"]
            elif argument[0] == "-Xassembler" and re.match(_ASSEMBLERS_OUTPUT, f",{word}"):
                continue
            elif word not in _OUTPUT_WITH_VALUE and not re.match(_OUTPUT_JOINED, word):
                kept.append(argument)
            elif is_forwarded and word in {*_OUTPUT_WITH_VALUE, "-MD", "-MMD"}:
                next(arguments, None)  # its value is forwarded in the same way
        return self.replacing(kept)

    def writing_object(self, path: Word) -> Clang:
        if self.has("-cc1"):
            return super().writing_object(path)
        kept = [item for item in self.without_outputs().arguments if item not in [("-S",), ("-c",)]]
        return self.replacing(kept).adding(["-c", "-o", os.fspath(path)])

    def per_source(self) -> list[Clang]:
        if not self.has("-c", "-S") or len(self.sources) < 2 or self.has("-o"):
            return [self]
        # The first part also keeps the inputs that are not sources, such as assembly.
        return [self._without(self.sources[1:]), *map(self.only, self.sources[1:])]

    def only(self, source: str) -> Clang:
        if len(self.sources) == 1 and (self.has("-cc1") or (self.has("-c") and self.has("-o"))):
            return self
        alone = self._without([word for word in self._inputs if word != source])
        return alone.adding(["-Qunused-arguments"]) if self._links else alone

    def _without(self, inputs: Sequence[str]) -> Clang:
        return self.replacing(item for item in self.arguments if len(item) > 1 or item[0] not in inputs)

    @property
    def _links(self) -> bool:
        return not self.has("-c", "-S", "-cc1", *_STOPS_EARLY)

    @property
    def _requested_lto(self) -> set[str]:
        flag = ["-fno-lto", *(word for word in self._flat() if re.match("-f(?:no-)?lto(?:=|$)", word))][-1]
        return set() if flag == "-fno-lto" else {THIN if flag == "-flto=thin" else FULL}

    @cached_property
    def _linker_view(self) -> lld.Lld:
        """The arguments as a linker would see them, without the cost of asking the driver."""
        words = [word for word in self._flat() if word != "-Xlinker" and not is_source_name(word)]
        split = (word.split(",")[1:] if word.startswith("-Wl,") else [word] for word in words)
        return lld.Lld(["ld"], (word for some in split for word in some), self.directory)

    @cached_property
    def _last_program(self) -> list[str]:
        """The linker, if the command links. Empty if the driver has no plan."""
        return [[], *self.jobs()][-1][:1]

    def _check_linker(self) -> None:
        for linker in self._last_program:
            if not re.search("lld|wasm-ld", os.path.basename(os.path.realpath(linker))):
                raise CompilerError(
                    f"an LTO link can be hosted only in lld, not in {linker}; add -fuse-ld=lld"
                )

    def _flat(self) -> Iterator[str]:
        return (word for argument in self.arguments for word in argument)


def is_source_name(name: str) -> bool:
    return name.endswith(_SOURCE_SUFFIXES)


def _each_after(option: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
