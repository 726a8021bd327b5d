"""How to build a module many times while parsing it once.

Clang's front end takes most of a C++ compile, and no policy changes what it does. So its unoptimised bitcode
is kept in the compile cache, by a hash of all that it read, and each build starts from there.
"""

import os
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tfutils.errors import CompilerError
from tfutils.jit import cache
from tfutils.llvm.corpus.building.fingerprints import content_hash, named_files, stamp
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.drivers import Driver
from tfutils.llvm.drivers.clang import Clang
from tfutils.llvm.drivers.dependency_files import prerequisites
from tfutils.llvm.process.supervisor import CommandFailedError, Supervisor

_OBJECT = "/tfutils/module.o"  # stands for the output, so that it is in no hash
_TEMPORARY_NAME = re.compile(r"^/.*-[0-9a-f]{6}(?=\.\w+$)")
_LAST_STAGES = {"-emit-obj", "-emit-llvm-bc"}
_PARSED = {"c", "c++", "objective-c", "objective-c++", "cpp-output", "c++-cpp-output"}
# The order of uses steers the optimiser, and bitcode keeps it only when asked.
_FRONT_END = ("-emit-llvm-bc", "-disable-llvm-passes", "-emit-llvm-uselists")
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # takes a tenth off a compile
_NUMBERED_NAME = re.compile(rb"[\0.]([A-Za-z_][\w$]*\.\d+)(?=\0)")
_LEVELS = {"optnone": "-O0", "minsize": "-Oz", "optsize": "-Os"}


@dataclass(frozen=True)
class Plan:
    module: Module
    key: str  # a hash of the compiler, its flags and every file that it reads
    stage: (
        Clang | None
    )  # the command as one `-cc1` stage, if it can be split; that ends `-o OBJECT -x LANG SOURCE`
    locates_calls: bool
    _recipe: str
    _files: bytes  # compressed, as a large corpus has millions

    @property
    def flag_names(self) -> frozenset[str]:
        """Whether the split gives the command's own object depends on these, and not on the source."""
        words = self.stage.words if self.stage else ()
        return frozenset(
            [*self.module.command.program, *(word.split("=")[0] for word in words if word[:1] == "-")]
        )

    def whole(self) -> Plan:
        return replace(self, stage=None)

    def command(self, scratch: Supervisor, timeout: float | None) -> Driver:
        """What is left to do, which writes `object_in(scratch)`. The front end runs here if it must."""
        if self.stage is None:
            return self.module.command.writing_object(object_in(scratch))
        options, bitcode = self.stage.words[1:-5], Path(scratch.folder, "module.bc")
        if not bitcode.exists():
            self._parse(self.stage, bitcode, scratch, timeout)
        return self.stage.replacing([options, ("-o", str(object_in(scratch)), "-x", "ir", str(bitcode))])

    def renumbers(self, scratch: Supervisor, timeout: float | None) -> bool:
        """Whether the object in `scratch` may differ from the real command's, in private names alone.

        The optimiser numbers the names that it makes, as in `.Lstr.7`, and after a split counts from 1 again.
        """
        if self.stage is None or self.module.command.stops_at_bitcode():
            return self.stage is not None
        bitcode = Path(self.command(scratch, timeout).words[-1]).read_bytes()
        names = set(_NUMBERED_NAME.findall(object_in(scratch).read_bytes()))
        return any(name not in bitcode and not re.fullmatch(rb"str\d\.\d+", name) for name in names)

    def is_current(self) -> bool:
        return self.key == _key(self._recipe, os.fsdecode(zlib.decompress(self._files)).split("\0"))

    def _parse(self, stage: Clang, bitcode: Path, scratch: Supervisor, timeout: float | None) -> None:
        key = cache.cache_key([self.key, "bitcode", str(self.locates_calls)])
        if (kept := cache.load(key)) is not None:
            bitcode.write_bytes(kept)
            return
        options = tuple(word for word in stage.words[1:-5] if word not in _LAST_STAGES)
        # Nobody reads the warnings, and finding them takes time.
        quiet = () if any(word.startswith(("-Werror", "-pedantic-errors")) for word in options) else ("-w",)
        command = stage.replacing([options, _FRONT_END, quiet, ("-o", str(bitcode)), stage.words[-3:]])
        scratch.run(command.remarking(f"{bitcode}.yaml") if self.locates_calls else command, timeout)
        if not self.is_current():
            raise CompilerError(f"{self.module.source}, or a file that it includes, changed during the run")
        cache.store(key, bitcode.read_bytes())


