"""Prints episodes as rows of text."""

import struct
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from tfutils.errors import LogFormatError
from tfutils.jit.kernels import address_of
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_LINE_BYTES
from tfutils.logging.rows.layout import MAX_CELLS
from tfutils.logging.rows.print_kernel import OVERRUN, WIDEST_NUMBER, print_rows
from tfutils.specs import TensorSpec

_BATCH_BYTES = 1 << 20
_RUN_HEADER = struct.Struct("5q").pack


def printed_specs(episode: Episode, format_name: str) -> list[TensorSpec]:
    """The features, then any reward; or a refusal of what rows of text cannot hold."""
    specs = [*episode.specs, *filter(None, [episode.reward_spec])]
    for spec in specs:
        if spec.is_element_type("string"):
            raise LogFormatError(
                f"{format_name} cannot hold the bytes of {spec.name!r}; "
                "write Parquet or TFRecord, or select the other features"
            )
    if sum(spec.element_count for spec in specs) > MAX_CELLS:
        largest = max(specs, key=lambda spec: spec.element_count)
        raise LogFormatError(
            f"a row of {format_name} holds at most {MAX_CELLS} numbers, "
            f"and {largest.name!r} alone has {largest.element_count}; write Parquet or TFRecord"
        )
    return specs


class RowPrinter:
    """Holds rows back, so that many short episodes take one call of the kernel."""

    def __init__(self, file: BinaryIO, *, quotes_words: bool) -> None:
        self._file, self._quotes_words = file, quotes_words
        self._form: tuple[np.dtype[np.void], TensorSpec | None] | None = None
        self._out = np.empty(_BATCH_BYTES, np.uint8)
        self._runs: list[bytes] = []
        self._widest_held = 0

    def fits(self, episode: Episode) -> bool:
        return (episode.record_dtype, episode.reward_spec) == self._form

    def change_to(self, episode: Episode, texts: Sequence[bytes]) -> None:
        """Prepares for episodes with these columns. `texts` has what goes before each number of a row."""
        self.flush()
        self._form = episode.record_dtype, episode.reward_spec
        self._texts = b"".join(texts) + bytes(OVERRUN)
        self._widest_row = len(self._texts) + WIDEST_NUMBER * len(texts)
        fields = episode.record_dtype.fields or {}
        places = [(spec, False, fields[spec.name][1]) for spec in episode.specs]
        places += [(episode.reward_spec, True, 0)] if episode.reward_spec else []
        elements = [
            (ord(spec.dtype.kind), spec.element_byte_size, is_reward, offset)
            for spec, is_reward, start in places
            for offset in range(start, start + spec.byte_size, spec.element_byte_size)
        ]
        sizes = np.array([len(text) for text in texts], np.int64)
        starts = address_of(self._texts) + np.cumsum(sizes) - sizes
        self._table = np.column_stack([np.array(elements, np.int64).reshape(-1, 4), starts, sizes])

    def print(self, episode: Episode, opening: bytes, closing: bytes) -> None:
        """Each row is `opening`, the numbers, then `closing`."""
        widest = self._widest_row + len(opening) + len(closing)
        if widest > MAX_LINE_BYTES:
            raise LogFormatError(f"a row could take {widest} bytes; the limit is {MAX_LINE_BYTES}")
        records, rewards = episode.to_records(), episode.rewards
        step = _BATCH_BYTES // widest or 1
        for start in range(0, len(records), step):
            part = records[start : start + step]
            if self._widest_held + widest * len(part) > _BATCH_BYTES:
                self.flush()
            self._widest_held += widest * len(part)
            reward_bytes = b"" if rewards is None else rewards[start : start + step].tobytes()
            header = _RUN_HEADER(
                len(part), len(opening), len(closing), part.itemsize, len(reward_bytes) // len(part)
            )
            self._runs += header, opening, closing, part.tobytes(), reward_bytes

    def flush(self) -> None:
        if self._runs:
            if self._widest_held > len(self._out):
                self._out = np.empty(self._widest_held, np.uint8)
            runs, self._runs, self._widest_held = b"".join(self._runs), [], 0
            size = print_rows(self._out, self._table, len(self._table), self._quotes_words, runs, len(runs))
            self._file.write(self._out[:size].data)
