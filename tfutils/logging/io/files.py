"""The files under a log: replayed heads, and gzip output."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from isal import igzip

from tfutils.errors import FileError, LogFormatError
from tfutils.files import BUFFER_BYTES, StagedFile

_READ_BYTES = 1 << 16


@contextlib.contextmanager
def naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise named_failure(error, name) from None


def named_failure(error: OSError, name: str) -> OSError:
    if isinstance(error, BrokenPipeError | FileError):  # a reader that left is no fault of the log
        return error
    return FileError(error.errno, error.strerror or str(error), name)


def standard_output() -> BinaryIO:
    if not hasattr(sys.stdout, "buffer"):  # as in a notebook
        raise LogFormatError("standard output takes no bytes here; write to a file, or use Logger.print")
    sys.stdout.flush()
    if isinstance(sys.stdout.buffer, io.RawIOBase):  # under `python -u`; a write might take only a part
        return open(sys.stdout.fileno(), "wb", closefd=False)
    return sys.stdout.buffer


class _Replay(io.RawIOBase):
    def __init__(self, head: bytes, read_into: Callable[[memoryview], int]) -> None:
        self._head = io.BytesIO(head)
        self._read_into = read_into

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._read_into(buffer)


def with_head(read_into: Callable[[memoryview], int], size: int) -> tuple[bytes, BinaryIO]:
    """A stream's first bytes, and the whole stream. Pipes cannot seek back."""
    buffer = memoryview(bytearray(size))
    filled = 0
    while filled < size and (count := read_into(buffer[filled:])):
        filled += count
    head = bytes(buffer[:filled])
    return head, stream_of(read_into, head)


def stream_of(read_into: Callable[[memoryview], int], head: bytes = b"") -> BinaryIO:
    return cast(BinaryIO, io.BufferedReader(_Replay(head, read_into), _READ_BYTES))


class _GzipMembers(io.RawIOBase):
    """Each write is a whole gzip member, so the file is valid after every flush."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._is_empty = True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(igzip.compress(data, mtime=0))
        self._is_empty = False
        return len(data)

    def close(self) -> None:
        if self._is_empty and not self.closed:
            self.write(b"")
        super().close()


class OutputFile(StagedFile):
    def __init__(self, target: str | BinaryIO, *, atomic: bool, gzip: bool) -> None:
        super().__init__(target, atomic=atomic)
        if gzip:
            self.file = cast(BinaryIO, io.BufferedWriter(_GzipMembers(self._plain), BUFFER_BYTES))
