"""Emits the sweeps that evaluate a fused expression: plain stores, reductions and scans."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfutils.native.arithmetic import compute, convert
from tfutils.native.builder import Builder, Value, Vectors, filled, register_type, width_of
from tfutils.native.expressions import Expression, Load, Pick, Region, loads, parts
from tfutils.native.graph import CountAbove, Reduce, Scan
from tfutils.native.memory import Cursor, Cursors, Memory, entered, simplified
from tfutils.native.schedule import Sweep
from tfutils.native.search import count_above

_INDEX = np.dtype(np.int64)
_PARALLEL_SUMS = 4


class Loops:
    """Lanes run along the first axis that the cursors have left."""

    def __init__(self, code: Builder, memory: Memory, vectors: Vectors) -> None:
        self._code = code
        self._memory = memory
        self._vectors = vectors

    def emit(self, sweep: Sweep, row: Value | None = None) -> None:
        """The whole sweep, or one row of it."""
        (source,) = sweep.sources
        cursors = self._memory.cursors([sweep.target, *loads(source)])
        shape = list(sweep.target.array.shape[: -1 if isinstance(sweep.node, Scan) else None])
        while row is not None:
            cursors = entered(self._code, cursors, row if shape[0] > 1 else 0)
            row = None if shape.pop(0) > 1 else row
        sizes, cursors = simplified(shape, cursors)

        def chunk(inner: Cursors, start: Value, width: int) -> None:
            at = self._advanced(inner, start)
            if isinstance(sweep.node, Scan):
                self._scan(sweep.node, source, sweep.target, at, width)
            elif isinstance(sweep.node, Reduce):
                self._write(at[sweep.target], self._reduce(sweep.node, source, at, width))
            else:
                self._write(at[sweep.target], self._evaluate(source, at, width))

        width = self._width(sweep, cursors)
        nest(
            self._code,
            sizes[:-1],
            cursors,
            lambda inner: self._code.in_chunks(
                sizes[-1], width, lambda start, count: chunk(inner, start, count)
            ),
        )

    def _width(self, sweep: Sweep, cursors: Cursors) -> int:
        (source,) = sweep.sources
        if any(isinstance(getattr(part, "node", None), CountAbove) for part in parts(source)):
            return 1  # its vectors hold thresholds, not elements
        lanes = self._vectors.lanes(sweep.target.array.dtype)
        if isinstance(sweep.node, Reduce):
            return 1 if _is_read_along_last_axis(source) else lanes * _PARALLEL_SUMS // 2
        axis = -2 if isinstance(sweep.node, Scan) else -1
        is_adjacent = [cursor.strides[axis] == cursor.dtype.itemsize for cursor in cursors.values()]
        return lanes if any(is_adjacent) or len(parts(source)) > 8 else 1

    def _reduce(self, node: Reduce, source: Expression, at: Cursors, width: int) -> Value:
        code, length = self._code, node.operands[0].shape[-1]

        def combine(first: Value, second: Value) -> Value:
            return compute(code, node.op, node.dtype, first, second)

        if not _is_read_along_last_axis(source):
            across = {
                load: Cursor(at[load].pointer, at[load].strides[::-1], at[load].dtype)
                for load in loads(source)
            }
            return self._combined(
                combine, lambda index: self._evaluate(source, entered(code, across, index), width), length, 1
            )

        along = entered(code, {load: at[load] for load in loads(source)}, 0)
        wide = min(
            self._vectors.lanes(node.dtype) * (_PARALLEL_SUMS if length > 64 else 1),
            1 << length.bit_length() - 1,
        )
        whole = length - length % wide
        total = self._combined(
            combine, lambda start: self._evaluate(source, self._advanced(along, start), wide), whole, wide
        )
        if whole < length:
            tail = self._evaluate(source, self._advanced(along, whole), length - whole)
            has_tail = register_type(np.dtype(bool), wide)([lane < length - whole for lane in range(wide)])
            padded = code.shuffled(tail, [min(lane, length - whole - 1) for lane in range(wide)])
            total = code.select(has_tail, combine(total, padded), total)
        while (half := width_of(total) // 2) > 0:
            total = combine(code.shuffled(total, range(half)), code.shuffled(total, range(half, 2 * half)))
        return total

    def _combined(
        self, combine: Callable[[Value, Value], Value], item: Callable[[Value], Value], stop: int, step: int
    ) -> Value:
        def include(index: Value, totals: list[Value]) -> list[Value]:
            return [combine(totals[0], item(self._code.plus(index, step)))]

        return self._code.fold(stop - step, [item(0)], include, step)[0]

    def _scan(self, node: Scan, source: Expression, target: Load, at: Cursors, width: int) -> None:
        across = {
            load: Cursor(cursor.pointer, cursor.strides[::-1], cursor.dtype) for load, cursor in at.items()
        }

        def include(index: Value, totals: list[Value]) -> list[Value]:
            here = entered(self._code, across, self._code.plus(index, len(totals)))
            item = self._evaluate(source, here, width)
            total = compute(self._code, node.op, node.dtype, totals[0], item) if totals else item
            self._write(here[target], total)
            return [total]

        self._code.fold(node.shape[-1] - 1, include(0, []), include)

    def _evaluate(
        self, expression: Expression, at: Cursors, width: int, known: dict[Expression, Value] | None = None
    ) -> Value:
        known = {} if known is None else known
        if expression not in known:
            known[expression] = self._compute(expression, at, width, known)
        return known[expression]

    def _compute(
        self, expression: Expression, at: Cursors, width: int, known: dict[Expression, Value]
    ) -> Value:
        code = self._code
        if isinstance(expression, Load):
            array = expression.array
            if expression.buffer.region is Region.CONSTANTS and expression.buffer.base.size == 1:
                return filled(register_type(array.dtype, width), array.flat[0].item())
            return code.read(at[expression].pointer, array.dtype, width, at[expression].strides[0])
        if isinstance(expression, Pick):
            return self._pick(expression, at, width, known)
        node = expression.node
        values = [self._evaluate(operand, at, width, known) for operand in expression.operands]
        if isinstance(node, CountAbove):
            return code.vector(
                [count_above(code, self._memory, lane, node.thresholds) for lane in code.lanes(values[0])]
            )
        if node.op == "cast":
            return convert(code, values[0], node.operands[0].dtype, node.dtype)
        if node.op == "bitcast":
            return code.bitcast(values[0], register_type(node.dtype, width))
        return compute(code, node.op, node.operands[-1].dtype, *values)

    def _pick(self, pick: Pick, at: Cursors, width: int, known: dict[Expression, Value]) -> Value:
        code, table = self._code, at[pick.first]
        counter = getattr(pick.index, "node", None)
        is_count = (
            isinstance(counter, CountAbove) and len(counter.thresholds) < pick.count
        )  # so never too large

        def address(index: Value) -> Value:
            wide = convert(code, index, np.dtype(f"u{index.type.width // 8}"), _INDEX)
            return code.past(
                table.pointer, wide if is_count else code.smaller(wide, pick.count - 1), pick.stride
            )

        if width > 1 and all(at[load].strides[0] == 0 for load in loads(pick.index)):
            return code.read(address(self._evaluate(pick.index, at, 1)), table.dtype, width, table.strides[0])
        indices = enumerate(code.lanes(self._evaluate(pick.index, at, width, known)))
        return code.vector(
            [
                code.read(code.past(address(index), lane, table.strides[0]), table.dtype)
                for lane, index in indices
            ]
        )

    def _advanced(self, cursors: Cursors, steps: Value) -> Cursors:
        return {
            load: Cursor(
                self._code.past(cursor.pointer, steps, cursor.strides[0]), cursor.strides, cursor.dtype
            )
            for load, cursor in cursors.items()
        }

    def _write(self, cursor: Cursor, value: Value) -> None:
        stride = cursor.strides[0]
        self._code.write(cursor.pointer, value, None if stride == cursor.dtype.itemsize else stride)


def nest(code: Builder, sizes: Sequence[int], cursors: Cursors, body: Callable[[Cursors], Any]) -> None:
    """Loops over the leading axes."""
    if sizes:
        code.repeat(sizes[0], lambda index: nest(code, sizes[1:], entered(code, cursors, index), body))
    else:
        body(cursors)


def _is_read_along_last_axis(source: Expression) -> bool:
    return any(
        load.array.strides[-1] == load.array.itemsize
        for load in loads(source)
        if load.buffer.region is not Region.CONSTANTS
    )