def object_in(scratch: Supervisor) -> Path:
    return Path(scratch.folder, "module.o")


def plan_for(module: Module, locates_calls: bool, scratch: Supervisor, timeout: float | None) -> Plan:
    command, jobs, listed = module.command.writing_object(_OBJECT), [], []
    if isinstance(command, Clang):
        jobs = [list(command.words)] if command.has("-cc1") else command.jobs()
        stage = _only_stage(jobs, command)
        textual = _without_precompiled_header(module.command)
        if (
            stage
            and textual.arguments != module.command.arguments
            and _header_is_unusable(stage, scratch, timeout)
        ):
            return plan_for(module._replace(command=textual), locates_calls, scratch, timeout)
        if not module.is_bitcode and not command.values("-fthinlto-index"):
            listed = _included_files(command, scratch, timeout)
    else:
        stage = None
    words = [_TEMPORARY_NAME.sub("", word) for job in jobs for word in job[1:]]
    words += command.words[len(command.program) :]
    programs = [*command.program, *(job[0] for job in jobs)]
    # With a stage, flags that the driver has already overruled do not count.
    recipe = cache.cache_key([command.path("."), *map(stamp, programs), *(stage.words if stage else words)])
    files = sorted({module.source, *listed, *named_files(words, command.directory)})
    packed = zlib.compress(os.fsencode("\0".join(files)))
    return Plan(module, _key(recipe, files), stage, locates_calls, recipe, packed)


def level_of_bitcode(module: Module, scratch: Supervisor) -> str | None:
    """The `-O` flag that most of its functions were made with, `-O2` standing for any level for speed."""
    text = scratch.run(
        module.command.replacing(
            [("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-w", "-o", "-", module.source)]
        )
    )
    groups = dict(re.findall(r"^attributes (#\d+) = (.*)", text, re.MULTILINE))
    levels = Counter(
        next((level for name, level in _LEVELS.items() if f" {name} " in groups.get(group, "")), "-O2")
        for group in re.findall(r"^define .* (#\d+) ", text, re.MULTILINE)
    )
    return levels.most_common(1)[0][0] if levels else None


def _key(recipe: str, files: Sequence[str]) -> str:
    return cache.cache_key([recipe, *files, *map(content_hash, files)])


def _only_stage(jobs: list[list[str]], command: Clang) -> Clang | None:
    if len(jobs) != 1 or jobs[0][1:2] != ["-cc1"] or not os.path.isfile(jobs[0][0]):
        return None
    *options, _, output, _, language, source = words = jobs[0]
    # Coverage notes, split DWARF and the like name the output in the object.
    names_output = any(os.path.dirname(_OBJECT) + os.sep in word for word in options)
    if output != _OBJECT or language not in _PARSED or source == "-" or names_output:
        return None
    return (
        Clang(words[:1], words[1:], command.directory, _HUGE_PAGES) if _LAST_STAGES & set(options) else None
    )


def _included_files(command: Clang, scratch: Supervisor, timeout: float | None) -> list[str]:
    """The preprocessor is asked every time, since a new header can hide an old one."""
    rules = Path(scratch.folder, "rules")
    rules.touch()
    if command.has("-cc1"):
        listing = command.without_outputs().adding(
            ["-Eonly", "-sys-header-deps", "-MT", "x", "-dependency-file"]
        )
    else:
        listing = command.without_outputs().adding(["-w", "-M", "-Xclang", "-module-file-deps", "-MF"])
    scratch.run(listing.adding([str(rules)]), timeout)
    # Not made normal: `..` may follow a link.
    return [os.path.join(command.path("."), name) for name in prerequisites(os.fsdecode(rules.read_bytes()))]


def _header_is_unusable(stage: Clang, scratch: Supervisor, timeout: float | None) -> bool:
    """CMake names a precompiled header and also its text. The first may be unbuilt, or for other flags."""
    if not stage.has("-include"):
        return False
    options = tuple(word for word in stage.words[1:-5] if word not in _LAST_STAGES)
    try:
        scratch.run(stage.replacing([options, ("-fsyntax-only", *stage.words[-3:-1], os.devnull)]), timeout)
    except CommandFailedError:
        return True
    return False


def _without_precompiled_header(command: Driver) -> Driver:
    kept, arguments = [], iter(command.arguments)
    for argument in arguments:
        if argument == ("-Xclang", "-include-pch"):
            next(arguments, None)
        elif argument[0] != "-include-pch":
            kept.append(argument)
    return command.replacing(kept)
