"""The commands of a Ninja or CMake build folder, read without building or writing anything."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tfutils.llvm.linking.steps import located
from tfutils.llvm.linking.tools import Run

_CMAKE_LINK_RULE = re.compile(r"^(.*): \w+_LINKER__(.*)_[^_\n]*$", re.MULTILINE)
_MAKE_VARIABLE = re.compile(r"^(\w+) = ?(.*)", re.MULTILINE)
_MAKE_COMPILE = re.compile(r"^\t(.*\$\(\w+_FLAGS\).*)", re.MULTILINE)


@dataclass
class Build:
    scripts: list[tuple[str, str]] = field(default_factory=list)  # a line for the shell, and its directory
    names: dict[str, str] = field(default_factory=dict)  # of targets, by their file or their link's script


def read_build(folder: str, run: Run) -> Build:
    if os.path.isfile(os.path.join(folder, "build.ninja")):
        return _ninja_build(folder, run)
    if os.path.isfile(os.path.join(folder, "CMakeFiles", "Makefile.cmake")):
        return _makefiles_build(folder)
    return Build()


def _ninja_build(folder: str, run: Run) -> Build:
    # These two tools end before ninja opens its logs, which it may rewrite. `-t query` does not.
    entries = json.loads(run(["ninja", "-t", "compdb", "-x"], folder), strict=False)
    build = Build([(entry["command"], folder) for entry in entries])
    meson_targets = Path(folder, "meson-info", "intro-targets.json")
    if meson_targets.is_file():
        for target in json.loads(meson_targets.read_bytes()):
            build.names |= {located(file, folder): target["name"] for file in target["filename"]}
    else:
        for file, name in _CMAKE_LINK_RULE.findall(run(["ninja", "-t", "targets", "all"], folder)):
            build.names[located(file, folder)] = re.sub(r"\.(\w\w)", lambda code: chr(int(code[1], 16)), name)
    return build


def _makefiles_build(folder: str) -> Build:
    build = Build()
    for target in map(Path, _text(Path(folder, "CMakeFiles", "TargetDirectories.txt")).splitlines()):
        build.scripts += ((line, folder) for line in _makefile_compiles(target))
        directory = os.path.realpath(target.parent.parent)
        for line in _text(target / "link.txt").splitlines():
            build.scripts.append((line, directory))
            build.names[line] = target.name.removesuffix(".dir")
    return build


def _makefile_compiles(target: Path) -> Iterator[str]:
    variables = dict(_MAKE_VARIABLE.findall(_text(target / "flags.make").replace("\\#", "#")))

    def value(found: re.Match[str]) -> str:
        return variables.get(found[1], found[0]).replace("$$", "$") if found[1] else "$"

    for line in _MAKE_COMPILE.findall(_text(target / "build.make")):
        yield re.sub(r"\$\$|\$\((\w+)\)", value, line)


def _text(path: Path) -> str:
    """A target has only the files that its kind needs."""
    return os.fsdecode(path.read_bytes()) if path.is_file() else ""
