"""Finds the element type for values that come without a spec, where NumPy's own choice would change some.

NumPy rounds large integers that stand beside floats, and turns numbers that stand beside text into text.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError

_LARGEST_EXACT_DOUBLE = 2.0**53

EMPTY_LIST = np.empty(0)
"""What `[]` becomes. It says nothing of its column's type."""


def copied_array(value: Any) -> NDArray[Any]:
    """A new array of numbers, or of `str` or `bytes` objects."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value.copy()
    if type(value) in (list, tuple):
        if not value:
            return EMPTY_LIST
        if type(value[0]) is float and set(map(type, value)) == {float}:
            return np.array(value)
        if isinstance(value[0], str | bytes):  # NumPy would first widen every text to the longest
            return _checked_objects(np.fromiter(value, object, len(value)))
    refuse_masked(value)
    try:
        array = np.array(value)
    except TypeError, ValueError:
        raise DataError(f"{value!r:.80} is not a regular array") from None
    kind = array.dtype.kind
    if kind in "biu" or (kind == "f" and not _may_be_rounded(array)):
        return array
    if kind not in "fOSU":
        raise DataError(f"elements must be real numbers or text, not {array.dtype}")
    return _checked_objects(np.array(value, object))


def refuse_masked(value: object) -> None:
    """NumPy's conversions drop a mask, and lay bare the numbers under it."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], np.ndarray):
        for item in value:
            refuse_masked(item)
    elif isinstance(value, np.ndarray) and hasattr(value, "mask") and value.mask.any():
        raise DataError("it has masked elements; fill them first")


def common_type(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    """The type that holds all their elements."""
    types = {array.dtype for array in arrays}
    if len(types) > 1:  # NumPy makes doubles of no elements, as in np.array([]) or [[]]
        types = {array.dtype for array in arrays if array.size or array.dtype != EMPTY_LIST.dtype}
    common = np.result_type(*types)
    if len(types) == 1:
        return common
    if common.kind == "O" or (common.kind == "f" and any(map(_may_be_rounded, arrays))):
        return _checked_objects(np.concatenate([array.astype(object).ravel() for array in arrays])).dtype
    return common


def _may_be_rounded(array: NDArray[Any]) -> bool:
    return array.itemsize == 8 and bool((np.abs(array) >= _LARGEST_EXACT_DOUBLE).any())


def _checked_objects(objects: NDArray[Any]) -> NDArray[Any]:
    is_text = all(isinstance(element, str | bytes) for element in objects.flat)
    return objects if is_text else _exact_numbers(objects)


def _exact_numbers(objects: NDArray[Any]) -> NDArray[Any]:
    numbers = [element.item() if isinstance(element, np.generic) else element for element in objects.flat]
    for element in numbers:
        if not isinstance(element, int | float):
            raise DataError(f"elements must be all numbers or all text, and one is {element!r:.80}")
    integers = [number for number in numbers if isinstance(number, int)]
    if len(integers) == len(numbers):
        dtype: type = np.int64 if max(integers) < 1 << 63 else np.uint64
        misfits = [number for number in integers if not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max]
    else:
        dtype = np.float64
        misfits = [number for number in integers if abs(number) >> 1023 or float(number) != number]
    if misfits:
        raise DataError(f"no one type holds {misfits[0]} and the other elements exactly")
    return np.array(numbers, dtype).reshape(objects.shape)
