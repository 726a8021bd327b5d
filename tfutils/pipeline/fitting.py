"""Measures a log's column for the steps that can be fitted, in one pass and bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.logging.stats import Moments, Summary
from tfutils.pipeline.checks import checked_count
from tfutils.pipeline.rows import Rows, read_chunks
from tfutils.specs.inference import copied_array

_ROWS_AT_A_TIME = 8192
_MAX_CHANNELS = 1 << 20


def fit_moments(rows: Rows, name: str, channels: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each channel's mean and standard deviation."""
    channels = checked_count("channels", channels, _MAX_CHANNELS)
    moments = Moments(channels)
    for values in _elements(rows, name, channels):
        moments.add(values)
    if not moments.count.all():
        raise DataError(f"column {name!r} has no finite value in channel {moments.count.argmin()} to fit to")
    return moments.mean, moments.std


def fit_boundaries(rows: Rows, name: str) -> NDArray[np.float64]:
    summary = Summary()
    for values in _elements(rows, name, 1):
        summary.add(values)
    if not summary.finite_count:
        raise DataError(f"column {name!r} has no finite value to fit to")
    return summary.buckets()


def _elements(rows: Rows, name: str, channels: int) -> Iterator[NDArray[Any]]:
    """The column's elements, flat, so that its rows may differ in length."""
    if not isinstance(name, str):
        raise SpecError(f"name is {name!r:.80}; allowed: the name of a column")
    for chunk in read_chunks(rows, lambda: _ROWS_AT_A_TIME, [name]):
        pieces, piece_rows = chunk.pieces[name], chunk.piece_rows.get(name, [1] * chunk.row_count)
        if np.ndarray not in map(type, pieces):  # single numbers
            pieces, piece_rows = [copied_array(pieces)], [chunk.row_count]
        pieces = [piece if type(piece) is np.ndarray else copied_array(piece) for piece in pieces]
        for piece, row_count in zip(pieces, piece_rows, strict=True):
            if piece.dtype.kind == "O":
                raise DataError(f"column {name!r} holds text; fitting needs numbers")
            if (count := piece.size // row_count) % channels:
                raise DataError(
                    f"{channels} channels do not divide the {count} element(s) in a row of {name!r}"
                )
        yield np.concatenate(pieces, axis=None)
