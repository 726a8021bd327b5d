"""Arithmetic, comparisons and activations."""

from collections.abc import Callable

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, lowers
from tfutils.native import checks, formulas, moves, ops
from tfutils.native.formulas import FORMULAS
from tfutils.native.graph import Node
from tfutils.native.ops import add

_FORMULAS: dict[str, Callable[..., Node]] = FORMULAS | {"Pow": formulas.power, "Select": moves.select_rows}


@lowers(*_FORMULAS)
def formula(op: Op, *inputs: Node) -> Node:
    return _FORMULAS[op.type](*inputs)


@lowers("Floor", "Ceil", "Round", "Rint")
def rounding(op: Op, x: Node) -> Node:
    return ops.apply({"Floor": "floor", "Ceil": "ceil"}.get(op.type, "rint"), x) if x.dtype.kind == "f" else x


@lowers("Cast")
def cast(op: Op, x: Node) -> Node:
    if op["Truncate"]:
        raise UnsupportedModelError("it truncates instead of rounding")
    return ops.cast(x, op.output_dtype())


@lowers("Bitcast")
def bitcast(op: Op, x: Node) -> Node:
    if op.output_dtype().itemsize != x.dtype.itemsize:
        raise UnsupportedModelError("it changes the size of an element")
    return ops.bitcast(x, op.output_dtype())


@lowers("LeakyRelu")
def leaky_relu(op: Op, x: Node) -> Node:
    return formulas.leaky_relu(x, op["alpha"])


@lowers("BiasAdd")
def bias_add(op: Op, x: Node, bias: Node) -> Node:
    return add(x, ops.reshape(bias, (-1, *[1] * (x.ndim - 2))) if op["data_format"] == b"NCHW" else bias)


@lowers("Div", "RealDiv", "FloorDiv", "FloorMod")
def division(op: Op, x: Node, y: Node) -> Node:
    function = {"FloorDiv": checks.floor_divide, "FloorMod": checks.floor_mod}.get(op.type, checks.divide)
    return function(op.require, x, y)


@lowers("Bucketize")
def bucketize(op: Op, x: Node) -> Node:
    return formulas.bucketize(x, np.array(op["boundaries"], np.float32))


@lowers("Assert")
def assertion(op: Op, condition: Node) -> list[Node]:
    op.require(condition, "an assertion failed")
    return []


@lowers("CheckNumerics")
def check_numerics(op: Op, x: Node) -> Node:
    op.require(
        ops.is_finite(x), f"{op['message'].decode(errors='replace')}: a tensor has NaN or infinite values"
    )
    return x
