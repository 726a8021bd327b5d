"""Arithmetic, comparisons and activations."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, known, lowers
from tfutils.native import checks, compound, functions, ops
from tfutils.native.graph import Constant, Node
from tfutils.native.ops import add, divide, equal, less, multiply, not_equal, select, subtract

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_LARGEST_MULTIPLIED_POWER = 4

_FORMULAS: dict[str, Callable[..., Node]] = {
    "Abs": ops.absolute,
    "Add": add,
    "AddN": lambda *terms: reduce(add, terms),
    "AddV2": add,
    "BitwiseAnd": ops.both,
    "BitwiseOr": ops.either,
    "BitwiseXor": partial(ops.apply, "xor"),
    "ClipByValue": lambda x, low, high: ops.maximum(ops.minimum(x, high), low),
    "Cos": partial(ops.apply, "cos"),
    "DivNoNan": lambda x, y: select(equal(y, 0), 0, divide(x, y)),
    "Elu": lambda x: select(less(x, 0), functions.expm1(x), x),
    "Equal": equal,
    "Erf": functions.erf,
    "Erfc": functions.erfc,
    "Exp": functions.nearest_exp,
    "Expm1": functions.expm1,
    "Greater": lambda x, y: less(y, x),
    "GreaterEqual": lambda x, y: ops.less_equal(y, x),
    "IsFinite": ops.is_finite,
    "IsInf": lambda x: equal(ops.absolute(x), math.inf),
    "IsNan": lambda x: not_equal(x, x),
    "Less": less,
    "LessEqual": ops.less_equal,
    "Log": functions.nearest_log,
    "Log1p": functions.nearest_log1p,
    "LogicalAnd": ops.both,
    "LogicalNot": ops.logical_not,
    "LogicalOr": ops.either,
    "Maximum": ops.maximum,
    "Minimum": ops.minimum,
    "Mul": multiply,
    "MulNoNan": lambda x, y: select(equal(y, 0), 0, multiply(x, y)),
    "Neg": ops.negate,
    "NotEqual": not_equal,
    "Reciprocal": lambda x: divide(1, x),
    "Relu": lambda x: ops.maximum(x, 0),
    "Relu6": lambda x: ops.minimum(ops.maximum(x, 0), 6),
    "Rsqrt": lambda x: divide(1, ops.apply("sqrt", x)),
    "SelectV2": select,
    "Selu": lambda x: multiply(select(less(x, 0), multiply(functions.expm1(x), _SELU_ALPHA), x), _SELU_SCALE),
    "Sigmoid": functions.sigmoid,
    "Sign": lambda x: select(less(0, x), 1, select(less(x, 0), -1, select(equal(x, 0), 0, x))),
    "Sin": partial(ops.apply, "sin"),
    "Softplus": functions.softplus,
    "Softsign": lambda x: divide(x, add(ops.absolute(x), 1)),
    "Sqrt": partial(ops.apply, "sqrt"),
    "Square": lambda x: multiply(x, x),
    "SquaredDifference": lambda x, y: multiply(*[subtract(x, y)] * 2),
    "Sub": subtract,
    "Tanh": functions.tanh,
}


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
    return select(less(0, x), x, multiply(x, op["alpha"]))


@lowers("BiasAdd")
def bias_add(op: Op, x: Node, bias: Node) -> Node:
    return add(x, ops.reshape(bias, (-1, *[1] * (x.ndim - 2))) if op["data_format"] == b"NCHW" else bias)


@lowers("Select")
def select_rows(op: Op, condition: Node, x: Node, y: Node) -> Node:
    return select(ops.reshape(condition, (*condition.shape, *[1] * (x.ndim - condition.ndim))), x, y)


@lowers("Div", "RealDiv", "FloorDiv", "FloorMod")
def division(op: Op, x: Node, y: Node) -> Node:
    function = {"FloorDiv": checks.floor_divide, "FloorMod": checks.floor_mod}.get(op.type, checks.divide)
    return function(op.require, x, y)


@lowers("Pow")
def power(op: Op, x: Node, y: Node) -> Node:
    if isinstance(y, Constant) and not y.shape and known(y) in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return functions.nearest_power(x, int(known(y)))
    if x.dtype.kind != "f":
        raise UnsupportedModelError(
            f"integers are raised only to constant powers up to {_LARGEST_MULTIPLIED_POWER}"
        )
    return ops.apply("pow", x, y)


@lowers("Bucketize")
def bucketize(op: Op, x: Node) -> Node:
    boundaries = np.array(op["boundaries"], np.float32)
    if (boundaries[1:] < boundaries[:-1]).any():
        raise UnsupportedModelError("its boundaries are not sorted")
    # TensorFlow compares an integer with a boundary as C++ does: rounded to a float first.
    return compound.bucketize(x if x.dtype.kind == "f" else ops.cast(x, np.float32), boundaries)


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
