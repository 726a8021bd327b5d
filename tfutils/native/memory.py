"""Where a routine's values are: the pool of constants, and the addresses of leaves inside a loop nest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.native.builder import Builder, Value
from tfutils.native.expressions import Load, Region
from tfutils.native.graph import Array
from tfutils.native.schedule import aligned


class ConstantPool:
    """All weights and tables, each once and aligned."""

    def __init__(self) -> None:
        self._offsets: dict[bytes, int] = {}
        self._size = 0

    def offset_of(self, array: Array) -> int:
        """Elements keep the order that they have in memory."""
        content = array.ravel(order="K").tobytes()
        if content not in self._offsets:
            self._offsets[content] = aligned(self._size, len(content))
            self._size = self._offsets[content] + len(content)
        return self._offsets[content]

    def content(self) -> bytes:
        pool = bytearray(self._size)
        for content, offset in self._offsets.items():
            pool[offset : offset + len(content)] = content
        return bytes(pool)


@dataclass(frozen=True)
class Cursor:
    """The address of an array's first element, and the strides of the axes that are left."""

    pointer: Value
    strides: tuple[int, ...]
    dtype: np.dtype[Any]


Cursors = dict[Load, Cursor]


class Memory:
    """The regions as one function sees them: they are its arguments."""

    def __init__(self, code: Builder, pool: ConstantPool) -> None:
        self._code = code
        self._pool = pool

    def constant(self, array: Array) -> Value:
        return self._code.past(self._code.function.args[Region.CONSTANTS], self._pool.offset_of(array))

    def cursors(self, loads: Iterable[Load]) -> Cursors:
        return {load: self.cursor(load) for load in loads}

    def cursor(self, load: Load) -> Cursor:
        buffer = load.buffer
        is_constant = buffer.region is Region.CONSTANTS
        start = self._pool.offset_of(buffer.base) if is_constant else buffer.offset
        pointer = self._code.past(self._code.function.args[buffer.region], start + load.offset)
        return Cursor(pointer, load.array.strides, load.array.dtype)


def entered(code: Builder, cursors: Cursors, index: Value) -> Cursors:
    """The cursors at `index` of their first axis, which they then no longer have."""
    return {
        load: Cursor(code.past(cursor.pointer, index, cursor.strides[0]), cursor.strides[1:], cursor.dtype)
        for load, cursor in cursors.items()
    }


def simplified(shape: Sequence[int], cursors: Cursors) -> tuple[list[int], Cursors]:
    """Drops the leading axes of size 1 and joins those that every cursor walks as one. One is always left."""
    sizes: list[int] = []
    kept: list[int] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if kept and all(
            cursor.strides[kept[-1]] == size * cursor.strides[axis] for cursor in cursors.values()
        ):
            sizes[-1], kept[-1] = sizes[-1] * size, axis
        else:
            sizes.append(size)
            kept.append(axis)
    return sizes or [1], {
        load: Cursor(
            cursor.pointer,
            (*([cursor.strides[axis] for axis in kept] or [0]), *cursor.strides[len(shape) :]),
            cursor.dtype,
        )
        for load, cursor in cursors.items()
    }
