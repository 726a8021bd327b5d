"""All that compiled code knows of the inside of CPython and NumPy. Check it for each new version of either.

`evaluate` makes its own result, and a small policy takes about 0.3 us in all. It relies on:

- An object's first word being its reference count. A result and its tuple that nobody else holds are filled
  again, as CPython's `zip` does. Always making new ones takes 19% longer. A reference that the
  interpreter borrows is backed by a counted one, and ours is counted too, so a held result counts two.
- Arrays being unhashable and unknown to the garbage collector. Unlike `zip`'s, the refilled tuple then has no
  cached hash to reset, and need not be tracked again.
- NumPy's table of C functions, which Python can reach only by a private name. Having Python make each array
  takes 35% longer.
- The layouts of a tuple, an array and an instance with `__slots__`.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from tfutils.native.abi import WORD

TUPLE_ITEMS_OFFSET = tuple.__basicsize__
# NumPy's public PyArrayObject: the object's header, then data, nd, dimensions and strides.
ARRAY_DATA_OFFSET = object.__basicsize__
ARRAY_STRIDES_OFFSET = ARRAY_DATA_OFFSET + 3 * WORD

_capsule_table = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# The address of PyArray_NewFromDescr, whose place in the table is stable.
NEW_ARRAY = _capsule_table(np._core._multiarray_umath._ARRAY_API, None)[94]  # type: ignore[attr-defined]


@cache
def slot_offset(descriptor: Any) -> int:
    """Where instances keep this member of `__slots__`, found by planting a marker there."""
    owner = descriptor.__objclass__
    probe, marker = owner.__new__(owner), object()
    descriptor.__set__(probe, marker)
    words = (ctypes.c_void_p * (owner.__basicsize__ // WORD)).from_address(id(probe))
    return list(words).index(id(marker)) * WORD
