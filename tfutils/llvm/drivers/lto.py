"""Which kinds of link-time optimisation a linker's inputs call for."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import IO

THIN, FULL = "ThinLTO", "full LTO"
BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")

_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"
_MEMBER_HEADER_BYTES = 60


def lto_kinds(paths: Iterable[str]) -> set[str]:
    """Of the bitcode among these objects and archives. What is neither is passed over."""
    kinds = set()
    for path in filter(os.path.isfile, paths):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            kinds |= set(_kinds_in(file, path))
    return kinds


def _kinds_in(file: IO[bytes], path: str) -> Iterator[str]:
    magic = file.read(len(_ARCHIVE))
    if magic.startswith(BITCODE_MAGICS):
        yield _kind(file.read())
    while magic in (_ARCHIVE, _THIN_ARCHIVE) and (header := file.read(_MEMBER_HEADER_BYTES)):
        name, size, start = header[:16].rstrip(), abs(int(header[48:58])), file.tell()
        if magic == _THIN_ARCHIVE and name == b"//":  # the members are files, and this lists them
            members = os.fsdecode(file.read(size)).split("/\n")
            yield from lto_kinds(os.path.join(os.path.dirname(path), member) for member in members)
            return
        file.seek(int(name[3:]) if name.startswith(b"#1/") else 0, os.SEEK_CUR)  # BSD's long name
        if file.read(4) in BITCODE_MAGICS:
            yield _kind(file.read(size))
        file.seek(start + size + size % 2)


def _kind(bitcode: bytes) -> str:
    """Clang gives each module for LTO the flag EnableSplitLTOUnit, and for full LTO ThinLTO=0 just before."""
    return THIN if b"EnableSplitLTOUnit" in bitcode and b"ThinLTOEnableSplitLTOUnit" not in bitcode else FULL
