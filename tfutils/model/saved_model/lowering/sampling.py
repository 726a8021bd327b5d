"""Random ops. They draw from TensorFlow's distributions, not from its stream of numbers."""

import math

import numpy as np

from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.native import functions, ops
from tfutils.native.graph import Node


@lowers("RandomUniform")
def random_uniform(op: Op, shape: Node) -> Node:
    return op.draws.uniform(known_list(shape), op.output_dtype())


@lowers("RandomUniformInt")
def random_uniform_int(op: Op, shape: Node, low: Node, high: Node) -> Node:
    op.require(ops.less(low, high), "minval is not below maxval")
    span = ops.subtract(ops.cast(high, np.uint64), ops.cast(low, np.uint64))
    return ops.add(low, ops.cast(ops.apply("remainder", op.draws.bits(known_list(shape)), span), low.dtype))


@lowers("RandomStandardNormal")
def random_normal(op: Op, shape: Node) -> Node:
    size, turn = (op.draws.uniform(known_list(shape), np.float64) for _ in range(2))
    radius = ops.apply("sqrt", ops.multiply(functions.log(ops.subtract(1, size)), -2))
    return ops.cast(
        ops.multiply(radius, ops.apply("cos", ops.multiply(turn, 2 * math.pi))), op.output_dtype()
    )


@lowers("Multinomial")
def multinomial(op: Op, logits: Node, samples: Node) -> Node:
    # As in TensorFlow, only a class with a finite logit is drawn; with none, the answer is their count.
    is_finite = ops.is_finite(logits)
    top = ops.reduce("maximum", ops.select(is_finite, logits, -math.inf), [-1], keepdims=True)
    weights = ops.select(is_finite, functions.exp(ops.subtract(logits, top)), 0)
    running = ops.scan("add", ops.cast(weights, np.float64), -1)
    goals = ops.multiply(
        op.draws.uniform((logits.shape[0], known(samples)), np.float64),
        ops.along(running, -1, slice(-1, None)),
    )
    passed = ops.less_equal(ops.expand_dims(running, 1), ops.expand_dims(goals, 2))
    return ops.reduce("add", ops.cast(passed, op.output_dtype()), [-1])
