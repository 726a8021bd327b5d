"""Loads a Program and calls it. Imports nothing that compiles."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tfutils.jit.machine import LoadedObject
from tfutils.native.abi import EVALUATE, FAULT_LIMIT, RUN_BLOCKS, RUN_ROWS, WORD, Program, RowsFunction, Slot
from tfutils.native.deciding import METH_NOARGS, Decide, MethodDef, decider, new_builtin
from tfutils.native.internals import NEW_ARRAY, slot_offset

_OPERATIONS_PER_TASK = 8_000_000  # about a quarter of a millisecond: less would not repay waking a thread
_TASKS_PER_CORE = 16

# Called with the number of the check that failed, and in a batch the event's position. It must raise.
OnFault = Callable[[int, int | None], NoReturn]


class _State(np.ndarray[Any, Any]):
    """The builtin's `self`. It holds whatever its words point at, so a stray `evaluate` stays safe."""

    referents: object


class LoadedProgram:
    """Code and weights in memory, which any number of machines can share."""

    def __init__(self, program: Program) -> None:
        self.columns = program.columns
        self.event_workspace_bytes = program.event_workspace_bytes
        self.block_workspace_bytes = program.block_workspace_bytes
        self.block_events, self.operations = program.block_events, program.operations
        self.code = LoadedObject(program.code)
        self.constants = _aligned_zeros(len(program.constants))
        self.constants[:] = np.frombuffer(program.constants, np.uint8)
        self.method = MethodDef(
            b"evaluate", self.code.address(EVALUATE), METH_NOARGS, b"The outputs for the current inputs."
        )
        self.run_rows = RowsFunction(self.code.address(RUN_ROWS))
        self.run_blocks = RowsFunction(self.code.address(RUN_BLOCKS)) if self.block_events > 1 else None


