"""Emits a matrix product as tiles of sums that stay in registers.

Weights are repacked so that each vector-wide strip of columns is contiguous, padded and aligned.
"""

import math
from dataclasses import dataclass

import numpy as np

from tfutils.native.arithmetic import compute
from tfutils.native.builder import I64, Builder, Value, Vectors, filled, register_type
from tfutils.native.expressions import Load
from tfutils.native.graph import Array, MatMul
from tfutils.native.loops import nest
from tfutils.native.memory import Cursor, Cursors, Memory
from tfutils.native.schedule import ALIGNMENT, Sweep

_SUMS_IN_FLIGHT = 8
_UNROLLED_PRODUCTS = 32


@dataclass(frozen=True)
class _Strips:
    """The right-hand matrix: vector `strip` of row `k` is at `k * row_stride + strip * strip_stride`."""

    pointer: Value
    row_stride: int
    strip_stride: int
    is_padded: bool


class Product:
    def __init__(self, code: Builder, memory: Memory, vectors: Vectors, sweep: Sweep, node: MatMul) -> None:
        self._code, self._memory, self._sweep, self._node = code, memory, sweep, node
        self._lanes = vectors.lanes(node.dtype)
        self._rows, self._columns = node.shape[-2:]
        self._depth = node.operands[0].shape[-1]
        strips = math.ceil(self._columns / self._lanes)
        # Few of a masked product's rows are live as a rule, so tall tiles would be mostly repeats.
        expected_rows = min(self._rows, 8) if sweep.rows else self._rows
        self._tile_rows, self._tile_strips = _best_tile(expected_rows, strips, node.chains, vectors.count)

    def emit(self) -> None:
        left, right = self._sweep.sources
        assert isinstance(left, Load) and isinstance(right, Load)
        is_weights = right.is_weight_matrix
        cursors = self._memory.cursors([self._sweep.target, left, *([] if is_weights else [right])])

        def one_matrix(at: Cursors) -> None:
            if is_weights:
                strips = self._packed(right.array)
            else:
                strips = _Strips(
                    at[right].pointer, at[right].strides[0], self._lanes * self._node.dtype.itemsize, False
                )
            self._matrix(at[self._sweep.target], at[left], strips)

        nest(self._code, self._node.shape[:-2], cursors, one_matrix)

    def _packed(self, weights: Array) -> _Strips:
        strips, row_bytes = math.ceil(self._columns / self._lanes), self._lanes * weights.itemsize
        # An odd number of cache lines a strip keeps the strips of a tile from evicting each other.
        lines = math.ceil(self._depth * row_bytes / ALIGNMENT) | 1
        packed = np.zeros((strips, lines * ALIGNMENT // row_bytes, self._lanes), weights.dtype)
        padded = np.pad(weights, [(0, 0), (0, strips * self._lanes - self._columns)])
        packed[:, : self._depth] = padded.reshape(self._depth, strips, self._lanes).swapaxes(0, 1)
        return _Strips(self._memory.constant(packed), row_bytes, packed.strides[0], True)

    def _matrix(self, target: Cursor, left: Cursor, right: _Strips) -> None:
        code, live = self._code, self._sweep.rows
        row_list = self._memory.cursor(live.memory) if live else None
        count = code.read(row_list.pointer, row_list.dtype) if row_list else self._rows

        def row(position: Value) -> Value:
            if row_list or self._rows % self._tile_rows:  # the last tile repeats its last row
                position = code.smaller(position, code.plus(count, -1))
            return (
                code.read(code.past(row_list.pointer, code.plus(position, 1), 8), row_list.dtype)
                if row_list
                else position
            )

        def panel(column: Value, columns: int) -> None:
            strip = column // self._lanes if isinstance(column, int) else code.udiv(column, I64(self._lanes))
            weights = code.past(right.pointer, strip, right.strip_stride)
            results = code.past(target.pointer, column, target.strides[1])
            widths = [min(self._lanes, columns - start) for start in range(0, columns, self._lanes)]

            def tile(first: Value) -> None:
                rows = [row(code.plus(first, offset)) for offset in range(self._tile_rows)]
                starts = [code.past(left.pointer, each, left.strides[0]) for each in rows]
                sums = iter(self._sums(starts, left.strides[1], weights, right, widths))
                for each in rows:
                    for index, width in enumerate(widths):
                        place = code.past(
                            code.past(results, each, target.strides[0]),
                            index * self._lanes,
                            target.strides[1],
                        )
                        code.write(place, code.shuffled(next(sums), range(width)))

            code.repeat(count, tile, self._tile_rows)

        code.in_chunks(self._columns, self._tile_strips * self._lanes, panel)

    def _sums(
        self, rows: list[Value], stride: int, weights: Value, right: _Strips, widths: list[int]
    ) -> list[Value]:
        """One vector for each row and strip."""
        code, dtype, chains = self._code, self._node.dtype, self._node.chains
        widths = [self._lanes] * len(widths) if right.is_padded else widths
        size = len(rows) * len(widths)

        def accumulate(start: Value, sums: list[Value], count: int) -> list[Value]:
            sums = list(sums)
            lefts = [code.past(row, start, stride) for row in rows]
            rights = code.past(weights, start, right.row_stride)
            for k in range(count):
                vectors = [
                    code.read(
                        code.past(rights, k * right.row_stride + strip * right.strip_stride), dtype, width
                    )
                    for strip, width in enumerate(widths)
                ]
                slot = k % chains * size
                for pointer in lefts:
                    scalar = code.read(code.past(pointer, k, stride), dtype)
                    for vector, width in zip(vectors, widths, strict=True):
                        sums[slot] = compute(
                            code, "multiply_add", dtype, code.splat(scalar, width), vector, sums[slot]
                        )
                        slot += 1
            return sums

        unroll = chains * max(1, min(4, _UNROLLED_PRODUCTS // (size * chains)))
        whole = self._depth - self._depth % unroll
        zeros = [filled(register_type(dtype, width), 0) for width in widths] * len(rows) * chains
        sums = code.fold(whole, zeros, lambda start, partial: accumulate(start, partial, unroll), unroll)
        sums = accumulate(whole, sums, self._depth - whole)
        while len(sums) > size:
            half = len(sums) // 2
            sums = [compute(code, "add", dtype, *pair) for pair in zip(sums[:half], sums[half:], strict=True)]
        return sums


def _best_tile(rows: int, strips: int, chains: int, registers: int) -> tuple[int, int]:
    """The rows and strips of the tile that takes the fewest cycles, by a count of products and loads."""

    def cycles(height: int, width: int) -> float:
        def one(columns: int) -> float:
            products, loads = height * columns, height + columns
            return max(products, loads, _SUMS_IN_FLIGHT / chains) + 0.2 * loads if columns else 0

        return math.ceil(rows / height) * (strips // width * one(width) + one(strips % width))

    fitting = [
        (height, width)
        for height in range(1, min(rows, 8) + 1)
        for width in range(1, min(strips, registers) + 1)
        # Besides the sums: a row of weights, unless each is used only once, and one value from the left.
        if height * width * chains + (width if height > 1 else 1) + 1 <= registers
    ]
    return min(fitting, key=lambda tile: cycles(*tile))
