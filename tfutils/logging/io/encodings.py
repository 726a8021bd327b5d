"""Text formats are parsed as UTF-8. Windows' shell and Excel also save UTF-16."""

import io
import json
from typing import BinaryIO

from tfutils.errors import DataError
from tfutils.logging.io.files import stream_of

_MAX_CHARACTER_BYTES = 4


def head_as_utf8(head: bytes) -> bytes:
    """The start of a file, for sniffing."""
    encoding = json.detect_encoding(head)
    return head if encoding == "utf-8" else head.decode(encoding, "replace").encode()


def file_as_utf8(file: BinaryIO) -> BinaryIO:
    """The file itself if it is UTF-8, byte order mark and all. Reading another may raise `DataError`."""
    encoding = json.detect_encoding(file.peek()[:_MAX_CHARACTER_BYTES])  # type: ignore[attr-defined]
    if encoding.startswith("utf-8"):
        return file
    text = io.TextIOWrapper(file, encoding, newline="")

    def read_into(buffer: memoryview) -> int:
        try:
            data = text.read(len(buffer) // _MAX_CHARACTER_BYTES).encode()
        except UnicodeError as error:
            raise DataError(f"the file is neither UTF-8 nor whole UTF-16: {error}") from None
        buffer[: len(data)] = data
        return len(data)

    return stream_of(read_into)
