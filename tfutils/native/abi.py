"""What compiled code and the Python around it agree on."""

import ctypes
from dataclasses import dataclass
from enum import IntEnum

WORD = 8

EVALUATE, RUN_ROWS, RUN_BLOCKS = "evaluate", "run_rows", "run_blocks"
# (constants, workspace, a tuple of the arrays read and then those written, a word for each that says where in
# an event its column starts, start, stop, first key) -> 0, or the event that failed times FAULT_LIMIT, plus
# its status
RowsFunction = ctypes.CFUNCTYPE(
    ctypes.c_int64,
    ctypes.c_void_p,
    ctypes.c_void_p,
    ctypes.py_object,
    ctypes.c_char_p,
    ctypes.c_int64,
    ctypes.c_int64,
    ctypes.c_uint64,
)
FAULT_LIMIT = 1 << 20


class Slot(IntEnum):
    """The words of the state that `evaluate` is bound to. Each output's dtype follows them."""

    STATUS = 0  # once it is not 0, nothing is evaluated
    NEXT_KEY = 1
    CONSTANTS = 2
    INPUTS = 3
    WORKSPACE = 4
    ON_FAULT = 5
    ARRAY_TYPE = 6
    NEW_ARRAY = 7
    RESULT_TYPE = 8
    ARRAYS_OFFSET = 9
    NAMES_OFFSET = 10
    NAMES = 11
    SPARE_RESULT = 12
    DTYPES = 13


@dataclass(frozen=True)
class Program:
    """A compiled graph, and what it takes to call it."""

    code: bytes
    constants: bytes | memoryview
    columns: list[str]  # the inputs that it reads, in the order that a batch passes them
    event_workspace_bytes: int
    block_workspace_bytes: int
    block_events: int
    operations: int  # roughly, for one event
