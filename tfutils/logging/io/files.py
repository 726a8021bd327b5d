"""The files under a log: replayed heads, gzip, and replacing a file only when its successor is whole."""

import contextlib
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, cast

from tfutils.errors import LogFormatError, TFUtilsError

BUFFER_BYTES = 1 << 20
_READ_BYTES = 1 << 16


class LogFileError(TFUtilsError, OSError):
    """The system could not read or write a log: it is absent, say, or the disk is full."""


@contextlib.contextmanager
def naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise named_failure(error, name) from None


def named_failure(error: OSError, name: str) -> OSError:
    if isinstance(error, BrokenPipeError | LogFileError):  # a reader that left is no fault of the log
        return error
    return LogFileError(error.errno, error.strerror or str(error), name)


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
        from isal import igzip

        self._compress = igzip.compress
        self._file = file
        self._is_empty = True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(self._compress(data, mtime=0))
        self._is_empty = False
        return len(data)

    def close(self) -> None:
        if self._is_empty and not self.closed:
            self.write(b"")
        super().close()


class OutputFile:
    """A file being written. If `atomic`, it has a hidden name until `commit`."""

    def __init__(self, target: str | BinaryIO, *, atomic: bool, gzip: bool) -> None:
        self.is_open = True
        self._scratch: str | None = None
        self._is_ours = isinstance(target, str)
        self._plain = self._open(target, atomic) if isinstance(target, str) else target
        self.file = self._plain
        if gzip:
            self.file = cast(BinaryIO, io.BufferedWriter(_GzipMembers(self._plain), BUFFER_BYTES))

    def _open(self, path: str, atomic: bool) -> BinaryIO:
        self._replaces = os.path.isfile(path)
        if not atomic or (os.path.exists(path) and not self._replaces):  # a device or a pipe stays what it is
            return open(path, "wb", BUFFER_BYTES)
        self._path = os.path.realpath(path)
        if self._replaces:
            os.close(os.open(path, os.O_WRONLY))  # renaming would get round a file's write protection
        scratch = os.path.join(os.path.dirname(self._path), f".{os.urandom(8).hex()}.partial")
        file = open(scratch, "xb", BUFFER_BYTES)  # noqa: SIM115
        self._scratch = scratch
        if self._replaces:
            os.chmod(scratch, stat.S_IMODE(os.stat(path).st_mode))
        return file

    def flush(self) -> None:
        self.file.flush()
        self._plain.flush()

    def close(self) -> None:
        self.is_open = False
        if self.file is not self._plain:
            self.file.close()
        self._plain.flush()
        if self._scratch and self._replaces:
            os.fsync(self._plain.fileno())  # or a power cut could leave neither the old file nor the new
        if self._is_ours:
            self._plain.close()

    def commit(self) -> None:
        if self._scratch:
            os.replace(self._scratch, self._path)
            self._scratch = None

    def abandon(self) -> None:
        self.is_open = False
        for file in (self.file, self._plain):
            if self._is_ours or file is not self._plain:
                with contextlib.suppress(OSError):
                    file.close()
        if self._scratch:
            os.unlink(self._scratch)
            self._scratch = None
