"""Reads gzip, and the bare zlib that is TensorFlow's other option for a TFRecord."""

import gzip
import zlib
from collections.abc import Iterator
from typing import BinaryIO

GZIP_MAGIC = b"\x1f\x8b\x08"
_PACKED_BYTES = 1 << 13  # inflated at a time. They give 8 MiB at most, and damage loses them all


def zlib_opening(head: bytes, size: int) -> bytes | None:
    """The first `size` bytes of content, or all if there is less. None if this is not zlib."""
    inflater = zlib.decompressobj()
    try:
        opening = inflater.decompress(head, size)
    except zlib.error:
        return None
    return opening if len(opening) == size or inflater.eof else None


class Decompressor:
    """Ends the stream where it is damaged, so that the reader first gets all that came before."""

    def __init__(self, file: BinaryIO, kind: str) -> None:
        self._kind = kind
        self._pieces = _gunzipped(file) if kind == "gzip" else _inflated(file)
        self._piece = memoryview(b"")
        self.problem: str | None = None
        self.offset = 0

    def read_into(self, buffer: memoryview) -> int:
        try:
            self._piece = self._piece or memoryview(next(filter(None, self._pieces), b""))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.problem = f"the {self._kind} stream is cut or corrupt: {error}"
        count = min(len(buffer), len(self._piece))
        buffer[:count], self._piece = self._piece[:count], self._piece[count:]
        self.offset += count
        return count


def _gunzipped(file: BinaryIO) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=file) as content:
        yield from iter(lambda: content.read1(1 << 18), b"")


def _inflated(file: BinaryIO) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    while packed := inflater.unused_data or file.read(_PACKED_BYTES):
        if inflater.eof:  # files were joined with `cat`
            inflater = zlib.decompressobj()
        yield inflater.decompress(packed)
    if not inflater.eof:
        raise EOFError("it ends before its checksum")
