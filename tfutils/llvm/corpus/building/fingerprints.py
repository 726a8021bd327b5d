"""Hashes of the files that a command reads."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from functools import lru_cache

_CHUNK_BYTES = 1 << 20
_UNKNOWN = os.urandom(32)  # matches nothing that another process has kept


def stamp(file_or_program: str) -> str:
    """Changes when the file does."""
    try:
        status = os.stat(shutil.which(file_or_program) or file_or_program)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def named_files(words: Iterable[str], directory: str | None) -> Iterator[str]:
    """The files that words name, alone or after a `=`."""
    for word in words:
        for name in dict.fromkeys([word, word.partition("=")[2], word.rpartition("=")[2]]):
            if os.path.isfile(path := os.path.join(directory or "", name)):
                yield path


def content_hash(path: str) -> bytes:
    """Random for a file that cannot be read, or that makes the assembler read one that nobody lists."""
    try:
        status = os.stat(path)
        return _hash(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return _UNKNOWN


@lru_cache(maxsize=1 << 16)
def _hash(path: str, *version: int) -> bytes:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES):
            digest.update(_UNKNOWN + chunk if b".incbin" in chunk else chunk)
    return digest.digest()
