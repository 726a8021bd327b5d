"""Columns as Arrow arrays and tables."""

import contextlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfutils.logging.columns.events import copied_columns
from tfutils.logging.columns.keys import CONTEXT, escaped, written_shape
from tfutils.specs.tensor_spec import MAX_RANK

# The field of a plain column notes its shape, unless that is [1].
_NOTES = {(1,) * rank: str([1] * rank).encode() for rank in range(MAX_RANK + 1) if rank != 1}
_NOTED_SHAPES = {note: shape for shape, note in _NOTES.items()}


def to_table(columns: Mapping[str, NDArray[Any]], context: str) -> Any:
    copies = copied_columns(columns)
    schema, plain_types = _schema(tuple([(key, copy.dtype, copy.shape[1:]) for key, copy in copies.items()]))
    arrays: list[Any] = []
    for (key, copy), kind in zip(copies.items(), plain_types, strict=True):
        if kind is not None:
            array = pa.Array.from_buffers(kind, len(copy), [None, pa.py_buffer(copy)])
        else:
            array = arrow_array(copy.ravel(), written_shape(copy.shape[1:]), as_text=True)
            if copy.dtype.hasobject:  # only the values tell text from bytes
                schema = schema.set(len(arrays), arrow_field(key, array.type, copy.shape[1:]))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=schema.with_metadata({CONTEXT: escaped(context)}))


@lru_cache(maxsize=256)
def _schema(tensors: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> tuple[Any, list[Any]]:
    """With the type of each column whose memory Arrow takes as it is. A field is slow to make."""
    fields = [
        arrow_field(key, arrow_array(np.empty(0, dtype), written_shape(shape)).type, shape)
        for key, dtype, shape in tensors
    ]
    is_plain = [dtype.kind in "iuf" and not written_shape(shape) for _, dtype, shape in tensors]
    return pa.schema(fields), [f.type if plain else None for f, plain in zip(fields, is_plain, strict=True)]


def arrow_field(key: str, kind: Any, shape: tuple[int, ...]) -> Any:
    return pa.field(key, kind, False, {b"shape": _NOTES[shape]} if shape in _NOTES else None)


def noted_shape(field: Any) -> tuple[int, ...] | None:
    return _NOTED_SHAPES.get((field.metadata or {}).get(b"shape", b""))


def arrow_array(values: NDArray[Any], shape: tuple[int, ...], *, as_text: bool = False) -> Any:
    """Built from buffers, since `pa.array` imports pandas wherever that is installed."""
    if values.dtype.kind == "O":
        kind, buffers = pa.large_binary(), [np.cumsum([0, *map(len, values)]), b"".join(values)]
    else:
        kind = pa.from_numpy_dtype(values.dtype)
        buffers = [np.packbits(values, bitorder="little") if values.dtype.kind == "b" else values]
    array = pa.Array.from_buffers(kind, len(values), [None, *map(pa.py_buffer, buffers)])
    if as_text and values.dtype.kind == "O":
        with contextlib.suppress(pa.ArrowInvalid):  # what is not UTF-8 stays bytes
            array = array.cast(pa.large_string())
    for size in reversed(shape):
        kind = pa.list_(pa.field("element", array.type, nullable=False), size)
        array = pa.FixedSizeListArray.from_arrays(array, type=kind)
    return array
