"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.tflite.lowering.registry import Op, lowers
from tfutils.model.tflite.schema import names_of, schema
from tfutils.native import checks, formulas, functions, moves, ops
from tfutils.native.formulas import FORMULAS
from tfutils.native.graph import Node
from tfutils.native.ops import add, multiply, select

_FUSED = names_of(schema.ActivationFunctionType)


def _clipped(low: int, high: int, x: Node) -> Node:
    return FORMULAS["ClipByValue"](x, low, high)


def _named(names: str = "", **others: Callable[..., Node]) -> dict[str, Callable[..., Node]]:
    """Ops that are as TensorFlow's, whose name for NOT_EQUAL is NotEqual."""
    return {name: FORMULAS[name.title().replace("_", "")] for name in names.split()} | others


_BY_OPERANDS: dict[str, dict[str, Callable[..., Node]]] = {
    "F": _named(
        "COS ELU EXP LOG RELU RELU6 RSQRT SIN SQRT TANH",
        CEIL=partial(ops.apply, "ceil"),
        FLOOR=partial(ops.apply, "floor"),
        HARD_SWISH=lambda x: ops.divide(multiply(x, _clipped(0, 6, add(x, 3))), 6),
        LOGISTIC=functions.sigmoid,
        RELU_0_TO_1=partial(_clipped, 0, 1),
        RELU_N1_TO_1=partial(_clipped, -1, 1),
        ROUND=partial(ops.apply, "rint"),
    ),
    "N": _named("ABS NEG SIGN SQUARE"),
    "FF": _named(PRELU=formulas.leaky_relu),
    "NN": _named(
        "GREATER GREATER_EQUAL LESS LESS_EQUAL MAXIMUM MINIMUM SQUARED_DIFFERENCE", POW=formulas.power
    ),
    "N*": _named("ADD_N"),
    "AA": _named("EQUAL NOT_EQUAL"),
    "b": _named("LOGICAL_NOT"),
    "bb": _named("LOGICAL_AND LOGICAL_OR"),
    "bAA": _named(SELECT=moves.select_rows, SELECT_V2=select),
}
_FORMULAS = {name: function for group in _BY_OPERANDS.values() for name, function in group.items()}


def formula(op: Op, *inputs: Node) -> Node:
    return _FORMULAS[op.type](*inputs)


for _operands, _group in _BY_OPERANDS.items():
    lowers(_operands, *_group)(formula)


def activated(op: Op, x: Node) -> Node:
    """With the activation that the converter fused into the op."""
    name = _FUSED.get(op["FusedActivationFunction"], "unknown")
    if name not in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1"):
        raise UnsupportedModelError(f"its fused activation is {name}")
    return x if name == "NONE" else _FORMULAS[name](x)


@lowers("NN", "ADD", "SUB", "MUL", "DIV")
def arithmetic(op: Op, x: Node, y: Node) -> Node:
    function = partial(checks.divide, op.require) if op.type == "DIV" else FORMULAS[op.type.title()]
    return activated(op, function(x, y))


@lowers("NN", "FLOOR_DIV", "FLOOR_MOD")
def floor_division(op: Op, x: Node, y: Node) -> Node:
    return (checks.floor_divide if op.type == "FLOOR_DIV" else checks.floor_mod)(op.require, x, y)


@lowers("a", "CAST")
def cast(op: Op, x: Node) -> Node:
    return ops.cast(x, op.output_dtype)


@lowers("F", "LEAKY_RELU")
def leaky_relu(op: Op, x: Node) -> Node:
    return formulas.leaky_relu(x, op["Alpha"])


@lowers("F", "GELU")
def gelu(op: Op, x: Node) -> Node:
    if op["Approximate"]:
        cubic = add(x, multiply(functions.nearest_power(x, 3), 0.044715))
        twice_share = add(functions.tanh(multiply(cubic, math.sqrt(2 / math.pi))), 1)
    else:
        twice_share = functions.erfc(multiply(x, -math.sqrt(0.5)))
    return multiply(multiply(x, 0.5), twice_share)


@lowers("n", "BUCKETIZE")
def bucketize(op: Op, x: Node) -> Node:
    boundaries = op["BoundariesAsNumpy"] if op["BoundariesLength"] else np.empty(0, np.float32)
    return formulas.bucketize(x, boundaries)
