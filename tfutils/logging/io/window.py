"""A sliding view of a stream, for kernels to work on."""

import re
import sys
from typing import Any, BinaryIO

from tfutils.jit.kernels import address_of

_WINDOW_BYTES = 1 << 18  # stays in a core's cache between the read and the kernel


class Window:
    """`data[start:end]` is read but not yet used. Readers move `start`; `fill` may change everything."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: Any = file
        self._dropped = 0
        self.start = self.end = 0
        self._use(bytearray(_WINDOW_BYTES))

    def _use(self, data: bytearray) -> None:
        self.data = data
        self.view = memoryview(data)
        self.address = address_of(data)

    @property
    def offset(self) -> int:
        """Where `start` is in the stream."""
        return self._dropped + self.start

    def fill(self, size: int) -> int:
        """Reads until `size` bytes are at hand or the stream ends, and returns how many there are.

        The buffer grows only as data arrives, so a corrupt length allocates nothing.
        """
        while self.end - self.start < size:
            unused = self.view[self.start : self.end]
            if len(unused) == len(self.data):
                is_near = size <= 16 * len(unused)
                self._use(bytearray(max(size * is_near, 2 * len(unused))))
            self.view[: len(unused)] = unused
            self._dropped += self.start
            self.start, self.end = 0, len(unused)
            count = self._file.readinto(self.view[self.end :])
            if not count:
                break
            self.end += count
        return self.end - self.start

    def find(self, needle: bytes, limit: int = sys.maxsize) -> int:
        """Reads on, and counts the bytes before the needle, the stream's end or about `limit`."""
        searched = 0
        while (found := self.data.find(needle, self.start + searched, self.end)) < 0:
            available = self.end - self.start
            if available >= limit or self.fill(available + 1) == available:
                return available
            searched = max(0, available - len(needle))
        return found - self.start

    def peek_line(self, limit: int) -> bytearray:
        """Up to and with the next newline; without one if the stream ends or `limit` bytes come first."""
        size = self.find(b"\n", limit)
        return self.data[self.start : min(self.start + size + 1, self.end)]

    def skip_to(self, pattern: re.Pattern[bytes], longest: int) -> None:
        """Moves to the next match, which is at most `longest` bytes, or to the end of the stream."""
        while not (match := pattern.search(self.data, self.start, self.end)):
            self.start = max(self.start, self.end - longest)
            available = self.end - self.start
            if self.fill(available + 1) == available:
                self.start = self.end
                return
        self.start = match.start()
        self.fill(longest)
