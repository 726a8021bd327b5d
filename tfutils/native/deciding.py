"""Calls a program's `decide`: from the bytes of a record to its first output, as a Python number.

It needs no NumPy. Whatever is out of the ordinary, such as a record of the wrong size or a failed check, it
hands to `otherwise`, which goes the long way and so raises the right error.
"""

import ctypes
import mmap
import struct
from collections.abc import Callable, Sequence
from typing import Any

from tfutils.jit.elf import address_of
from tfutils.jit.machine import LoadedObject

type Decide = Callable[[Any], Any]

DECIDE = "decide"
# The builtin's `self` is a tuple that opens with a table of words, as `bytes`, and `otherwise`. The table has
# five addresses and the record's size, and then each input's offset in the record, or ABSENT.
STATUS_AT, NEXT_KEY_AT, CONSTANTS_AT, INPUTS_AT, WORKSPACE_AT, RECORD_SIZE, OFFSETS = range(7)
ABSENT = -1

METH_NOARGS, METH_O = 4, 8
_CACHE_LINE = 64


class MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def decider(
    code: LoadedObject,
    addresses: Sequence[int],
    owner: object,
    record_size: int,
    offsets: Sequence[int],
    otherwise: Decide,
) -> Decide:
    """`owner` keeps the memory at `addresses` alive."""
    method = MethodDef(b"decide", code.address(DECIDE), METH_O, b"The decision for one packed record.")
    table = struct.pack(f"{OFFSETS + len(offsets)}q", *addresses, record_size, *offsets)
    decide: Decide = new_builtin(ctypes.addressof(method), (table, otherwise, method, code, owner), None)
    return decide


class StandaloneProgram:
    """Code with memory of its own, for a program that draws nothing. Inputs that a record lacks are zero."""

    def __init__(self, code: bytes, constants: bytes, input_bytes: int, workspace_bytes: int) -> None:
        self._code = LoadedObject(code)
        self._constants, self._sizes = constants, (8, 8, len(constants), input_bytes, workspace_bytes)

    def decider(self, record_size: int, offsets: Sequence[int], otherwise: Decide) -> Decide:
        starts = [0]
        for size in self._sizes:
            starts.append(starts[-1] + size + -size % _CACHE_LINE)
        memory = mmap.mmap(-1, starts.pop(), mmap.MAP_PRIVATE)
        memory.seek(starts[CONSTANTS_AT])
        memory.write(self._constants)
        addresses = [address_of(memory) + start for start in starts]
        return decider(self._code, addresses, memory, record_size, offsets, otherwise)
