"""Ops that combine the elements along an axis."""

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.native import compound, ops
from tfutils.native.graph import Node

_COMBINERS = {"Sum": "add", "Prod": "multiply", "Max": "maximum", "Min": "minimum", "All": "and", "Any": "or"}


@lowers(*_COMBINERS)
def reduction(op: Op, x: Node, axes: Node) -> Node:
    return ops.reduce(_COMBINERS[op.type], x, known_list(axes), keepdims=op["keep_dims"])


@lowers("Mean")
def mean(op: Op, x: Node, axes: Node) -> Node:
    return compound.mean(x, known_list(axes), keepdims=op["keep_dims"])


@lowers("ArgMax", "ArgMin")
def arg_extreme(op: Op, x: Node, axis: Node) -> Node:
    rows = ops.moveaxis(x, known(axis), -1)
    positions = compound.first_extreme("maximum" if op.type == "ArgMax" else "minimum", rows)
    return ops.cast(positions, op.output_dtype())


@lowers("Cumsum", "Cumprod")
def cumulative(op: Op, x: Node, axis: Node) -> Node:
    combiner, neutral = ("add", 0) if op.type == "Cumsum" else ("multiply", 1)
    direction = slice(None, None, -1 if op["reverse"] else 1)
    rows = ops.along(ops.moveaxis(x, known(axis), -1), -1, direction)
    if op["exclusive"]:
        start = ops.broadcast_to(ops.as_node(neutral, x.dtype), (*rows.shape[:-1], 1))
        rows = ops.along(ops.concat([start, rows], -1), -1, slice(-1))
    return ops.moveaxis(ops.along(ops.scan(combiner, rows, -1), -1, direction), -1, known(axis))


@lowers("Softmax", "LogSoftmax")
def softmax(op: Op, logits: Node) -> Node:
    return compound.softmax(logits) if op.type == "Softmax" else compound.log_softmax(logits)


@lowers("TopKV2")
def top_k(op: Op, x: Node, k: Node) -> list[Node]:
    if not op["sorted"]:
        raise UnsupportedModelError("only the sorted top values are native")
    values, positions = compound.top_k(op.require, x, known(k))
    return [values, ops.cast(positions, op.output_dtype(1))]


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(op: Op, x: Node, scale: Node, offset: Node, centre: Node, variance: Node) -> Node:
    channels = 1 if op["data_format"].startswith(b"NC") else x.ndim - 1
    others = tuple(axis for axis in range(x.ndim) if axis != channels)
    if op["is_training"]:  # as Keras 2 writes layer normalisation
        centre = compound.mean(x, list(others), keepdims=False)
    centred = ops.subtract(x, ops.expand_dims(centre, others))
    if op["is_training"]:
        variance = compound.mean(ops.multiply(centred, centred), list(others), keepdims=False)
    factor = ops.multiply(ops.divide(1, ops.apply("sqrt", ops.add(variance, op["epsilon"]))), scale)
    return ops.add(ops.multiply(centred, ops.expand_dims(factor, others)), ops.expand_dims(offset, others))
