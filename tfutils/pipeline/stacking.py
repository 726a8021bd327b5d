"""Stacks a chunk's columns into arrays, padding them where asked."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.pipeline.checks import check_known
from tfutils.pipeline.rows import Chunk
from tfutils.specs import ELEMENT_TYPES, checked_elements
from tfutils.specs.inference import EMPTY_LIST, common_type, copied_array
from tfutils.specs.tensor_spec import MAX_RANK, MAX_TENSOR_BYTES

Shape = tuple[int, ...]


class Pad(NamedTuple):
    """How a column is padded. A size of None or -1, or no shape at all, means the largest in the batch."""

    shape: Sequence[int | None] | None = None
    fill: Any = None  # zero, or empty text


Padding = Pad | dict[str, Pad] | None
"""One way for every column, a way for some of them, or none."""


def parse_padding(pad: object) -> Padding:
    if pad is None or isinstance(pad, bool):
        return Pad() if pad else None
    if not isinstance(pad, Mapping):
        raise SpecError(f"pad is {pad!r:.80}; allowed: True, or a mapping of column names to (shape, fill)")
    return {name: _parse_pad(name, way) for name, way in pad.items()}


def _parse_pad(name: str, way: object) -> Pad:
    if way is True:
        return Pad()
    if isinstance(way, tuple) and len(way) == 2 and (way[1] is None or np.isscalar(way[1])):
        shape, fill = way
        if shape is None:
            return Pad(None, fill)
        if isinstance(shape, list | tuple) and len(shape) <= MAX_RANK and all(map(_is_size, shape)):
            return Pad(tuple(None if size in (None, -1) else int(size) for size in shape), fill)
    raise SpecError(f"pad[{name!r}] is {way!r:.80}; allowed: True, or (shape, fill) such as ([None, 4], 0)")


def _is_size(size: Any) -> bool:
    is_integer = isinstance(size, int | np.integer) and not isinstance(size, bool)
    return size is None or (is_integer and size >= -1)


def stack(chunk: Chunk, padding: Padding) -> dict[str, NDArray[Any]]:
    """Every column as a new `[rows, ...]` array."""
    if isinstance(padding, dict):
        check_known(padding, chunk.pieces)
    pads, usual_pad = (padding, None) if isinstance(padding, dict) else ({}, padding)
    columns = {}
    for name, pieces in chunk.pieces.items():
        piece_rows = chunk.piece_rows.get(name)
        if piece_rows and name not in pads:
            try:  # as a rule, the episodes of a log agree in type and shape
                columns[name] = pieces[0].copy() if len(pieces) == 1 else np.concatenate(pieces, casting="no")
                continue
            except TypeError, ValueError:
                pass
        try:
            columns[name] = _stack(pieces, piece_rows, chunk, pads.get(name, usual_pad))
        except _RowError as error:
            piece, problem = error.args
            row = chunk.first_row + (piece if piece_rows is None else sum(piece_rows[:piece]))
            raise DataError(f"column {name!r}, row {row}: {problem}") from None
        except DataError as error:
            last = chunk.first_row + chunk.row_count - 1
            raise DataError(f"column {name!r}, rows {chunk.first_row} to {last}: {error}") from None
    return columns


class _RowError(Exception):
    """The position of a piece, and what is wrong with it."""


def _stack(
    pieces: Sequence[Any], piece_rows: Sequence[int] | None, chunk: Chunk, pad: Pad | None
) -> NDArray[Any]:
    if piece_rows is None:
        if np.ndarray not in set(map(type, pieces)) and not (pad and pad.shape):
            return copied_array(pieces)
        pieces = [piece if type(piece) is np.ndarray else copied_array(piece) for piece in pieces]
        shapes = [piece.shape for piece in pieces]
    else:
        shapes = [piece.shape[1:] for piece in pieces]
    dtype = common_type(pieces)
    shapes_differ = shapes.count(shapes[0]) < len(shapes)
    if pad is not None and (pad.shape is not None or shapes_differ):
        return _padded(pieces, piece_rows or [1] * len(pieces), shapes, dtype, pad)
    if shapes_differ:
        odd = next(index for index, shape in enumerate(shapes) if shape != shapes[0])
        raise _RowError(
            odd,
            f"its shape is {list(shapes[odd])}, but that of row {chunk.first_row} is {list(shapes[0])}; "
            "pass pad= to pad them",
        )
    if piece_rows is not None:
        return np.concatenate(pieces, dtype=dtype, casting="unsafe")
    return np.array(pieces, dtype) if shapes[0] else np.array([piece[()] for piece in pieces], dtype)


def _padded(
    pieces: Sequence[NDArray[Any]],
    piece_rows: Sequence[int],
    shapes: list[Shape],
    dtype: np.dtype[Any],
    pad: Pad,
) -> NDArray[Any]:
    if all(piece is EMPTY_LIST for piece in pieces):
        dtype = copied_array(0 if pad.fill is None else pad.fill).dtype
    target = _target_shape(shapes, pad.shape)
    if math.prod(size or 1 for size in target) * dtype.itemsize > MAX_TENSOR_BYTES:
        raise DataError(f"a row would be padded to {list(target)}; the limit is 1 GiB")
    padded = np.full((sum(piece_rows), *target), _fill_value(pad.fill, dtype, pieces), dtype)
    row = 0
    for piece, row_count, shape in zip(pieces, piece_rows, shapes, strict=True):
        end = row + row_count
        if piece.size:
            padded[(slice(row, end), *map(slice, shape))] = piece
        row = end
    return padded


def _target_shape(shapes: list[Shape], wanted: Sequence[int | None] | None) -> Shape:
    # `[]` is an empty list of anything, so it fits every rank.
    distinct = [shape for shape in dict.fromkeys(shapes) if shape != (0,)]
    sizes = [None] * len(distinct[0]) if wanted is None else wanted
    if not sizes and (0,) in shapes:
        distinct.append((0,))
    for shape in distinct:
        if len(shape) != len(sizes):
            source = "the batch's other rows have" if wanted is None else "pad gives"
            raise _RowError(
                shapes.index(shape), f"its shape is {list(shape)}, but {source} rank {len(sizes)}"
            )
        if any(size is not None and own > size for own, size in zip(shape, sizes, strict=True)):
            raise _RowError(shapes.index(shape), f"its shape {list(shape)} does not fit in {list(sizes)}")
    return tuple(
        max((shape[axis] for shape in distinct), default=0) if size is None else size
        for axis, size in enumerate(sizes)
    )


def _fill_value(fill: Any, dtype: np.dtype[Any], pieces: Sequence[NDArray[Any]]) -> Any:
    if dtype.kind != "O":
        # Every other type is a float, and a fill is checked as a double before it is rounded to that.
        checked = dtype if dtype in ELEMENT_TYPES.values() else np.dtype(np.float64)
        return 0 if fill is None else checked_elements(fill, checked, "fill")
    if fill is None:
        return next((piece.flat[0][:0] for piece in pieces if piece.size), b"")
    if not isinstance(fill, str | bytes):
        raise DataError(f"'fill' needs text, as the column holds, not {fill!r:.80}")
    return np.array(fill, object)
