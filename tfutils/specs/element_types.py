"""LLVM's ten element types, and two more for other people's models."""

from typing import Any

import numpy as np

from tfutils.errors import SpecError

ELEMENT_TYPES: dict[str, np.dtype[Any]] = {
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    **{f"{sign}int{bits}_t": np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")},
    "bool": np.dtype(np.bool_),
    "string": np.dtype(object),  # an array of `bytes`, as TensorFlow gives it
}
_NAMES = {dtype: name for name, dtype in ELEMENT_TYPES.items()}
_SPELLINGS = {dtype.name: dtype for dtype in _NAMES if dtype.kind != "O"} | ELEMENT_TYPES
_CLASSES = {dtype.type: dtype for dtype in _NAMES} | {bool: np.dtype(bool), bytes: np.dtype(object)}


def element_type(spelling: object) -> np.dtype[Any]:
    """The dtype for LLVM's name, NumPy's name, or a NumPy type."""
    if spelling is float:
        raise SpecError(
            'Python\'s float is ambiguous as a type: write "float" for 32 bits or "double" for 64'
        )
    found = None
    if isinstance(spelling, str):
        found = _SPELLINGS.get(spelling)
    elif isinstance(spelling, np.dtype):
        found = ELEMENT_TYPES.get(_NAMES.get(spelling, ""))
    elif isinstance(spelling, type):
        found = _CLASSES.get(spelling)
    if found is None:
        raise SpecError(
            f'"type" is {spelling!r}; allowed: {", ".join(ELEMENT_TYPES)}, or NumPy\'s names such as float32'
        )
    return found


def type_name(dtype: np.dtype[Any]) -> str:
    """LLVM's name for an element type."""
    return _NAMES[dtype]
