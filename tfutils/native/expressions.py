"""Fused elementwise work: trees whose leaves read memory.

A leaf's layout is a NumPy view of a stand-in array, so NumPy does all the arithmetic of strides.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from tfutils.native.graph import Array, CountAbove, Elementwise
from tfutils.native.traversal import postorder


class Region(IntEnum):
    """The four pointers that a routine is called with."""

    CONSTANTS = 0
    INPUTS = 1
    OUTPUTS = 2
    SCRATCH = 3


@dataclass(frozen=True, eq=False)
class Buffer:
    """`offset` bytes into a region. A constant's `base` holds its values; it is placed when read."""

    region: Region
    offset: int
    base: Array


@dataclass(frozen=True, eq=False)
class Load:
    buffer: Buffer
    array: Array

    @property
    def offset(self) -> int:
        """Of the first element, from the start of the buffer."""
        return self.array.ctypes.data - self.buffer.base.ctypes.data

    @property
    def is_weight_matrix(self) -> bool:
        """Whether a product can repack it while compiling, whatever its strides."""
        return self.buffer.region is Region.CONSTANTS and self.array.ndim == 2

    def viewed(self, select: Callable[[Array], Array]) -> Load:
        array = select(self.array)
        if not np.may_share_memory(array, self.buffer.base):
            raise NeedsCopyError
        return Load(self.buffer, array)


@dataclass(frozen=True, eq=False)
class Apply:
    node: Elementwise | CountAbove
    operands: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Pick:
    """Reads `index` steps of `stride` bytes past `first`, where there are `count` choices."""

    first: Load
    index: Expression
    stride: int
    count: int


Expression = Load | Apply | Pick


class NeedsCopyError(Exception):
    """A reshape cannot be had by strides alone."""


def parts(expression: Expression) -> list[Expression]:
    """Every part once, operands first."""
    return postorder([expression], _operands)


def loads(expression: Expression) -> list[Load]:
    return [part for part in parts(expression) if isinstance(part, Load)]


def viewed(expression: Expression, select: Callable[[Array], Array]) -> Expression:
    """The expression with its elements rearranged, which is the same as rearranging its leaves."""
    moved: dict[Expression, Expression] = {}
    for part in parts(expression):
        if isinstance(part, Load):
            moved[part] = part.viewed(select)
        elif isinstance(part, Pick):
            moved[part] = Pick(part.first.viewed(select), moved[part.index], part.stride, part.count)
        else:
            moved[part] = Apply(part.node, tuple(moved[operand] for operand in part.operands))
    return moved[expression]


def _operands(expression: Expression) -> tuple[Expression, ...]:
    if isinstance(expression, Pick):
        return expression.first, expression.index
    return expression.operands if isinstance(expression, Apply) else ()
