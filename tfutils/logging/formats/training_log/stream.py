"""LLVM's training log (LLVM 16 and later), which interactive mode sends too.

    {"features":[SPEC,...],"score":SPEC,"advice":SPEC}      score and advice are optional
    {"context":"NAME"}
    {"observation":N}
    every feature's raw bytes, in header order
    {"outcome":N}                                           only with a score
    the score's raw bytes

Each item ends with a newline, which raw bytes may contain too. Every context line starts an episode.
"""

import ctypes
import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from tfutils.errors import LogFormatError
from tfutils.jit.kernels import address_of
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_LINE_BYTES, FormatWriter, Source
from tfutils.logging.formats.training_log.header import Header, format_line, parse_line
from tfutils.logging.formats.training_log.kernels import NEWLINE, put_events, take_events
from tfutils.logging.io.window import Window

_FRAME_BYTES = 80  # more than an event's two lines and newlines take
_HEADER = re.compile(rb'\{\s*"(features"\s*:\s*\[\s*[{\]]|(score|advice)"\s*:\s*\{)')
_OBSERVATION = re.compile(rb'\{"observation": ?([0-9]{1,18})')
_ITEM = re.compile(rb'\{"(context": ?"|observation": ?[0-9]|features": ?\[)')
_parse_header = lru_cache(maxsize=4)(Header.parse)  # a corpus has many small logs with one header


def sniff(head: bytes) -> bool:
    return _HEADER.match(head) is not None


def read(source: Source) -> Iterator[Episode]:
    return _Reader(source).episodes()


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._window = Window(source.file)
        self._header = Header(())
        self._size = self._score_size = 0
        self._context = ""
        self._records, self._scores = bytearray(), bytearray()
        self._count = 0  # of the episode so far
        self._total = 0
        self._score_scratch = bytearray()
        self._result = (ctypes.c_int64 * 2)(0, -1)

    def episodes(self) -> Iterator[Episode]:
        window = self._window
        try:
            line = self._line()
            self._use_header(_parse_header(bytes(line)))
            window.start += len(line)
        except LogFormatError as error:
            raise self._source.error(str(error), 0, 0) from None
        while window.fill(self._size + self._score_size + _FRAME_BYTES):
            if not window.data.startswith(b'{"context"', window.start, window.end) and self._take():
                continue
            offset = window.offset
            try:
                line = self._line()
                fields = parse_line(line)
                if "features" not in fields and not isinstance(fields.get("context"), str):
                    raise LogFormatError(self._problem(fields, len(line)))
                header = _parse_header(bytes(line)) if "features" in fields else None
            except LogFormatError as error:
                self._source.damaged(str(error), self._total, offset)
                yield from self._finish_episode()
                self._skip_damage()
                continue
            yield from self._finish_episode()
            if header:
                self._use_header(header)
            window.start += len(line)
            self._context = "" if header else fields["context"]
            self._result[1] = -1
        yield from self._finish_episode()

    def _line(self) -> bytearray:
        line = self._window.peek_line(MAX_LINE_BYTES)
        if len(line) >= MAX_LINE_BYTES:
            raise LogFormatError(f"a line of JSON is longer than the limit of {MAX_LINE_BYTES} bytes")
        if not line.endswith(b"\n"):
            raise LogFormatError(f"the file is cut short in the line {bytes(line[:40])!r}")
        return line

    def _use_header(self, header: Header) -> None:
        self._header = header
        self._size = header.record_dtype.itemsize
        self._score_size = header.score.byte_size if header.score else 0

    def _take(self) -> int:
        window, result = self._window, self._result
        if self._score_size and len(self._score_scratch) < len(window.data):
            self._score_scratch = bytearray(len(window.data))
        at = window.address + window.start
        # The records are packed in place, over the lines between them.
        count = take_events(
            at, window.address + window.end, self._size, self._score_size, result[1], at,
            address_of(self._score_scratch) if self._score_size else 0, ctypes.addressof(result),
        )  # fmt: skip
        self._records += window.view[window.start : window.start + count * self._size]
        self._scores += self._score_scratch[: count * self._score_size]
        window.start = result[0] - window.address
        self._count += count
        self._total += count
        return count

    def _finish_episode(self) -> Iterator[Episode]:
        if self._count:
            header, score = self._header, self._header.score
            records = np.ndarray(self._count, header.record_dtype, self._records)
            scores = np.ndarray((self._count, *score.shape), score.dtype, self._scores) if score else None
            self._records, self._scores, self._count = bytearray(), bytearray(), 0
            yield Episode.from_records(records, scores, self._context, **header.episode_keywords)

    def _problem(self, fields: dict[str, Any], line_bytes: int) -> str:
        """Why an item that is no context or header is not a whole event."""
        window, number, expected = self._window, fields.get("observation"), self._result[1]
        if not isinstance(number, int):
            return f"expected a context or an observation, not {fields!r:.60}"
        if expected >= 0 and number != expected:
            return f"observation {number} comes where {expected} should"
        outcome_bytes = self._score_size and len(f'{{"outcome":{number}}}\n\n') + self._score_size
        record_end = window.start + line_bytes + self._size
        if record_end + outcome_bytes >= window.end:
            return f"the file is cut short in observation {number}"
        if outcome_bytes and window.data[record_end] == NEWLINE:
            return f"observation {number} is not followed by its outcome"
        return f"observation {number} is not the {self._size} bytes that the header describes"

    def _skip_damage(self) -> None:
        window = self._window
        window.start += 1
        window.skip_to(_ITEM, longest=_FRAME_BYTES)
        item = _OBSERVATION.match(window.data, window.start, window.end)
        if not item or not 0 <= self._result[1] <= int(item[1]):
            self._context = ""  # its line may have been lost, and no name is better than the wrong one
        self._result[1] = -1


