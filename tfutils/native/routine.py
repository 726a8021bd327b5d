"""Emits a schedule as functions of `(constants, inputs, outputs, scratch)` that allocate nothing."""

import itertools
from collections.abc import Sequence
from typing import Any

from tfutils.native.builder import I64, POINTER, VOID, Builder, Value, Vectors
from tfutils.native.expressions import Load, Region
from tfutils.native.graph import MatMul
from tfutils.native.live_rows import Mask
from tfutils.native.loops import Loops
from tfutils.native.matmul import Product
from tfutils.native.memory import ConstantPool, Memory
from tfutils.native.schedule import RowList, Schedule, Sweep

_SWEEPS_PER_FUNCTION = 128  # LLVM's time grows faster than a function does


class Routine:
    def __init__(
        self, module: Any, name: str, schedule: Schedule, pool: ConstantPool, vectors: Vectors
    ) -> None:
        self.scratch_bytes = schedule.scratch_bytes
        self._functions = []
        for start in range(0, len(schedule.sweeps), _SWEEPS_PER_FUNCTION):
            code = Builder(module, f"{name}_{start}", VOID, [POINTER] * len(Region))
            code.function.linkage = "internal"
            code.function.attributes.add("noinline")
            for argument in code.function.args:
                argument.add_attribute("noalias")
            _emit_sweeps(
                code, Memory(code, pool), vectors, schedule.sweeps[start : start + _SWEEPS_PER_FUNCTION]
            )
            code.ret_void()
            self._functions.append(code.function)

    def call(self, code: Builder, constants: Value, inputs: Value, outputs: Value, scratch: Value) -> None:
        for function in self._functions:
            code.call(function, [constants, inputs, outputs, scratch])


def _emit_sweeps(code: Builder, memory: Memory, vectors: Vectors, sweeps: Sequence[Sweep]) -> None:
    loops = Loops(code, memory, vectors)
    for rows, group in itertools.groupby(
        sweeps, lambda sweep: None if isinstance(sweep.node, MatMul) else sweep.rows
    ):
        if rows:
            _emit_for_live_rows(code, memory, loops, rows, list(group))
            continue
        for sweep in group:
            if isinstance(sweep.node, MatMul):
                Product(code, memory, vectors, sweep, sweep.node).emit()
            elif isinstance(sweep.node, Mask):
                _list_live_rows(code, memory, sweep, sweep.node)
            else:
                loops.emit(sweep)


def _emit_for_live_rows(
    code: Builder, memory: Memory, loops: Loops, rows: RowList, sweeps: list[Sweep]
) -> None:
    listed = memory.cursor(rows.memory)

    def one_row(position: Value) -> None:
        row = code.read(code.past(listed.pointer, code.plus(position, 1), 8), listed.dtype)
        for sweep in sweeps:
            loops.emit(sweep, row)

    code.repeat(code.read(listed.pointer, listed.dtype), one_row)


def _list_live_rows(code: Builder, memory: Memory, sweep: Sweep, mask: Mask) -> None:
    (condition,) = sweep.sources
    assert isinstance(condition, Load)
    flags, listed = memory.cursor(condition), memory.cursor(sweep.target).pointer

    def consider(row: Value, counts: list[Value]) -> list[Value]:
        # Always written, and kept only if live: a branch here could not be predicted.
        code.write(code.past(listed, code.plus(counts[0], 1), 8), row)
        flag = code.read(code.past(flags.pointer, row), flags.dtype)
        return [code.add(counts[0], code.zext(flag if mask.wanted else code.not_(flag), I64))]

    code.write(listed, code.fold(mask.condition.size, [I64(0)], consider)[0])
