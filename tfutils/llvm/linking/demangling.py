"""C++ names as people write them, by the C++ runtime, which is wherever NumPy is."""

import ctypes
import ctypes.util
import os
from functools import cache
from typing import Any


def demangled(name: str) -> str:
    """A name that is not mangled stays as it is."""
    if not name.startswith("_Z"):
        return name
    demangle, free = _runtime()
    text = demangle(os.fsencode(name), None, None, None)
    if not text:
        return name
    readable = os.fsdecode(ctypes.string_at(text))
    free(ctypes.c_void_p(text))
    return readable


@cache
def _runtime() -> tuple[Any, Any]:
    demangle = ctypes.CDLL(ctypes.util.find_library("stdc++"))["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    return demangle, ctypes.CDLL(None).free
