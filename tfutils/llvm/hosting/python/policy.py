"""A policy that is named as `FILE.py:FUNCTION`. It travels as its source, and each process runs that once."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from traceback import walk_tb
from types import ModuleType
from typing import Any

from tfutils.errors import EvaluationError, ModelError, TFUtilsError, suggest
from tfutils.jit.cache import cache_key
from tfutils.llvm.hosting.python.files import run_file

_REFERENCE = re.compile(r"(.+\.py)(?::([^/]*))?", re.DOTALL)


@dataclass(frozen=True)
class _Loaded:
    source: bytes
    hashes: dict[str, str]  # of the other files that it has read
    module: ModuleType
    lock: Any = field(default_factory=threading.Lock)  # a Dask worker has threads, which users do not expect


_loading = threading.RLock()
_latest: dict[tuple[Path, int | None], _Loaded] = {}  # by file, and by the thread if one has it to itself


def names_python(policy: str | os.PathLike[str]) -> bool:
    return bool(_REFERENCE.fullmatch(os.fspath(policy))) and not os.path.isdir(policy)


class PythonPolicy:
    def __init__(self, reference: str | os.PathLike[str]) -> None:
        match = _REFERENCE.fullmatch(os.fspath(reference))
        assert match is not None
        self.__name__, self._file, self._name = match[0], Path(os.path.abspath(match[1])), match[2] or ""
        try:
            self._source = self._file.read_bytes()
        except OSError as error:
            raise ModelError(f"{match[1]}: {error.strerror}") from None
        with _loading:
            loaded = _latest.get(key := (self._file, None))
            if not loaded or loaded.source != self._source or _hashes(loaded.hashes) != loaded.hashes:
                loaded = _latest[key] = self._run()
        self._check_function(loaded.module)
        self._hashes, self._is_seeded = loaded.hashes, self._reseed_in(loaded.module) is not None
        self._creator = (os.getpid(), threading.get_ident())

    @property
    def path(self) -> Path:
        return self._file.parent

    @property
    def files(self) -> list[str]:
        """All that decide its answers, as far as loading it has shown. Their paths are absolute."""
        return [str(self._file), *self._hashes]

    @property
    def digest(self) -> str:
        return cache_key([self._name, self._source, *self._hashes.values()])

    def __call__(self, features: Any) -> Any:
        loaded = self._loaded_here()
        return self._call(loaded, getattr(loaded.module, self._name), features)

    def reseed(self, seed: int) -> None:
        loaded = self._loaded_here()
        if self._is_seeded:
            self._call(loaded, self._reseed_in(loaded.module), seed)

    def _call(self, loaded: _Loaded, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            with loaded.lock:
                return function(argument)
        except TFUtilsError:
            raise
        except (Exception, SystemExit) as error:
            raise EvaluationError(f"the policy failed: {self._described(error)}") from error

    def _loaded_here(self) -> _Loaded:
        # Builds in other threads would disturb a seeded policy's draws.
        thread = threading.get_ident()
        is_shared = not self._is_seeded or self._creator == (os.getpid(), thread)
        with _loading:
            loaded = _latest.get(key := (self._file, None if is_shared else thread))
            if not loaded or (loaded.source, loaded.hashes) != (self._source, self._hashes):
                for file, found in _hashes(self._hashes).items():
                    if found != self._hashes[file]:
                        problem = "has changed since the start, or differs" if found else "cannot be read"
                        raise ModelError(f"{file}, which {self.__name__} reads, {problem} on this machine")
                loaded = _latest[key] = replace(self._run(), hashes=self._hashes)
        return loaded

    def _run(self) -> _Loaded:
        try:
            module, files = run_file(self._file, self._source)
        except (Exception, SystemExit) as error:
            raise ModelError(f"cannot load {self.__name__}: {self._described(error)}") from error
        return _Loaded(self._source, _hashes(files), module)

    def _check_function(self, module: ModuleType) -> None:
        found = vars(module)
        if self._name not in found:
            own = [
                name
                for name, value in found.items()
                if callable(value) and getattr(value, "__module__", None) == module.__name__
            ]
            problem = f"has no {self._name!r}" if self._name else "needs a function, as in FILE.py:FUNCTION"
            raise ModelError(f"{self._file} {problem}. {suggest(self._name, own)}")
        if not callable(found[self._name]) or isinstance(found[self._name], type):
            raise ModelError(
                f"{self.__name__} must be a function of the features, not {found[self._name]!r:.80}"
            )

    def _reseed_in(self, module: ModuleType) -> Any:
        return getattr(getattr(module, self._name), "reseed", getattr(module, "reseed", None))

    def _described(self, error: BaseException) -> str:
        lines = [
            line
            for frame, line in walk_tb(error.__traceback__)
            if frame.f_code.co_filename == str(self._file)
        ]
        place = f"{self._file}, line {lines[-1]}: " if lines else ""
        return f"{place}{type(error).__name__}: {error}"


def _hashes(files: Iterable[str]) -> dict[str, str]:
    """Empty for a file that cannot be read."""
    hashes = dict.fromkeys(files, "")
    for file in hashes:
        with contextlib.suppress(OSError):
            hashes[file] = cache_key([Path(file).read_bytes()])
    return hashes
