"""Ops that move elements without computing new ones."""

import numpy as np

from tfutils.model.matching.nodes import MOVES, constant
from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.native import checks, compound, moves, ops
from tfutils.native.graph import Node


@lowers("Identity", "ReadVariableOp", "StopGradient", "PreventGradient", "Snapshot", "PlaceholderWithDefault")
def identity(op: Op, x: Node) -> Node:
    return x


@lowers("EnsureShape")
def ensure_shape(op: Op, x: Node) -> Node:
    op.operation.outputs[0].shape.assert_is_compatible_with(x.shape)
    return x


@lowers("Shape", "ShapeN", "VariableShape", "Size", "Rank")
def shape_of(op: Op, *inputs: Node) -> list[Node]:
    answers = ({"Size": x.size, "Rank": x.ndim}.get(op.type, x.shape) for x in inputs)
    return [constant(np.array(answer, op.output_dtype())) for answer in answers]


@lowers("ZerosLike", "OnesLike")
def filled_like(op: Op, x: Node) -> Node:
    return ops.broadcast_to(ops.as_node(op.type == "OnesLike", x.dtype), x.shape)


@lowers("Fill")
def fill(op: Op, shape: Node, value: Node) -> Node:
    return ops.broadcast_to(value, known_list(shape))


@lowers(*MOVES)
def move(op: Op, x: Node, *lists: Node) -> Node:
    return MOVES[op.type](x, *map(known_list, lists))


@lowers("Squeeze")
def squeeze(op: Op, x: Node) -> Node:
    axes = tuple(op["squeeze_dims"]) or None
    return ops.view(x, lambda array: array.squeeze(axes))


@lowers("ExpandDims")
def expand_dims(op: Op, x: Node, axis: Node) -> Node:
    return ops.expand_dims(x, known_list(axis)[0])


@lowers("StridedSlice")
def strided_slice(op: Op, x: Node, begin: Node, end: Node, strides: Node) -> Node:
    spans = zip(known_list(begin), known_list(end), known_list(strides), strict=True)
    return moves.strided_slice(x, spans, lambda mask: op[f"{mask}_mask"])


@lowers("ConcatV2")
def concat(op: Op, *inputs: Node) -> Node:
    return ops.concat([piece for piece in inputs[:-1] if piece.size], known(inputs[-1]))


@lowers("Pack")
def pack(op: Op, *inputs: Node) -> Node:
    return moves.stack(inputs, op["axis"])


@lowers("Unpack")
def unpack(op: Op, x: Node) -> list[Node]:
    return moves.unstack(x, op["num"], op["axis"])


@lowers("Split")
def split(op: Op, axis: Node, x: Node) -> list[Node]:
    return moves.split(x, [x.shape[known(axis)] // op["num_split"]] * op["num_split"], known(axis))


@lowers("SplitV")
def split_by_sizes(op: Op, x: Node, sizes: Node, axis: Node) -> list[Node]:
    return moves.split(x, known_list(sizes), known(axis))


@lowers("Pad", "PadV2")
def pad(op: Op, x: Node, paddings: Node, value: Node | None = None) -> Node:
    return moves.pad(x, known(paddings), value)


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
