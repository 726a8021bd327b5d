"""Writes a file so that it appears only when it is whole."""

import contextlib
import os
import stat
from collections.abc import Mapping
from typing import BinaryIO

from tfutils.errors import FileError

BUFFER_BYTES = 1 << 20


class StagedFile:
    """A file being written. If `atomic`, it has a hidden name until `commit`. An open target stays open."""

    def __init__(self, target: str | BinaryIO, *, atomic: bool = True) -> None:
        self.is_open = True
        self._scratch: str | None = None
        self._is_ours = isinstance(target, str)
        self.file = self._plain = self._open(target, atomic) if isinstance(target, str) else target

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
        if self.file is not self._plain:  # a subclass has put a compressor in front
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


def write_files(texts: Mapping[str, str]) -> None:
    """Writes each text to its path, in UTF-8. If one cannot be written, all the files stay as they were."""
    outputs = []
    try:
        for path, text in texts.items():
            try:
                outputs.append(output := StagedFile(path))
                output.file.write(text.encode(errors="backslashreplace"))
                output.close()
            except OSError as error:
                raise FileError(error.errno, error.strerror, path) from None
        for output in outputs:
            output.commit()
    finally:
        for output in outputs:
            output.abandon()