class Writer(FormatWriter):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._header: Header | None = None
        self._counts: dict[bytes, int] = {}  # by a digest of the context: numbering goes on if a name returns

    def write(self, episode: Episode) -> None:
        header = self._header or Header(episode.specs, episode.reward_spec, episode.advice_spec)
        if episode.specs != header.features or episode.reward_spec != header.score:
            episode = _in_header_order(episode, header)
        if episode.advice_spec not in (None, header.advice):
            raise LogFormatError(
                f"its advice is {episode.advice_spec}, but the log's one header has {header.advice}"
            )
        records = episode.to_records()
        scores = b"" if episode.rewards is None else episode.rewards.tobytes()
        count, score_size = len(records), header.score.byte_size if header.score else 0
        context = format_line({"context": episode.context})
        lines = context if self._header else header.to_line() + context
        if len(lines) >= MAX_LINE_BYTES:
            raise LogFormatError(f"its names take more than the limit of {MAX_LINE_BYTES} bytes")
        key = hashlib.blake2b(context, digest_size=12).digest()
        number = self._counts.get(key, 0)
        out = np.empty(len(lines) + count * (records.itemsize + score_size + _FRAME_BYTES), np.uint8)
        out.data[: len(lines)] = lines
        size = put_events(out[len(lines) :], count, number, records, records.itemsize, scores, score_size)
        self.file.write(out.data[: len(lines) + size])
        self._header, self._counts[key] = header, number + count


def _in_header_order(episode: Episode, header: Header) -> Episode:
    ours, theirs = ({spec.name: spec for spec in specs} for specs in (episode.specs, header.features))
    pairs = [(repr(name), ours.get(name), theirs.get(name)) for name in ours | theirs]
    for name, spec, first in [*pairs, ("the reward", episode.reward_spec, header.score)]:
        if spec != first:
            raise LogFormatError(
                f"an LLVM log has one set of specs, but {name} is {spec or 'absent'} here "
                f"and {first or 'absent'} in the first episode"
            )
    return episode.select(theirs)
