"""Builds graph nodes, with NumPy's names and broadcasting. A Python number takes its neighbour's type."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.native.graph import (
    Array,
    Concat,
    Constant,
    Elementwise,
    Lookup,
    MatMul,
    Node,
    Reduce,
    Scan,
    View,
)

Operand = Node | Array | float
BOOL = np.dtype(np.bool_)
_COMPARISONS = {"less", "less_equal", "equal", "not_equal"}
_CHAINS_IN_FLIGHT = 8  # a multiply-add takes about four cycles, and two start in each
_TYPICAL_LANES = 8


def as_node(value: Operand, dtype: Any = None) -> Node:
    if isinstance(value, Node):
        return value
    array = np.asarray(value, dtype)
    check_representable(array.dtype, array.shape)
    return Constant(array.dtype, array.shape, (), array)


def check_representable(dtype: np.dtype[Any], shape: Sequence[int]) -> None:
    if dtype.kind not in "biuf" or dtype.name == "float16":
        raise UnsupportedModelError(f"it uses the type {'string' if dtype.kind in 'OS' else dtype}")
    if 0 in shape:
        raise UnsupportedModelError("it uses an empty tensor")


def view(x: Node, select: Callable[[Array], Array]) -> Node:
    if isinstance(x, Constant):
        return as_node(select(x.value))
    shape = select(np.broadcast_to(np.empty((), BOOL), x.shape)).shape
    check_representable(x.dtype, shape)
    return View(x.dtype, shape, (x,), select)


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else view(x, lambda array: array.reshape(shape))


def broadcast_to(x: Node, shape: Sequence[int]) -> Node:
    return x if x.shape == tuple(shape) else view(x, lambda array: np.broadcast_to(array, shape))


def transpose(x: Node, axes: Sequence[int]) -> Node:
    return view(x, lambda array: array.transpose(axes))


def moveaxis(x: Node, source: int | Sequence[int], destination: int | Sequence[int]) -> Node:
    return view(x, lambda array: np.moveaxis(array, source, destination))


def expand_dims(x: Node, axis: int | tuple[int, ...]) -> Node:
    return view(x, lambda array: np.expand_dims(array, axis))


def index(x: Node, key: tuple[Any, ...]) -> Node:
    """`x[key]`, for a key of integers, slices, None and at most one Ellipsis."""
    whole = key if Ellipsis in key else (*key, ...)  # with one, NumPy gives a view even of a single element
    return view(x, lambda array: array[whole])


def along(x: Node, axis: int, key: int | slice) -> Node:
    return index(x, (*[slice(None)] * range(x.ndim)[axis], key))


def apply(op: str, *operands: Operand) -> Node:
    """An elementwise operation. The first operand of `select` is its condition; all others share a type."""
    condition = [as_node(operands[0])] if op == "select" else []
    values = operands[len(condition) :]
    dtype = next(value.dtype for value in values if isinstance(value, Node | np.ndarray))
    nodes = condition + [as_node(value, dtype) for value in values]
    shape = np.broadcast_shapes(*(node.shape for node in nodes))
    broadcast = tuple(broadcast_to(node, shape) for node in nodes)
    return Elementwise(BOOL if op in _COMPARISONS else dtype, shape, broadcast, op)


add, subtract, multiply, divide = (partial(apply, op) for op in ("add", "subtract", "multiply", "divide"))
less, less_equal, equal, not_equal = (
    partial(apply, op) for op in ("less", "less_equal", "equal", "not_equal")
)
maximum, minimum, select, multiply_add = (
    partial(apply, op) for op in ("maximum", "minimum", "select", "multiply_add")
)
both, either, negate, absolute = (partial(apply, op) for op in ("and", "or", "negate", "absolute"))


def logical_not(x: Node) -> Node:
    return apply("xor", x, True)


def is_finite(x: Node) -> Node:
    return less(absolute(x), math.inf)


def cast(x: Node, dtype: Any) -> Node:
    check_representable(np.dtype(dtype), x.shape)
    return x if x.dtype == dtype else Elementwise(np.dtype(dtype), x.shape, (x,), "cast")


def bitcast(x: Node, dtype: Any) -> Node:
    return Elementwise(np.dtype(dtype), x.shape, (x,), "bitcast")


def concat(pieces: Sequence[Node], axis: int) -> Node:
    axis = range(pieces[0].ndim)[axis]
    if len({piece.shape[:axis] + piece.shape[axis + 1 :] for piece in pieces}) > 1:
        raise ValueError(f"cannot join the shapes {[piece.shape for piece in pieces]}")
    flat = tuple(
        part
        for piece in pieces
        for part in (piece.operands if isinstance(piece, Concat) and piece.axis == axis else [piece])
    )
    first = pieces[0]
    shape = (*first.shape[:axis], sum(piece.shape[axis] for piece in pieces), *first.shape[axis + 1 :])
    return first if len(flat) == 1 else Concat(first.dtype, shape, flat, axis)


def take(table: Node, indices: Node, axis: int = 0, batch_dims: int = 0) -> Node:
    """`np.take`, where the first `batch_dims` axes of the table and the indices go together."""
    before, picked, after = table.shape[:axis], indices.shape[batch_dims:], table.shape[axis + 1 :]
    shape = (*before, *picked, *after)
    new_axes = tuple(range(axis, axis + len(picked)))
    choices = (*shape, table.shape[axis])
    spread = view(
        table, lambda array: np.broadcast_to(np.expand_dims(np.moveaxis(array, axis, -1), new_axes), choices)
    )
    aligned = reshape(
        indices, (*indices.shape[:batch_dims], *[1] * (axis - batch_dims), *picked, *[1] * len(after))
    )
    return Lookup(table.dtype, shape, (spread, broadcast_to(aligned, shape)))


def reduce(op: str, x: Node, axes: Sequence[int] | None = None, *, keepdims: bool = False) -> Node:
    reduced = sorted({range(x.ndim)[axis] for axis in (range(x.ndim) if axes is None else axes)})
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    shape = tuple(x.shape[axis] for axis in kept)
    rows = reshape(transpose(x, kept + reduced), (*shape, x.size // math.prod(shape)))
    result = reshape(rows, shape) if rows.shape[-1] == 1 else Reduce(x.dtype, shape, (rows,), op)
    return expand_dims(result, tuple(reduced)) if keepdims else result


def scan(op: str, x: Node, axis: int) -> Node:
    rows = moveaxis(x, axis, -1)
    return moveaxis(Scan(x.dtype, rows.shape, (rows,), op), -1, axis)


def matmul(left: Node, right: Node, chains: int | None = None) -> Node:
    (rows, depth), (right_depth, columns) = left.shape[-2:], right.shape[-2:]
    if depth != right_depth:
        raise ValueError(f"cannot multiply the shapes {left.shape} and {right.shape}")
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*stack, rows, columns)
    if columns == 1:  # a vector of one column would be mostly padding
        return reshape(reduce("add", multiply(left, moveaxis(right, -1, -2)), [-1]), shape)
    if right.size == depth * columns:  # one matrix serves all, so the stack is just more rows
        left, right, stack = reshape(left, (left.size // depth, depth)), reshape(right, (depth, columns)), ()
        rows = left.shape[0]
    elif isinstance(right, Constant):  # or it would be copied for every event
        right = as_node(np.ascontiguousarray(right.value))
    if chains is None:
        sums = rows * math.ceil(columns / _TYPICAL_LANES)
        chains = 1 if sums >= _CHAINS_IN_FLIGHT else 2 if sums > 2 else 4
    operands = (broadcast_to(left, (*stack, rows, depth)), broadcast_to(right, (*stack, depth, columns)))
    return reshape(MatMul(left.dtype, (*stack, rows, columns), operands, chains), shape)
