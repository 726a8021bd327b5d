"""Random ops. They draw from TensorFlow's distributions, not from its stream of numbers."""

import numpy as np

from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.native import ops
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
    return op.draws.normal(known_list(shape), op.output_dtype())


@lowers("Multinomial")
def multinomial(op: Op, logits: Node, samples: Node) -> Node:
    return op.draws.classes(logits, known(samples), op.output_dtype())
