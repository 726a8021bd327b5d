"""The primitives that every model is lowered to. Shapes are static and describe one event.

Nodes are plain data; `tfutils.native.ops` builds them with NumPy's conventions.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.native.traversal import postorder

Array = NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    operands: tuple[Node, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Input(Node):
    """A field of the input record."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class EventKey(Node):
    """A uint64 that differs for every event and seed. Random draws are hashes of it."""


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    value: Array


@dataclass(frozen=True, eq=False, repr=False)
class View(Node):
    """The operand's elements, rearranged as `select` rearranges a NumPy array without copying it."""

    select: Callable[[Array], Array]


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Node):
    """An operation of `tfutils.native.arithmetic`, on operands of this node's shape."""

    op: str


@dataclass(frozen=True, eq=False, repr=False)
class CountAbove(Node):
    """For each element, how many of the distinct, descending `thresholds` exceed it. None exceeds a NaN."""

    thresholds: Array


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Node):
    """`table[..., index[...]]`: the table has one more axis. An index is clamped, so no read can stray."""


@dataclass(frozen=True, eq=False, repr=False)
class Concat(Node):
    axis: int


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    """Combines the operand's last axis with a two-operand `op`."""

    op: str


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Node):
    """Like Reduce, in order, keeping every partial result."""

    op: str


@dataclass(frozen=True, eq=False, repr=False)
class MatMul(Node):
    """`[..., M, K] @ [..., K, N]`. Each sum is made of `chains` interleaved ones, which hides latency.

    That fixes the rounding, so it is kept here: the answer is then the same alone and in a batch.
    """

    chains: int


@dataclass(frozen=True)
class Graph:
    """`status` is an int32: 0, or the number of the first check that failed."""

    input_record: np.dtype[np.void]
    outputs: Sequence[Node]
    status: Node

    def nodes(self) -> list[Node]:
        return postorder([*self.outputs, self.status], lambda node: node.operands)
