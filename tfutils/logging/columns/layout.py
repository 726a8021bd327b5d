"""Any values as a column, and the packed record and specs of some columns."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.specs import ELEMENT_TYPES, TensorSpec, checked_elements
from tfutils.specs.inference import copied_array

_COLUMN_TYPES = frozenset(dtype for dtype in ELEMENT_TYPES.values() if dtype.kind != "O")


def names_of(columns: Any) -> Iterable[str]:
    if isinstance(columns, np.ndarray) and columns.dtype.names is not None:
        return list(columns.dtype.names)
    if not hasattr(columns, "keys"):
        raise DataError(f"expected a mapping by name, not {columns!r:.80}")
    return list(columns.keys())


def as_column(values: Any, name: str) -> NDArray[Any]:
    if type(values) is np.ndarray and values.dtype in _COLUMN_TYPES and values.ndim:
        return values
    try:
        if isinstance(values, list | tuple):  # NumPy alone would round large integers
            values = copied_array(values)
        dtype = np.asarray(values).dtype.newbyteorder("=")
    except DataError as error:
        raise DataError(f"{name!r}: {error}") from None
    except (ValueError, TypeError) as error:
        raise DataError(f"{name!r} is not a regular array: {error}") from None
    if dtype not in _COLUMN_TYPES and dtype.kind not in "OSUT":
        raise DataError(f"{name!r} has type {dtype}; allowed: {', '.join(ELEMENT_TYPES)}")
    column = checked_elements(values, dtype if dtype in _COLUMN_TYPES else np.dtype(object), name)
    if column.ndim == 0:
        raise DataError(f"{name!r} needs one value per event, not a single one")
    return column


cached_spec = lru_cache(maxsize=4096)(TensorSpec)


@lru_cache(maxsize=256)
def specs_of(dtype: np.dtype[np.void], ports: tuple[tuple[str, int], ...]) -> tuple[TensorSpec, ...]:
    port_of = dict(ports)
    names = dtype.names or ()
    return tuple(
        cached_spec(name, dtype[name].base, dtype[name].shape, port_of.get(name, 0)) for name in names
    )


@lru_cache(maxsize=256)
def packed_dtype(fields: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> np.dtype[np.void]:
    for field in fields:
        try:
            cached_spec(*field)
        except SpecError as error:
            raise DataError(f"column {field[0]!r}: {error}") from None
    return np.dtype(list(fields))


@lru_cache(maxsize=256)
def is_packed(dtype: np.dtype[Any]) -> bool:
    """Whether writers can take these records as they are. Any other layout is kept as columns."""
    fields = tuple((name, dtype[name].base, dtype[name].shape) for name in dtype.names or ())
    return all(base in ELEMENT_TYPES.values() for _, base, _ in fields) and dtype == packed_dtype(fields)
