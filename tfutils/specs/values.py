"""Converts users' values to a spec's type and shape, refusing whatever would change a number silently.

Rounding to the nearest float is the one change allowed. A result may share memory with its argument.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.specs.element_types import type_name
from tfutils.specs.tensor_spec import TensorSpec, same_but_for_ones

_LARGEST_EXACT_DOUBLE = 2.0**53


def checked_value(value: object, spec: TensorSpec, name: str | None = None) -> NDArray[Any]:
    """One tensor, given in its shape or flat. `name` replaces the spec's own in messages."""
    array = checked_elements(value, spec.dtype, name or spec.name)
    if array.shape == spec.shape:
        return array
    if not fits_shape(array.shape, spec.shape):
        raise _wrong_shape(array.shape, spec, repr(name or spec.name))
    return array.reshape(spec.shape)


def checked_column(values: object, spec: TensorSpec, name: str | None = None) -> NDArray[Any]:
    """One tensor per event, as `[events, *spec.shape]`."""
    array = checked_elements(values, spec.dtype, name or spec.name)
    if not (shape := array.shape):
        raise DataError(f"{name or spec.name!r} needs one value per event, not a single number")
    if shape[1:] == spec.shape:
        return array
    if shape[0] and not fits_shape(shape[1:], spec.shape):
        raise _wrong_shape(shape[1:], spec, f"each event of {name or spec.name!r}")
    return array.reshape(len(array), *spec.shape)


def checked_elements(value: object, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    """`value` as an array of `dtype`, in whatever shape it has."""
    if type(value) is np.ndarray and value.dtype == dtype and dtype.kind != "O":
        return value
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and value.mask.any():
        raise DataError(f"{name!r} has masked elements; fill them first")
    try:
        array = np.asarray(value, object if dtype.kind == "O" else None)
    except (ValueError, TypeError) as error:
        raise DataError(f"{name!r} is not a regular array: {error}") from None
    if dtype.kind == "O":
        return _as_bytes(array, name)
    if array.dtype.kind == "f" and dtype.kind != "f" and isinstance(value, list | tuple):
        # NumPy makes doubles of a list that mixes large integers with floats or with negative numbers.
        array = np.asarray(value, object) if (np.abs(array) >= _LARGEST_EXACT_DOUBLE).any() else array
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biufO":
        raise DataError(f"{name!r} needs numbers of type {type_name(dtype)}, not {value!r:.80}")
    if array.dtype.kind == "O":
        for element in array.flat:
            if not isinstance(element, int | float | np.integer | np.floating | np.bool_):
                raise DataError(f"{name!r} needs numbers of type {type_name(dtype)}, not {element!r:.80}")
    return _as_floats(array, dtype, name) if dtype.kind == "f" else _as_integers(array, dtype, name)


@lru_cache(4096)
def fits_shape(given: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    return same_but_for_ones(given, wanted) or same_but_for_ones(given, (math.prod(wanted),))


def _wrong_shape(shape: tuple[int, ...], spec: TensorSpec, subject: str) -> DataError:
    return DataError(
        f"{subject} needs {spec.element_count} element(s), in shape {list(spec.shape)} or flat; "
        f"got {math.prod(shape)}, in shape {list(shape)}"
    )


def _as_floats(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return array.astype(dtype)
    except FloatingPointError, OverflowError:
        limit = float(np.finfo(dtype).max)
        culprit = next(item for item in array.ravel().tolist() if limit < abs(item) < math.inf)
        raise DataError(f"{name!r}: {culprit} is out of range for {type_name(dtype)}") from None


def _as_integers(array: NDArray[Any], dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    if array.size and not np.can_cast(array.dtype, dtype):
        if array.dtype.kind in "fO":
            with np.errstate(invalid="ignore"):
                fractional = np.asarray(array % 1 != 0)
            if fractional.any():
                raise DataError(f"{name!r}: {array[fractional][0]} is not an integer ({type_name(dtype)})")
        low, high = _integer_range(dtype)
        # Python's integers compare exactly, where a float would round at the ends of the range.
        for extreme in (int(array.min()), int(array.max())):
            if not low <= extreme <= high:
                raise DataError(
                    f"{name!r}: {extreme} is out of range for {type_name(dtype)} ({low} to {high})"
                )
    return array.astype(dtype)


@cache
def _integer_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _as_bytes(array: NDArray[Any], name: str) -> NDArray[Any]:
    encoded = np.empty(array.shape, object)
    for index, element in enumerate(array.flat):
        if not isinstance(element, str | bytes):
            raise DataError(f"{name!r} needs strings, not {element!r:.80}")
        encoded.flat[index] = (
            element.encode(errors="surrogateescape") if isinstance(element, str) else element
        )
    return encoded
