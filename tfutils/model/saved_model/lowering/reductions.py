"""Ops that combine the elements along an axis."""

from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.native import functions, ops
from tfutils.native.graph import Node

_COMBINERS = {"Sum": "add", "Prod": "multiply", "Max": "maximum", "Min": "minimum", "All": "and", "Any": "or"}


@lowers(*_COMBINERS)
def reduction(op: Op, x: Node, axes: Node) -> Node:
    return ops.reduce(_COMBINERS[op.type], x, known_list(axes), keepdims=op["keep_dims"])


@lowers("Mean")
def mean(op: Op, x: Node, axes: Node) -> Node:
    return _mean(x, known_list(axes), keepdims=op["keep_dims"])


@lowers("ArgMax", "ArgMin")
def arg_extreme(op: Op, x: Node, axis: Node) -> Node:
    rows = ops.moveaxis(x, known(axis), -1)
    return ops.cast(_first_extreme("maximum" if op.type == "ArgMax" else "minimum", rows), op.output_dtype())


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
    shifted = ops.subtract(logits, ops.reduce("maximum", logits, [-1], keepdims=True))
    weights = functions.exp(shifted)
    total = ops.reduce("add", weights, [-1], keepdims=True)
    return (
        ops.multiply(weights, ops.divide(1, total))
        if op.type == "Softmax"
        else ops.subtract(shifted, functions.log(total))
    )


@lowers("TopKV2")
def top_k(op: Op, x: Node, k: Node) -> list[Node]:
    count, length = known(k), x.shape[-1]
    if not op["sorted"] or not 0 < count <= min(length, 33 if length <= 256 else 12):
        # Each rank takes a pass over all the values, so beyond that TensorFlow's heap is faster.
        raise UnsupportedModelError("only the sorted top 12, or 33 of up to 256 values, are native")
    if x.dtype.kind == "f":  # TensorFlow's answer then depends on the innards of its sort
        op.require(ops.equal(x, x), "a NaN has no rank")
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    positions = ops.broadcast_to(ops.as_node(np.arange(length, dtype=np.int32)), x.shape)
    rest, ranked = x, []
    for _ in range(count):  # what is taken sinks to the bottom, and loses its position
        is_top = ops.equal(rest, ops.reduce("maximum", rest, [-1], keepdims=True))
        ranked.append(ops.reduce("minimum", ops.select(is_top, positions, length), [-1], keepdims=True))
        is_taken = ops.equal(positions, ranked[-1])
        rest, positions = ops.select(is_taken, lowest, rest), ops.select(is_taken, length, positions)
    indices = ops.concat(ranked, -1)
    return [ops.take(x, indices, x.ndim - 1, x.ndim - 1), ops.cast(indices, op.output_dtype(1))]


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(op: Op, x: Node, scale: Node, offset: Node, centre: Node, variance: Node) -> Node:
    channels = 1 if op["data_format"].startswith(b"NC") else x.ndim - 1
    others = tuple(axis for axis in range(x.ndim) if axis != channels)
    if op["is_training"]:  # as Keras 2 writes layer normalisation
        centre = _mean(x, list(others), keepdims=False)
    centred = ops.subtract(x, ops.expand_dims(centre, others))
    if op["is_training"]:
        variance = _mean(ops.multiply(centred, centred), list(others), keepdims=False)
    factor = ops.multiply(ops.divide(1, ops.apply("sqrt", ops.add(variance, op["epsilon"]))), scale)
    return ops.add(ops.multiply(centred, ops.expand_dims(factor, others)), ops.expand_dims(offset, others))


def _mean(x: Node, axes: list[int], *, keepdims: bool) -> Node:
    wide = x if x.dtype.kind == "f" else ops.cast(x, f"{x.dtype.kind}8")
    total = ops.reduce("add", wide, axes, keepdims=keepdims)
    return ops.cast(ops.divide(total, x.size // total.size), x.dtype)


def _first_extreme(extreme: str, rows: Node) -> Node:
    if rows.dtype.kind == "f":
        # TensorFlow starts from the last finite number and takes only what beats it, so never a NaN.
        limits: Any = np.finfo(rows.dtype)
        start = float(limits.min if extreme == "maximum" else limits.max)
        rows = ops.select(
            ops.less(start, rows) if extreme == "maximum" else ops.less(rows, start), rows, start
        )
    is_extreme = ops.equal(rows, ops.reduce(extreme, rows, [-1], keepdims=True))
    length = rows.shape[-1]
    return ops.reduce("minimum", ops.select(is_extreme, np.arange(length, dtype=np.int32), length), [-1])
