"""Ops that move elements without computing new ones."""

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.matching.nodes import MOVES, constant
from tfutils.model.tflite.lowering.registry import Op, lowers
from tfutils.model.tflite.lowering.shape_values import known, known_int, known_list
from tfutils.native import checks, compound, moves, ops
from tfutils.native.graph import Node

_MAX_MADE_SIZE = 1 << 20  # for tables that are made while compiling, from one number in the file


@lowers("a", "SHAPE")
def shape_of(op: Op, x: Node) -> Node:
    return constant(np.array(x.shape, op.output_dtype))


@lowers("II", "BROADCAST_ARGS")
def broadcast_args(op: Op, first: Node, second: Node) -> Node:
    return constant(np.array(np.broadcast_shapes(known_list(first), known_list(second)), first.dtype))


@lowers("III", "RANGE")
def numbers(op: Op, start: Node, limit: Node, step: Node) -> Node:
    span = range(known_int(start), known_int(limit), known_int(step))
    return ops.as_node(np.array(span[: _table_size(len(span))], start.dtype))


@lowers("a", "ZEROS_LIKE")
def zeros_like(op: Op, x: Node) -> Node:
    return ops.broadcast_to(ops.as_node(0, x.dtype), x.shape)


@lowers("ia", "FILL")
def fill(op: Op, shape: Node, value: Node) -> Node:
    return ops.broadcast_to(value, known_list(shape))


@lowers("aii", "SLICE")
@lowers("ai", "BROADCAST_TO", "REVERSE_V2", "TILE", "TRANSPOSE")
def move(op: Op, x: Node, *lists: Node) -> Node:
    return MOVES[op.type.title().replace("_", "")](x, *map(known_list, lists))


@lowers("ai?", "RESHAPE")
def reshape(op: Op, x: Node, shape: Node | None = None) -> Node:
    if shape is not None and shape.ndim == 1:
        return ops.reshape(x, known_list(shape))
    return ops.reshape(x, op["NewShapeAsNumpy"].tolist() if op["NewShapeLength"] else [])


@lowers("a", "SQUEEZE")
def squeeze(op: Op, x: Node) -> Node:
    axes = tuple(op["SqueezeDimsAsNumpy"].tolist()) if op["SqueezeDimsLength"] else None
    return ops.view(x, lambda array: array.squeeze(axes))


@lowers("ai", "EXPAND_DIMS")
def expand_dims(op: Op, x: Node, axis: Node) -> Node:
    return ops.expand_dims(x, known_int(axis))


@lowers("aiii", "STRIDED_SLICE")
def strided_slice(op: Op, x: Node, begin: Node, end: Node, strides: Node) -> Node:
    if op["Offset"]:
        raise UnsupportedModelError("its ends are offsets")
    spans = zip(known(begin).tolist(), known(end).tolist(), known(strides).tolist(), strict=True)
    return moves.strided_slice(x, spans, lambda mask: op[f"{mask.title().replace('_', '')}Mask"])


@lowers("A*", "CONCATENATION")
def concatenation(op: Op, *pieces: Node) -> Node:
    if op["FusedActivationFunction"]:
        raise UnsupportedModelError("it has a fused activation, which LiteRT does not apply either")
    if len({piece.ndim for piece in pieces}) > 1:
        raise ValueError("its operands differ in rank")
    return ops.concat([piece for piece in pieces if piece.size], op["Axis"])


@lowers("A*", "PACK")
def pack(op: Op, *pieces: Node) -> Node:
    if len({piece.shape for piece in pieces}) > 1:
        raise ValueError("its operands differ in shape")
    return moves.stack(pieces, op["Axis"])


@lowers("a", "UNPACK")
def unpack(op: Op, x: Node) -> list[Node]:
    return moves.unstack(x, len(op.operator.outputs), op["Axis"])


@lowers("ia", "SPLIT")
def split(op: Op, axis: Node, x: Node) -> list[Node]:
    count, along = len(op.operator.outputs), known_int(axis)
    return moves.split(x, [x.shape[along] // count] * count, along)


@lowers("aii", "SPLIT_V")
def split_by_sizes(op: Op, x: Node, sizes: Node, axis: Node) -> list[Node]:
    return moves.split(x, known_list(sizes), known_int(axis))


@lowers("AiA?", "PAD", "PADV2")
def pad(op: Op, x: Node, paddings: Node, value: Node | None = None) -> Node:
    return moves.pad(x, known(paddings).reshape(x.ndim, 2).tolist(), value)


@lowers("ai", "GATHER")
def gather(op: Op, table: Node, indices: Node) -> Node:
    axis, batch_dims = range(table.ndim)[op["Axis"]], op["BatchDims"]
    batch_dims += indices.ndim * (batch_dims < 0)
    if not 0 <= batch_dims <= axis or table.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ValueError(f"its operands do not share {batch_dims} axes")
    return checks.gather(op.require, table, indices, axis, batch_dims)


@lowers("ia", "EMBEDDING_LOOKUP")
def embedding_lookup(op: Op, indices: Node, table: Node) -> Node:
    return checks.gather(op.require, table, indices, 0, 0)


@lowers("ai", "GATHER_ND")
def gather_nd(op: Op, table: Node, indices: Node) -> Node:
    return checks.gather_nd(op.require, table, indices)


@lowers("iiAA", "ONE_HOT")
def one_hot(op: Op, indices: Node, depth: Node, on: Node, off: Node) -> Node:
    return ops.moveaxis(compound.one_hot(indices, _table_size(known_int(depth)), on, off), -1, op["Axis"])


def _table_size(size: int) -> int:
    if size > _MAX_MADE_SIZE:
        raise UnsupportedModelError(f"it makes {size} values, and the limit is {_MAX_MADE_SIZE}")
    return size
