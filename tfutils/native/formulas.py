"""Elementwise ops that every front end shares, under TensorFlow's names."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.native import compound, functions, ops
from tfutils.native.graph import Array, Constant, Node
from tfutils.native.ops import add, divide, equal, less, multiply, not_equal, select, subtract

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_LARGEST_MULTIPLIED_POWER = 4

FORMULAS: dict[str, Callable[..., Node]] = {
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


def leaky_relu(x: Node, slope: ops.Operand) -> Node:
    return select(less(0, x), x, multiply(x, slope))


def power(x: Node, y: Node) -> Node:
    if isinstance(y, Constant) and not y.shape and y.value.item() in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return functions.nearest_power(x, int(y.value.item()))
    if x.dtype.kind != "f":
        raise UnsupportedModelError(
            f"integers are raised only to constant powers up to {_LARGEST_MULTIPLIED_POWER}"
        )
    return ops.apply("pow", x, y)


def bucketize(x: Node, boundaries: Array) -> Node:
    if (boundaries[1:] < boundaries[:-1]).any():
        raise UnsupportedModelError("its boundaries are not sorted")
    # An integer is compared with a boundary as C++ does it: rounded to a float first.
    return compound.bucketize(x if x.dtype.kind == "f" else ops.cast(x, np.float32), boundaries)