class Machine:
    """A program bound to one record of inputs.

    `evaluate()` gives an instance of the class that `result_slots` belong to, with a tuple of new arrays in
    the first slot and `names` in the second. Its constructor takes the same two.
    """

    def __init__(
        self,
        program: LoadedProgram,
        inputs: NDArray[np.void],
        outputs: Sequence[tuple[np.dtype[Any], tuple[int, ...]]],
        result_slots: tuple[Any, Any],
        names: object,
        on_fault: OnFault,
    ) -> None:
        self._program = program
        self._outputs = outputs
        # Events may lie any distance apart, but each one's elements must be packed.
        self._event_strides = [
            inputs[name].strides if inputs[name].size > 1 else None for name in program.columns
        ]
        self._words = words = np.zeros(Slot.DTYPES + len(outputs), np.uint64)

        self._on_fault = on_fault
        workspace = _aligned_zeros(program.event_workspace_bytes)
        self._addresses = program.constants.ctypes.data, workspace.ctypes.data
        words[[Slot.CONSTANTS, Slot.WORKSPACE, Slot.INPUTS]] = *self._addresses, inputs.ctypes.data
        objects = {Slot.ARRAY_TYPE: np.ndarray, Slot.NAMES: names}
        objects[Slot.ON_FAULT] = lambda: on_fault(int(words[Slot.STATUS]), None)
        objects[Slot.RESULT_TYPE] = result_type = result_slots[0].__objclass__
        objects[Slot.SPARE_RESULT] = result_type(tuple(None for _ in outputs), names)
        words[list(objects)] = [id(each) for each in objects.values()]
        words[Slot.DTYPES :] = [id(dtype) for dtype, _ in outputs]
        words[[Slot.ARRAYS_OFFSET, Slot.NAMES_OFFSET]] = [slot_offset(each) for each in result_slots]
        words[Slot.NEW_ARRAY] = NEW_ARRAY
        state = words.view(_State)
        state.referents = program, inputs, outputs, workspace, objects
        self.evaluate: Callable[[], Any] = new_builtin(ctypes.addressof(program.method), state, None)

    def decider(self, record_size: int, offsets: Sequence[int], otherwise: Decide) -> Decide:
        """It shares the inputs, the draws and the status with `evaluate`."""
        words = self._words
        addresses = [words[slot:].ctypes.data for slot in (Slot.STATUS, Slot.NEXT_KEY)]
        addresses += words[[Slot.CONSTANTS, Slot.INPUTS, Slot.WORKSPACE]].tolist()
        return decider(self._program.code, addresses, self.evaluate, record_size, offsets, otherwise)

    @property
    def next_key(self) -> int:
        """The next event's key; each event takes one more."""
        return int(self._words[Slot.NEXT_KEY])

    @next_key.setter
    def next_key(self, key: int) -> None:
        self._words[Slot.NEXT_KEY] = key % 2**64

    def stop(self) -> None:
        """From now on `evaluate` only calls `on_fault`."""
        self._words[Slot.STATUS] = 1

    def evaluate_rows(self, columns: Sequence[NDArray[Any]], count: int) -> list[NDArray[Any]]:
        """`columns` are the program's, each with `count` events of the right type and size."""
        packed = [
            column if strides is None or column.strides[1:] == strides else np.ascontiguousarray(column)
            for column, strides in zip(columns, self._event_strides, strict=True)
        ]
        return self._evaluate(packed, bytes(WORD * len(packed)), count)

    def evaluate_records(self, records: NDArray[np.void], offsets: bytes) -> list[NDArray[Any]]:
        """`offsets` has a word for each of the program's columns: where it is in a record."""
        return self._evaluate([records] * len(self._event_strides), offsets, len(records))

    def _evaluate(self, sources: list[NDArray[Any]], offsets: bytes, count: int) -> list[NDArray[Any]]:
        program, key = self._program, self.next_key
        self.next_key = key + count
        results = [np.empty((count, *shape), dtype) for dtype, shape in self._outputs]
        data = (*sources, *results), offsets + bytes(WORD * len(results))
        if program.run_blocks and count * 2 >= program.block_events:
            fault = self._in_parallel(program.run_blocks, program.block_workspace_bytes, data, count, key)
        elif count * program.operations > 2 * _OPERATIONS_PER_TASK:
            fault = self._in_parallel(program.run_rows, program.event_workspace_bytes, data, count, key)
        else:
            fault = program.run_rows(*self._addresses, *data, 0, count, key)
        if fault:
            self.stop()
            self._on_fault(fault % FAULT_LIMIT, fault // FAULT_LIMIT)
        return results

    def _in_parallel(self, run: Any, workspace_bytes: int, data: Any, count: int, key: int) -> int:
        """Threads take tasks as they get free. Returns the fault of the earliest event, or 0."""
        cores, block = _core_count(), self._program.block_events if run is self._program.run_blocks else 1
        size = max(
            _OPERATIONS_PER_TASK // max(self._program.operations, 1), count // (cores * _TASKS_PER_CORE), 1
        )
        size = -(-size // block) * block
        starts = iter(range(0, count, size))

        def work() -> int:
            workspace = _aligned_zeros(workspace_bytes)
            address = workspace.ctypes.data
            try:
                for start in starts:
                    if fault := run(self._addresses[0], address, *data, start, min(start + size, count), key):
                        return int(fault)
                return 0
            finally:
                for _ in starts:  # after a fault or an interrupt, leaves nothing for the others
                    pass

        helpers = [_thread_pool(os.getpid()).submit(work) for _ in range(min(cores, count // size) - 1)]
        faults = [work(), *(helper.result() for helper in helpers if not helper.cancel())]
        return min(filter(None, faults), default=0)


@cache
def _thread_pool(process: int) -> Any:
    """One for each process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor  # it would add 6% to a cached start

    return ThreadPoolExecutor(os.cpu_count(), "tfutils-batch")


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _aligned_zeros(size: int) -> NDArray[np.uint8]:
    spare = np.zeros(size + 64, np.uint8)
    start = -spare.ctypes.data % 64
    return spare[start : start + size]
