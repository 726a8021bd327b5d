"""The compile cache: one file an entry, named by a hash of all that went into it.

An entry is machine code that we will run, so it is loaded only if nobody else could have written it.
Its layout is a checksum (8 bytes), then the payload.
"""

import contextlib
import hashlib
import os
import stat
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import platformdirs

MODEL_COMPILER = ("jit", "native", "model", "specs")  # the packages that make a model's code
MAX_BYTES = 1 << 30
_EVICTIONS_PER_FILL = 256  # on average, while MAX_BYTES are stored
_CHECKSUM_BYTES = 8
_PATIENCE_SECONDS = 60


def cache_folder() -> str:
    return os.environ.get("TFUTILS_CACHE_DIR") or platformdirs.user_cache_dir("tfutils")


def cache_key(parts: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


@cache
def source_digest(package: str) -> str:
    """For keys: the source itself, so that nobody can forget to raise a number, and Python's version."""
    parts: list[str | bytes] = [sys.implementation.cache_tag, sys.abiflags]
    for folder, subfolders, names in os.walk(f"{os.path.dirname(os.path.dirname(__file__))}/{package}"):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                parts.append(file.read())
    return cache_key(parts)


def load(key: str) -> memoryview | None:
    """The entry's payload; None if it is absent, damaged, or open to others."""
    try:
        # Non-blocking, so that a FIFO planted under the entry's name cannot hang us.
        descriptor = os.open(f"{cache_folder()}/{key}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            if not (stat.S_ISREG(status.st_mode) and _is_private(status)):
                return None
            content = memoryview(file.read())
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    return payload if content[:_CHECKSUM_BYTES] == _checksum(key, payload) else None


def store(key: str, payload: bytes) -> None:
    """Writes the entry whole or not at all. A folder that cannot take it only costs the next run time."""
    import tempfile

    folder = Path(cache_folder())
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, scratch = tempfile.mkstemp(dir=folder, prefix=".partial-")
        try:
            with open(descriptor, "wb") as file:
                file.write(_checksum(key, payload))
                file.write(payload)
            os.replace(scratch, folder / key)
        finally:
            Path(scratch).unlink(missing_ok=True)
        # Looking at every entry for each one stored takes quadratic time; large ones do it more often.
        if int.from_bytes(os.urandom(4), "little") * MAX_BYTES < len(payload) * _EVICTIONS_PER_FILL << 32:
            _evict(folder)


@contextlib.contextmanager
def building(key: str) -> Iterator[None]:
    """The first process to miss an entry goes ahead; the rest wait for it, and should then look again."""
    from filelock import FileLock, Timeout

    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):  # without the lock, work is only repeated
            os.makedirs(cache_folder(), 0o700, exist_ok=True)
            lock = FileLock(f"{cache_folder()}/locks/{key}", mode=0o600)
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                lock.acquire(timeout=_PATIENCE_SECONDS)
                lock.release()
        yield


def _evict(folder: Path) -> None:
    """Training makes a new model in every round, so the entries that were read longest ago must go."""
    entries = {path: path.stat() for path in folder.glob("[0-9a-f]" * 64)}
    kept_bytes = 0
    for path in sorted(entries, key=lambda path: -entries[path].st_atime)[1:]:
        kept_bytes += entries[path].st_size
        if kept_bytes > MAX_BYTES:
            path.unlink(missing_ok=True)
            (folder / "locks" / path.name).unlink(missing_ok=True)


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    # Covers the key, so that an entry renamed by someone who can write the folder is refused too.
    return zlib.crc32(payload, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES, "little")
