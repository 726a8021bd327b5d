"""Prints episodes as rows of text."""

import struct
from collections.abc import Callable
from itertools import chain
from typing import BinaryIO

import numpy as np

from tfutils.errors import LogFormatError
from tfutils.jit.kernels import address_of
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_LINE_BYTES
from tfutils.logging.formats.numbers import NUMBER_BYTES
from tfutils.logging.formats.rows.names import check_column_count
from tfutils.logging.formats.rows.parsing.layout import MAX_CELLS, STRING
from tfutils.logging.formats.rows.print_kernel import OVERRUN, print_rows
from tfutils.specs import TensorSpec, record_dtype

_NUMBER, _STRING = b"\0", b"\1"  # neither format ever has these bytes
_BATCH_BYTES = 1 << 20
_RUN_HEADER = struct.Struct("5q").pack


def printed_specs(episode: Episode, format_name: str) -> list[TensorSpec]:
    """The features, then any reward; or a refusal of what rows of text cannot hold."""
    specs = [*episode.specs, *filter(None, [episode.reward_spec])]
    check_column_count(episode)
    if episode.reward_spec and episode.reward_spec.dtype == STRING:
        raise LogFormatError(f"{format_name} cannot hold rewards that are strings")
    if sum(spec.element_count for spec in specs) > MAX_CELLS:
        largest = max(specs, key=lambda spec: spec.element_count)
        raise LogFormatError(
            f"a row of {format_name} holds at most {MAX_CELLS} numbers, "
            f"and {largest.name!r} alone has {largest.element_count}; write Parquet or TFRecord"
        )
    return specs


def placeholder(spec: TensorSpec) -> bytes:
    """What stands for each element of a tensor in the template of a row."""
    return _STRING if spec.dtype == STRING else _NUMBER


class RowPrinter:
    """Holds rows back, so that many short episodes take one call of the kernel.

    `quote` makes a cell of a string. With `quotes_words`, NaN and the infinities are in quotes too.
    """

    def __init__(self, file: BinaryIO, quote: Callable[[str], bytes], *, quotes_words: bool) -> None:
        self._file, self._quote, self._quotes_words = file, quote, quotes_words
        self._form: tuple[np.dtype[np.void], TensorSpec | None] | None = None
        self._out = np.empty(_BATCH_BYTES, np.uint8)
        self._runs: list[bytes] = []
        self._strings: list[bytes] = []
        self._widest_held = 0

    def fits(self, episode: Episode) -> bool:
        return (episode.record_dtype, episode.reward_spec) == self._form

    def change_to(self, episode: Episode, template: bytes) -> None:
        """Prepares for episodes with these columns. `template` has a `placeholder` for each element."""
        self.flush()
        self._form = episode.record_dtype, episode.reward_spec
        *texts, self._ending = template.split(_NUMBER)
        self._texts = np.frombuffer(b"".join(texts) + bytes(OVERRUN), np.uint8)
        self._widest_row = len(template) + OVERRUN + NUMBER_BYTES * len(texts)
        self._string_names = [spec.name for spec in episode.specs if spec.dtype == STRING]
        numbers = [spec for spec in episode.specs if spec.dtype != STRING]
        elements = []
        for is_reward, specs in enumerate((numbers, filter(None, [episode.reward_spec]))):
            start = 0
            for spec in specs:
                offsets = range(start, start := start + spec.byte_size, spec.element_byte_size)
                elements += [(ord(spec.dtype.kind), offsets.step, is_reward, offset) for offset in offsets]
        self._record_dtype = record_dtype(numbers)
        sizes = np.array([len(text) for text in texts], np.int64)
        starts = address_of(self._texts) + np.cumsum(sizes) - sizes
        self._table = np.column_stack([np.array(elements, np.int64).reshape(-1, 4), starts, sizes])

    def print(self, episode: Episode, opening: bytes, closing: bytes, header: bytes = b"") -> None:
        """Each row is `opening`, the filled template, then `closing`. A file's `header` goes first."""
        closing = self._ending + closing
        widest = self._widest_row + len(opening) + len(closing)
        records, rewards, strings = episode.to_records(), episode.rewards, []
        if self._string_names:
            strings = self._quoted_strings(episode)
            widest += max(sum(map(len, row)) for row in strings)
            numbers = list(self._record_dtype.names or ())
            records = records[numbers].astype(self._record_dtype) if numbers else np.empty(len(records), [])
        if widest > MAX_LINE_BYTES:
            raise LogFormatError(f"a row could take {widest} bytes; the limit is {MAX_LINE_BYTES}")
        if header:
            self._file.write(header)
        step = _BATCH_BYTES // widest or 1
        for start in range(0, len(records), step):
            part = records[start : start + step]
            if self._widest_held + widest * len(part) > _BATCH_BYTES:
                self.flush()
            self._widest_held += widest * len(part)
            reward_bytes = b"" if rewards is None else rewards[start : start + step].tobytes()
            sizes = _RUN_HEADER(
                len(part), len(opening), len(closing), part.itemsize, len(reward_bytes) // len(part)
            )
            self._runs += sizes, opening, closing, part.tobytes(), reward_bytes
            if strings:
                self._strings += chain.from_iterable(strings[start : start + step])

    def flush(self) -> None:
        if not self._runs:
            return
        if self._widest_held > len(self._out):
            self._out = np.empty(self._widest_held, np.uint8)
        runs, self._runs, self._widest_held = b"".join(self._runs), [], 0
        size = print_rows(self._out, self._table, len(self._table), self._quotes_words, runs, len(runs))
        if self._strings:
            pairs = zip(self._out[:size].tobytes().split(_STRING), [*self._strings, b""], strict=True)
            self._strings = []
            self._file.write(b"".join(chain.from_iterable(pairs)))
        else:
            self._file.write(self._out[:size].data)

    def _quoted_strings(self, episode: Episode) -> list[tuple[bytes, ...]]:
        """The cells of each row."""
        columns = []
        for name in self._string_names:
            elements = episode[name].reshape(len(episode), -1).T.tolist()
            try:
                cells = {item: self._quote(item.decode()) for item in set(chain.from_iterable(elements))}
            except UnicodeError:
                raise LogFormatError(
                    f"{name!r} has bytes that are not UTF-8 text; "
                    "write Parquet or TFRecord, or select the other features"
                ) from None
            columns += [[cells[item] for item in column] for column in elements]
        return list(zip(*columns, strict=True))
