"""What must hold for an event, and the ops that can fail. A broken check stops the evaluation."""

from collections.abc import Callable

import numpy as np

from tfutils.native import ops
from tfutils.native.graph import Node

# Fails the event, with this message, unless every element of the condition is true.
Require = Callable[[Node, str], None]


class Checks:
    """`status` is that of a `Graph`: 0, or one more than the position of the first broken check's message."""

    def __init__(self) -> None:
        self.status = ops.as_node(0, np.int32)
        self.messages: list[str] = []

    def require(self, condition: Node, message: str, unless: Node | None = None) -> None:
        self.messages.append(message)
        holds = ops.reduce("and", condition)
        holds = holds if unless is None else ops.either(holds, unless)
        keeps_status = ops.either(holds, ops.not_equal(self.status, 0))
        self.status = ops.select(keeps_status, self.status, len(self.messages))


def divide(require: Require, x: Node, y: Node) -> Node:
    """Integers round towards zero."""
    return ops.divide(x, _divisor(require, y))


def floor_divide(require: Require, x: Node, y: Node) -> Node:
    quotient = divide(require, x, y)
    if x.dtype.kind == "f":
        return ops.apply("floor", quotient)
    return ops.subtract(quotient, ops.cast(_signs_differ(ops.apply("remainder", x, y), y), x.dtype))


def floor_mod(require: Require, x: Node, y: Node) -> Node:
    remainder = ops.apply("remainder", x, _divisor(require, y))
    return ops.select(_signs_differ(remainder, y), ops.add(remainder, y), remainder)


def gather(require: Require, table: Node, indices: Node, axis: int, batch_dims: int) -> Node:
    _require_indices(require, indices, table.shape[axis])
    return ops.take(table, indices, axis, batch_dims)


def gather_nd(require: Require, table: Node, indices: Node) -> Node:
    sizes, rest = table.shape[: indices.shape[-1]], table.shape[indices.shape[-1] :]
    _require_indices(require, indices, sizes)
    strides = np.cumprod((*sizes[1:], 1)[::-1], dtype=np.int64)[::-1]
    flat = ops.reduce("add", ops.multiply(ops.cast(indices, np.int64), strides), [-1])
    return ops.take(ops.reshape(table, (-1, *rest)), flat)


def _require_indices(require: Require, indices: Node, sizes: int | tuple[int, ...]) -> None:
    # As an unsigned number, a negative index is too large.
    in_range = ops.less(ops.cast(indices, np.uint64), np.array(sizes, np.uint64))
    require(in_range, f"an index is not in [0, {sizes})")


def _divisor(require: Require, y: Node) -> Node:
    if y.dtype.kind != "f":
        require(ops.not_equal(y, 0), "integer division by zero")
    return y


def _signs_differ(remainder: Node, divisor: Node) -> Node:
    return ops.both(ops.not_equal(remainder, 0), ops.not_equal(ops.less(remainder, 0), ops.less(divisor, 0)))
