"""Runs a user's Python file as a module, and finds out which of the user's other files it reads."""

import contextlib
import importlib.util
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from tfutils.jit.cache import cache_folder

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")

_opened: dict[int, set[str]] = {}  # by the thread that is running a file
_borrowed_names: list[str] = []  # in sys.modules


def run_file(path: Path, source: bytes) -> tuple[ModuleType, list[str]]:
    """The module, and the files that it has read. One thread at a time may call this."""
    # Another policy, or an earlier version of this one, may have had a `helpers.py` of its own.
    while _borrowed_names:
        sys.modules.pop(_borrowed_names.pop(), None)
    importlib.invalidate_caches()
    earlier = set(sys.modules)
    module = ModuleType(_free_name(path))
    module.__file__, sys.modules[module.__name__] = str(path), module
    sys.path.insert(0, str(path.parent))
    try:
        with _noting_reads() as opened:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(str(path.parent))
        neighbours = _modules_in(path.parent)
        _borrowed_names.extend({module.__name__, *neighbours} - earlier)
    files = {*map(_source_of, opened), *neighbours.values()} - {str(path)}
    return module, sorted(file for file in files if _is_users(Path(file), path.parent))


def users_modules() -> list[str]:
    """The files of the loaded modules that are not installed, but for the main script's."""
    modules = (
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name != "__main__"
    )
    files = {file for module in modules if isinstance(file := vars(module).get("__file__"), str)}
    return sorted(file for file in files if _is_users(Path(file), Path.cwd()))


def _free_name(path: Path) -> str:
    """Its own, which a pickle of its classes may hold, unless that would hide another module."""
    if path.stem.isidentifier() and path.stem not in sys.modules:
        other = importlib.util.find_spec(path.stem)
        if other is None or other.origin in (None, str(path)):
            return path.stem
    return f"_policy_{path.stem}"


def _modules_in(folder: Path) -> dict[str, str]:
    """The file of each module that was found in this folder, by the module's name."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        top = name.partition(".")[0]
        if (
            isinstance(file, str)
            and top != "tfutils"
            and file.startswith((f"{folder}/{top}.", f"{folder}/{top}/"))
        ):
            found[name] = file
    return found


@contextlib.contextmanager
def _noting_reads() -> Iterator[set[str]]:
    _listen()
    try:
        yield _opened.setdefault(threading.get_ident(), set())
    finally:
        del _opened[threading.get_ident()]


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get(threading.get_ident())) is not None:
            file, _, flags = arguments
            if not isinstance(file, int) and not flags & (os.O_WRONLY | os.O_RDWR):
                opened.add(os.path.abspath(os.fsdecode(file)))

    sys.addaudithook(hear)


def _source_of(file: str) -> str:
    try:
        return importlib.util.source_from_cache(file)
    except ValueError:
        return file


def _is_users(file: Path, folder: Path) -> bool:
    """Not a library's, nor the system's, nor a setting or a cache in the home folder."""
    libraries = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[3], Path(cache_folder()))
    if {"site-packages", "dist-packages"} & set(file.parts) or any(map(file.is_relative_to, libraries)):
        return False
    is_setting = str(file).startswith(os.path.expanduser("~/.")) or any(map(file.is_relative_to, _SYSTEM))
    return (file.parent == folder or not is_setting) and file.is_file()
