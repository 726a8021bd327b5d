"""Prints episodes as rows of text."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from tfutils.errors import LogFormatError
from tfutils.jit.kernels import address_of
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_LINE_BYTES
from tfutils.logging.rows.layout import MAX_CELLS
from tfutils.logging.rows.print_kernel import ENTRY_WORDS, OVERRUN, WIDEST_NUMBER, print_rows
from tfutils.specs import TensorSpec

_BATCH_BYTES = 1 << 20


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
    """For episodes with the same columns as `example`. `texts` has what goes before each number of a row."""

    def __init__(self, example: Episode, texts: Sequence[bytes], *, quotes_words: bool) -> None:
        self._record_dtype, self._reward_spec = example.record_dtype, example.reward_spec
        self._quotes_words = quotes_words
        self._texts = b"".join(texts) + bytes(OVERRUN)
        self._widest_row = len(self._texts) + WIDEST_NUMBER * len(texts)
        self._table = np.empty((len(texts), ENTRY_WORDS), np.int64)
        fields = self._record_dtype.fields or {}
        places = [(spec, False, fields[spec.name][1]) for spec in example.specs]
        places += [(self._reward_spec, True, 0)] if self._reward_spec else []
        start = 0
        for spec, is_reward, offset in places:
            entries = self._table[start : start + spec.element_count]
            entries[:, :3] = ord(spec.dtype.kind), spec.element_byte_size, is_reward
            entries[:, 3] = offset + spec.element_byte_size * np.arange(spec.element_count)
            start += spec.element_count
        sizes = np.array([len(text) for text in texts], np.int64)
        self._table[:, 4] = address_of(self._texts) + np.cumsum(sizes) - sizes
        self._table[:, 5] = sizes
        self._table_address = address_of(self._table)
        self._make_room(_BATCH_BYTES)

    def fits(self, episode: Episode) -> bool:
        return episode.record_dtype == self._record_dtype and episode.reward_spec == self._reward_spec

    def print(self, file: BinaryIO, episode: Episode, opening: bytes, closing: bytes) -> None:
        """Each row is `opening`, the numbers, then `closing`."""
        widest = self._widest_row + len(opening) + len(closing)
        if widest > MAX_LINE_BYTES:
            raise LogFormatError(f"a row could take {widest} bytes; the limit is {MAX_LINE_BYTES}")
        if widest > len(self._buffer):
            self._make_room(widest)
        records = episode.to_records()
        rewards = None if episode.rewards is None else np.ascontiguousarray(episode.rewards)
        reward_size = 0 if rewards is None else rewards[0].nbytes
        step = len(self._buffer) // widest
        for start in range(0, len(records), step):
            size = print_rows(
                *(self._buffer_address, self._table_address, len(self._table), self._quotes_words),
                min(step, len(records) - start),
                *(records[start:], records.itemsize, 0 if rewards is None else rewards[start:], reward_size),
                *(opening, len(opening), closing, len(closing)),
            )
            file.write(self._buffer[:size])

    def _make_room(self, size: int) -> None:
        self._buffer = np.empty(size, np.uint8).data
        self._buffer_address = address_of(self._buffer)
