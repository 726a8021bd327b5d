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
from tfutils.native.schedule import RowList, Schedule, Step

_STEPS_PER_FUNCTION = 128  # LLVM's time grows faster than a function does


class Kernel:
    def __init__(
        self, module: Any, name: str, schedule: Schedule, pool: ConstantPool, vectors: Vectors
    ) -> None:
        self.scratch_bytes = schedule.scratch_bytes
        self._functions = []
        for start in range(0, len(schedule.steps), _STEPS_PER_FUNCTION):
            code = Builder(module, f"{name}_{start}", VOID, [POINTER] * len(Region))
            code.function.linkage = "internal"
            code.function.attributes.add("noinline")
            for argument in code.function.args:
                argument.add_attribute("noalias")
            _emit_steps(
                code, Memory(code, pool), vectors, schedule.steps[start : start + _STEPS_PER_FUNCTION]
            )
            code.ret_void()
            self._functions.append(code.function)

    def call(self, code: Builder, constants: Value, inputs: Value, outputs: Value, scratch: Value) -> None:
        for function in self._functions:
            code.call(function, [constants, inputs, outputs, scratch])


def _emit_steps(code: Builder, memory: Memory, vectors: Vectors, steps: Sequence[Step]) -> None:
    loops = Loops(code, memory, vectors)
    for rows, group in itertools.groupby(
        steps, lambda step: None if isinstance(step.node, MatMul) else step.rows
    ):
        if rows:
            _emit_for_live_rows(code, memory, loops, rows, list(group))
            continue
        for step in group:
            if isinstance(step.node, MatMul):
                Product(code, memory, vectors, step, step.node).emit()
            elif isinstance(step.node, Mask):
                _list_live_rows(code, memory, step, step.node)
            else:
                loops.emit(step)


def _emit_for_live_rows(
    code: Builder, memory: Memory, loops: Loops, rows: RowList, steps: list[Step]
) -> None:
    listed = memory.cursor(rows.memory)

    def one_row(position: Value) -> None:
        row = code.read(code.past(listed.pointer, code.plus(position, 1), 8), listed.dtype)
        for step in steps:
            loops.emit(step, row)

    code.repeat(code.read(listed.pointer, listed.dtype), one_row)


def _list_live_rows(code: Builder, memory: Memory, step: Step, mask: Mask) -> None:
    (condition,) = step.sources
    assert isinstance(condition, Load)
    flags, listed = memory.cursor(condition), memory.cursor(step.target).pointer

    def consider(row: Value, counts: list[Value]) -> list[Value]:
        # Always written, and kept only if live: a branch here could not be predicted.
        code.write(code.past(listed, code.plus(counts[0], 1), 8), row)
        flag = code.read(code.past(flags.pointer, row), flags.dtype)
        return [code.add(counts[0], code.zext(flag if mask.wanted else code.not_(flag), I64))]

    code.write(listed, code.fold(mask.condition.size, [I64(0)], consider)[0])
