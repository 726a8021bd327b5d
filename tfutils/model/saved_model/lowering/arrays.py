"""Ops that move elements without computing new ones."""

import itertools
from functools import reduce
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.native import checks, compound, ops
from tfutils.native.graph import Constant, Node


@lowers("Identity", "ReadVariableOp", "StopGradient", "PreventGradient", "Snapshot", "PlaceholderWithDefault")
def identity(op: Op, x: Node) -> Node:
    return x


@lowers("EnsureShape")
def ensure_shape(op: Op, x: Node) -> Node:
    op.operation.outputs[0].shape.assert_is_compatible_with(x.shape)
    return x


@lowers("Shape", "ShapeN", "VariableShape", "Size", "Rank")
def shape_of(op: Op, *inputs: Node) -> list[Node]:
    answers = [
        np.array({"Size": x.size, "Rank": x.ndim}.get(op.type, x.shape), op.output_dtype()) for x in inputs
    ]
    return [Constant(answer.dtype, answer.shape, (), answer) for answer in answers]


@lowers("ZerosLike", "OnesLike")
def filled_like(op: Op, x: Node) -> Node:
    return ops.broadcast_to(ops.as_node(op.type == "OnesLike", x.dtype), x.shape)


@lowers("Fill")
def fill(op: Op, shape: Node, value: Node) -> Node:
    return ops.broadcast_to(value, known_list(shape))


@lowers("BroadcastTo")
def broadcast_to(op: Op, x: Node, shape: Node) -> Node:
    return ops.broadcast_to(x, known_list(shape))


@lowers("Reshape")
def reshape(op: Op, x: Node, shape: Node) -> Node:
    return ops.reshape(x, known_list(shape))


@lowers("Squeeze")
def squeeze(op: Op, x: Node) -> Node:
    axes = tuple(op["squeeze_dims"]) or None
    return ops.view(x, lambda array: array.squeeze(axes))


@lowers("ExpandDims")
def expand_dims(op: Op, x: Node, axis: Node) -> Node:
    return ops.expand_dims(x, known_list(axis)[0])


@lowers("Transpose")
def transpose(op: Op, x: Node, axes: Node) -> Node:
    return ops.transpose(x, known_list(axes))


@lowers("ReverseV2")
def reverse(op: Op, x: Node, axes: Node) -> Node:
    return reduce(lambda flipped, axis: ops.along(flipped, axis, slice(None, None, -1)), known_list(axes), x)


@lowers("Tile")
def tile(op: Op, x: Node, multiples: Node) -> Node:
    pairs = list(zip(known_list(multiples), x.shape, strict=True))
    spread = ops.broadcast_to(
        ops.expand_dims(x, tuple(range(0, 2 * x.ndim, 2))), list(itertools.chain(*pairs))
    )
    return ops.reshape(spread, [count * size for count, size in pairs])


@lowers("Slice")
def slice_of(op: Op, x: Node, begin: Node, size: Node) -> Node:
    spans = list(zip(known_list(begin), known_list(size), x.shape, strict=True))
    if any(start < 0 or count < -1 or start + count > whole for start, count, whole in spans):
        raise UnsupportedModelError("the slice is out of bounds")
    return ops.index(
        x, tuple(slice(start, None if count == -1 else start + count) for start, count, _ in spans)
    )


@lowers("StridedSlice")
def strided_slice(op: Op, x: Node, begin: Node, end: Node, strides: Node) -> Node:
    def part(position: int, start: int, stop: int, step: int) -> Any:
        def has(mask: str) -> bool:
            return bool(op[f"{mask}_mask"] >> position & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        return (
            start
            if has("shrink_axis")
            else slice(None if has("begin") else start, None if has("end") else stop, step)
        )

    return ops.index(
        x, tuple(map(part, itertools.count(), known_list(begin), known_list(end), known_list(strides)))
    )


@lowers("ConcatV2")
def concat(op: Op, *inputs: Node) -> Node:
    return ops.concat([piece for piece in inputs[:-1] if piece.size], known(inputs[-1]))


@lowers("Pack")
def pack(op: Op, *inputs: Node) -> Node:
    return ops.concat([ops.expand_dims(x, op["axis"]) for x in inputs], op["axis"])


@lowers("Unpack")
def unpack(op: Op, x: Node) -> list[Node]:
    if x.shape[op["axis"]] != op["num"]:
        raise UnsupportedModelError(f"there are not {op['num']} parts to unpack")
    return [ops.along(x, op["axis"], position) for position in range(op["num"])]


@lowers("Split")
def split(op: Op, axis: Node, x: Node) -> list[Node]:
    return _pieces(x, [x.shape[known(axis)] // op["num_split"]] * op["num_split"], known(axis))


@lowers("SplitV")
def split_by_sizes(op: Op, x: Node, sizes: Node, axis: Node) -> list[Node]:
    rest = x.shape[known(axis)] - sum(size for size in known_list(sizes) if size != -1)
    return _pieces(x, [rest if size == -1 else size for size in known_list(sizes)], known(axis))


@lowers("Pad", "PadV2")
def pad(op: Op, x: Node, paddings: Node, value: Node | None = None) -> Node:
    filler = value or ops.as_node(0, x.dtype)
    for axis, counts in enumerate(known(paddings)):
        before, after = (
            [ops.broadcast_to(filler, (*x.shape[:axis], count, *x.shape[axis + 1 :]))] if count else []
            for count in counts
        )
        x = ops.concat([*before, x, *after], axis)
    return x


@lowers("Gather", "GatherV2", "ResourceGather")
def gather(op: Op, table: Node, indices: Node, axis: Node | None = None) -> Node:
    batch_dims = 0 if op.type == "Gather" else op["batch_dims"]
    batch_dims += indices.ndim * (batch_dims < 0)
    along = batch_dims if axis is None else range(table.ndim)[known(axis)]
    if batch_dims and along == 0:  # TensorFlow's default axis is the first after the batch
        along = batch_dims
    return checks.gather(op.require, table, indices, along, batch_dims)


@lowers("GatherNd")
def gather_nd(op: Op, table: Node, indices: Node) -> Node:
    return checks.gather_nd(op.require, table, indices)


@lowers("OneHot")
def one_hot(op: Op, indices: Node, depth: Node, on: Node, off: Node) -> Node:
    return ops.moveaxis(compound.one_hot(indices, known(depth), on, off), -1, op["axis"])


def _pieces(x: Node, sizes: list[int], axis: int) -> list[Node]:
    if sum(sizes) != x.shape[axis]:
        raise UnsupportedModelError(f"the parts {sizes} do not make up {x.shape[axis]}")
    return [
        ops.along(x, axis, slice(end - size, end))
        for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)
    ]
