"""A text file as blocks of whole lines in UTF-8, and where in the file a position in a block is."""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from tfutils.errors import DataError
from tfutils.logging.formats.interface import MAX_LINE_BYTES

BLOCK_BYTES = 1 << 20  # stays in the cache, and makes the work for each block count little
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")


class UnclosedQuoteError(DataError):
    """The row may go on in the next block."""


class Blocks:
    """`text` always ends with a line end; `is_cut` if the file itself lacks that one."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.text = self._rest = b""
        self.is_last = self.is_cut = False
        self._chunks = chunks
        self._is_first = True
        self.offset = 0  # of the block
        self._counted, self._line = 0, 1  # a position in the block, and its line

    def advance(self, used: int) -> bool:
        """Drops this many bytes and reads on. False at the end of the file."""
        self.place(used)
        self.offset, self._counted = self.offset + used, 0
        rest, self.text = self.text[used:] + self._rest, b""
        while not self.text and not self.is_last:
            if len(rest) > MAX_LINE_BYTES:
                raise DataError(f"the row is longer than the limit of {MAX_LINE_BYTES} bytes")
            data = self._read()
            if self.is_last:
                self.is_cut = bool(rest) and not rest.endswith((b"\n", b"\r"))
                self.text, rest = rest + b"\n" * self.is_cut, b""
            elif end := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:  # a last \r may await its \n
                self.text, rest = b"".join([rest, memoryview(data)[:end]]), data[end:]
            else:
                rest += data
        self._rest = rest
        return bool(self.text)

    def place(self, position: int = 0) -> tuple[int, int]:
        """The line, and the offset in the file. Positions come in order, so each byte is counted once."""
        if position > self._counted:
            passed = np.frombuffer(self.text, np.uint8)[self._counted : position]
            self._line += int(np.count_nonzero(passed == self.text[-1]))
            self._counted = position
        return self._line, self.offset + self._counted

    def _read(self) -> bytes:
        data = next(self._chunks, b"")
        self.is_last = not data
        is_first, self._is_first = self._is_first, False
        if is_first and data.startswith(codecs.BOM_UTF8):
            self.offset = len(codecs.BOM_UTF8)
            return data[self.offset :]
        return data


def line_at(text: bytes, start: int) -> bytes:
    return next(LINE.finditer(text, start))[0]


def utf8(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeError:
        raise DataError(f"{raw!r:.80} is not UTF-8; save the file in that encoding") from None
