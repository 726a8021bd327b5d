"""Columns to and from a pandas DataFrame, which has a column for each element, as CSV does."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.logging.columns.events import copied_columns, copy_columns
from tfutils.logging.columns.keys import (
    CONTEXT,
    LABELS,
    REWARD,
    Role,
    Tensor,
    element_names,
    marked,
    role_and_name,
    tensors_named,
    unmarked,
)
from tfutils.logging.columns.layout import as_column

_SHAPES = "shapes"  # in a frame's attrs: those of plain columns that are not [1]


def to_frame(columns: Mapping[str, NDArray[Any]], context: str) -> Any:
    pd = _pandas()
    blocks, targets = [], []
    for dtype, neighbours in groupby(columns.items(), lambda item: item[1].dtype):
        run = dict(neighbours)
        labels = _labels(tuple((key, column.shape[1:]) for key, column in run.items()))
        block = np.empty((len(labels), len(next(iter(run.values())))), dtype)
        blocks.append((block, labels))
        start = 0
        for column in run.values():
            rows = block[start : (start := start + math.prod(column.shape[1:]))]
            targets.append(rows.T.reshape(column.shape))  # a view, since it only splits an axis
    copy_columns(list(columns.values()), targets)
    parts = [
        pd.DataFrame(dict(zip(labels, map(_as_text, block), strict=True)))
        if block.dtype.hasobject
        else pd.DataFrame(block.T, columns=labels.copy(), copy=False)
        for block, labels in blocks
    ]
    frame = pd.concat(parts, axis=1) if len(parts) > 1 else parts[0] if parts else pd.DataFrame()
    shapes = {
        key: [1] * (item.ndim - 1)
        for key, item in columns.items()
        if item.ndim != 2 and math.prod(item.shape[1:]) == 1
    }
    frame.attrs = {name: note for name, note in {CONTEXT: context, _SHAPES: shapes}.items() if note}
    return frame


def from_frame(frame: Any, copy: bool) -> tuple[dict[str, NDArray[Any]], NDArray[Any] | None, str, str]:
    """The features, the rewards, their name, and the context."""
    if not isinstance(frame, _pandas().DataFrame):
        raise DataError(f"expected a pandas DataFrame, not {type(frame).__name__}")
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    series = [column for _, column in frame.items()]
    context, shapes = frame.attrs.get(CONTEXT, ""), frame.attrs.get(_SHAPES, {})
    columns, rewards, reward_name = {}, None, REWARD
    for (key, shape, places), role, name in _meanings(tuple(frame.columns.tolist())):
        if role in LABELS:
            label = _only_label(series[places[0]])
            context = label if role is Role.CONTEXT else context
            continue
        parts = [_values(series[place]) for place in places]
        shape = shape or parts[0].shape[1:] or shapes.get(key, (1,))
        if len({part.dtype for part in parts}) > 1:  # NumPy would round large integers beside floats
            values = as_column([part.tolist() for part in parts], name).T
        else:
            values = np.stack(parts, 1) if len(parts) > 1 else parts[0]
        if values.size != len(frame) * math.prod(shape):
            raise DataError(f"the columns of {key!r} are elements, so they cannot hold lists")
        if role is Role.REWARD:
            rewards, reward_name = values.reshape(len(frame), *shape), name
        else:
            columns[name] = values.reshape(len(frame), *shape)
    if copy:
        columns, rewards = copied_columns(columns), None if rewards is None else rewards.copy()
    return columns, rewards, reward_name, context


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise SpecError("DataFrames need pandas: pip install pandas") from None
    return pandas


@lru_cache(maxsize=256)
def _labels(tensors: tuple[tuple[str, tuple[int, ...]], ...]) -> Any:
    names = []
    for key, shape in tensors:
        names += element_names(marked(key) if key.endswith("]") else key, shape)
    return _pandas().Index(names)


@lru_cache(maxsize=256)
def _meanings(labels: tuple[Any, ...]) -> list[tuple[Tensor, Role, str]]:
    for label in labels:
        if not label or not isinstance(label, str):
            raise DataError(f"a column needs a name, not {label!r:.80}")
    found = {}
    for tensor in tensors_named(labels):
        role, name = role_and_name(tensor.key)
        identity = role, name if role is Role.FEATURE else role.name.lower()
        if identity in found:
            raise DataError(f"there are two columns for {identity[1]!r:.80}")
        found[identity] = tensor, role, name
    return list(found.values())


def _as_text(strings: NDArray[Any]) -> Any:
    """What is not UTF-8 stays bytes."""
    try:
        return np.array(list(map(bytes.decode, strings.tolist())), object)
    except UnicodeError:
        return strings


def _only_label(series: Any) -> str:
    if (count := series.nunique(dropna=False)) > 1:
        raise DataError(
            f"the column {series.name!r} has {count} values, so the frame has several episodes. Take each "
            f"part of frame.groupby({series.name!r}), or drop the column to join them"
        )
    for value in series.iloc[:1].dropna():
        return unmarked(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
    return ""


def _values(series: Any) -> NDArray[Any]:
    dtype = series.dtype
    if dtype.kind != "f" and (dtype.kind == "O" or not isinstance(dtype, np.dtype)) and series.hasnans:
        raise DataError(f"{series.name!r} has a missing value, which only a float may be")
    if isinstance(dtype, np.dtype):
        values = np.asarray(series.values)
    elif dtype.kind in "biuf":
        values = series.to_numpy(
            getattr(dtype, "numpy_dtype", None), **({"na_value": np.nan} if dtype.kind == "f" else {})
        )
    else:
        values = series.to_numpy()
    return as_column(values.tolist() if values.dtype.hasobject and len(values) else values, series.name)
