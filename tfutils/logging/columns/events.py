"""Taking some events of a column or of packed records, and joining them end to end."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, UnknownNameError
from tfutils.logging.columns.layout import names_of
from tfutils.specs import TensorSpec

_CACHE_BYTES = 1 << 20
_LEAST_STEP = 64

Data = NDArray[np.void] | dict[str, NDArray[Any]]
Events = tuple[Data, NDArray[Any] | None]  # with their rewards
Chosen = slice | NDArray[np.integer[Any]]


def chosen_events(key: Any, count: int) -> Chosen:
    """A slice, a mask or positions, checked against the number of events."""
    try:
        if isinstance(key, slice):
            key.indices(count)
            return key
        array = np.asarray(key)
    except (TypeError, ValueError) as error:
        raise DataError(f"cannot choose events by {key!r:.80}: {error}") from None
    if isinstance(key, tuple) or not array.ndim or (array.size and array.dtype.kind not in "biu"):
        raise UnknownNameError(
            f"an episode takes a name, a slice such as [3:4], a mask or a list of positions, not {key!r:.80}"
        )
    if array is not key and np.ma.is_masked(key):
        raise DataError("cannot choose events by an array with masked elements")
    if array.dtype.kind == "b":
        if not len(array) == array.size == count:
            raise DataError(
                f"a mask of shape {list(array.shape)} has not one value for each of {count} events"
            )
        return array.ravel().nonzero()[0]
    if array.ndim > 1:  # a column of 0 and 1 would silently give the first two events, over and over
        raise DataError(
            f"positions are flat, not of shape {list(array.shape)}; for a mask, write column != 0"
        )
    for position in (int(array.min()), int(array.max())) if array.size else ():
        if not -count <= position < count:
            raise UnknownNameError(f"there is no event {position} among {count}")
    return array.astype(np.intp, copy=False)


def taken(array: NDArray[Any], chosen: Chosen) -> NDArray[Any]:
    if isinstance(chosen, slice):
        return array[chosen]
    if array.flags.c_contiguous:  # else `take` would first copy it all
        return array.take(chosen, 0)
    return _opaque(array)[chosen].view(array.dtype)


def joined(pieces: Sequence[Events]) -> Events:
    """The pieces have the same columns, in any order."""
    parts, scores = zip(*pieces, strict=True)
    first, rewards = parts[0], None if scores[0] is None else np.concatenate(scores)
    if all(isinstance(part, np.ndarray) and part.dtype == first.dtype for part in parts):
        return np.concatenate(list(map(_opaque, parts))).view(first.dtype), rewards
    return {name: np.concatenate([part[name] for part in parts]) for name in names_of(first)}, rewards


def copied_columns(columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Contiguous copies. Those of a kind share one allocation, which the system maps in far fewer steps."""
    if sum([column.nbytes for column in columns.values()]) <= _CACHE_BYTES:
        return {key: column.copy() for key, column in columns.items()}
    kinds = {key: (column.dtype, column.shape) for key, column in columns.items()}
    blocks = {
        (dtype, shape): iter(np.empty((count, *shape), dtype))
        for (dtype, shape), count in Counter(kinds.values()).items()
    }
    copies = {key: next(blocks[kind]) for key, kind in kinds.items()}
    copy_columns(list(columns.values()), list(copies.values()))
    return copies


def copy_columns(sources: Sequence[NDArray[Any]], targets: Sequence[NDArray[Any]]) -> None:
    """A cacheful of events at a time, since the fields of records would each read all of their memory."""
    count = len(sources[0]) if sources else 0
    stride = max((abs(source.strides[0]) for source in sources), default=0)
    step = max(_CACHE_BYTES // (stride or 1), _LEAST_STEP)
    for start in range(0, count, step):
        span = slice(start, start + step)
        for source, target in zip(sources, targets, strict=True):
            target[span] = source[span]


def check_same_tensors(given: Mapping[str, TensorSpec], first: Mapping[str, TensorSpec], number: int) -> None:
    for key in {**first, **given}:
        here, there = (
            f"{spec.type_name} {list(spec.shape)}" if spec else "absent"
            for spec in (given.get(key), first.get(key))
        )
        if here != there:
            raise DataError(f"cannot join episode {number}: {key} is {here}, but {there} in the first")


def _opaque(array: NDArray[Any]) -> NDArray[Any]:
    """Records as plain bytes, which NumPy copies whole rather than field by field."""
    dtype = array.dtype
    is_plain = dtype.kind == "V" and dtype.itemsize and not dtype.hasobject
    return array.view((np.void, dtype.itemsize)) if is_plain else array
