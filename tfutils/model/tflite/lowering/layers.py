"""Matrix products, ops along an axis, and random draws."""

import math

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.tflite.lowering.elementwise import activated
from tfutils.model.tflite.lowering.registry import Op, lowers
from tfutils.model.tflite.lowering.shape_values import known_int, known_list
from tfutils.native import compound, ops
from tfutils.native.graph import Node

_COMBINERS = {
    "SUM": "add",
    "REDUCE_PROD": "multiply",
    "REDUCE_MAX": "maximum",
    "REDUCE_MIN": "minimum",
    "REDUCE_ALL": "and",
    "REDUCE_ANY": "or",
}
_SMALLEST_NORM = 1e-6


@lowers("FFF?", "FULLY_CONNECTED")
def fully_connected(op: Op, x: Node, weights: Node, bias: Node | None = None) -> Node:
    if op["WeightsFormat"]:
        raise UnsupportedModelError("its weights are shuffled")
    units, depth = weights.shape
    rows = x if op["KeepNumDims"] and x.ndim > 1 else ops.reshape(x, (-1, depth))
    product = ops.matmul(rows, ops.transpose(weights, (1, 0)))
    if bias is not None:
        product = ops.add(product, ops.reshape(bias, (units,)))
    return activated(op, ops.reshape(product, (*x.shape[:-1], units)) if op["KeepNumDims"] else product)


@lowers("FF", "BATCH_MATMUL")
def batch_matmul(op: Op, left: Node, right: Node) -> Node:
    return ops.matmul(
        ops.moveaxis(left, -1, -2) if op["AdjX"] else left,
        ops.moveaxis(right, -1, -2) if op["AdjY"] else right,
    )


@lowers("bi", "REDUCE_ALL", "REDUCE_ANY")
@lowers("ni", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN")
def reduction(op: Op, x: Node, axes: Node) -> Node:
    return ops.reduce(_COMBINERS[op.type], x, known_list(axes), keepdims=op["KeepDims"])


@lowers("ni", "MEAN")
def mean(op: Op, x: Node, axes: Node) -> Node:
    return compound.mean(x, known_list(axes), keepdims=op["KeepDims"])


@lowers("ai", "ARG_MAX", "ARG_MIN")
def arg_extreme(op: Op, x: Node, axis: Node) -> Node:
    rows, extreme = ops.moveaxis(x, known_int(axis), -1), "maximum" if op.type == "ARG_MAX" else "minimum"
    if x.dtype.kind != "f":
        return ops.cast(compound.first_extreme(extreme, rows), op.output_dtype)
    # In LiteRT every number beats a NaN, even an infinite one, and a row of NaNs gives 0.
    numbers = ops.select(ops.equal(rows, rows), rows, -math.inf if op.type == "ARG_MAX" else math.inf)
    position = compound.first_true(ops.equal(rows, ops.reduce(extreme, numbers, [-1], keepdims=True)))
    return ops.cast(ops.select(ops.equal(position, rows.shape[-1]), 0, position), op.output_dtype)


@lowers("F", "SOFTMAX")
def softmax(op: Op, logits: Node) -> Node:
    return compound.softmax(logits if op["Beta"] == 1 else ops.multiply(logits, op["Beta"]))


@lowers("F", "LOG_SOFTMAX")
def log_softmax(op: Op, logits: Node) -> Node:
    return compound.log_softmax(logits)


@lowers("F", "L2_NORMALIZATION")
def l2_normalization(op: Op, x: Node) -> Node:
    norm = ops.apply("sqrt", ops.reduce("add", ops.multiply(x, x), [-1], keepdims=True))
    return activated(op, ops.divide(x, ops.maximum(norm, _SMALLEST_NORM)))


@lowers("i", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random(op: Op, shape: Node) -> Node:
    draw = op.draws.uniform if op.type == "RANDOM_UNIFORM" else op.draws.normal
    return draw(known_list(shape), np.dtype(np.float32))


@lowers("Fi", "MULTINOMIAL")
def multinomial(op: Op, logits: Node, samples: Node) -> Node:
    if logits.ndim != 2 or op.output_dtype.kind != "i":
        raise ValueError("it takes a matrix, and gives integers")
    return op.draws.classes(logits, known_int(samples), op.output_dtype)
