"""exp, log and their kin as polynomials, which vectorise where calls into the C library would not.

They are right to a few units in the last place. The `nearest_` ones are for where the last bit decides, as in
`floor(log(x) / log(10))`: a float's is worked out in doubles, and a double's by the C library.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from tfutils.native import ops
from tfutils.native.graph import Node
from tfutils.native.ops import add, divide, equal, less, multiply, multiply_add, select, subtract

# ln 2 in two parts. The first has few bits, so that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.1219444005469058277e-4
_ERFC_PIVOT = 3.0


def nearest_exp(x: Node) -> Node:
    return _in_doubles(exp, x) if x.dtype == np.float32 else ops.apply("exp", x)


def nearest_log(x: Node) -> Node:
    return _in_doubles(log, x) if x.dtype == np.float32 else ops.apply("log", x)


def nearest_log1p(x: Node) -> Node:
    return _in_doubles(log1p, x) if x.dtype == np.float32 else log1p(x, nearest_log)


def nearest_power(x: Node, exponent: int) -> Node:
    """For a small positive exponent."""

    def product(base: Node) -> Node:
        return reduce(multiply, [base] * exponent)

    if exponent <= 2 or x.dtype.kind != "f":
        return product(x)
    return _in_doubles(product, x) if x.dtype == np.float32 else ops.apply("pow", x, exponent)


def exp(x: Node) -> Node:
    return _exp_parts(x)[0]


def expm1(x: Node) -> Node:
    whole, near_zero, twos = _exp_parts(x)
    return select(equal(twos, 0), near_zero, subtract(whole, 1))


def log(x: Node) -> Node:
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    # x = mantissa * 2**twos, with the mantissa between sqrt(1/2) and sqrt(2)
    bits = ops.bitcast(x, integer)
    twos = ops.apply(
        "shift_right", subtract(bits, np.array(math.sqrt(0.5), x.dtype).view(integer)), info.nmant
    )
    mantissa = ops.bitcast(subtract(bits, ops.apply("shift_left", twos, info.nmant)), x.dtype)
    ratio = divide(subtract(mantissa, 1), add(mantissa, 1))
    series = _polynomial(multiply(ratio, ratio), [2 / (2 * k + 1) for k in range(_terms(x, 5, 11))])
    ordinary = multiply_add(ops.cast(ops.cast(twos, np.int32), x.dtype), math.log(2), multiply(ratio, series))
    special = select(equal(x, 0), -math.inf, select(less(x, 0), math.nan, x))
    return select(ops.both(less(0, x), less(x, math.inf)), ordinary, special)


def log1p(x: Node, log: Callable[[Node], Node] = log) -> Node:
    rounded = add(x, 1)
    corrected = multiply(log(rounded), divide(x, subtract(rounded, 1)))
    return select(ops.either(equal(rounded, 1), equal(x, math.inf)), x, corrected)


def sigmoid(x: Node) -> Node:
    return divide(1, add(exp(ops.negate(x)), 1))


def softplus(x: Node) -> Node:
    return add(ops.maximum(x, 0), log1p(exp(ops.negate(ops.absolute(x)))))


def tanh(x: Node) -> Node:
    shrunk = expm1(multiply(ops.absolute(x), -2))
    return ops.apply("copy_sign", divide(shrunk, add(shrunk, 2)), x)


def erfc(x: Node) -> Node:
    tail = _erfc_of_magnitude(x)
    return select(less(x, 0), subtract(2, tail), tail)


def erf(x: Node) -> Node:
    taylor = [
        2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(_terms(x, 6, 12))
    ]
    near_zero = multiply(x, _polynomial(multiply(x, x), taylor))
    return select(
        less(ops.absolute(x), 0.5), near_zero, ops.apply("copy_sign", subtract(1, _erfc_of_magnitude(x)), x)
    )


def _in_doubles(function: Callable[[Node], Node], x: Node) -> Node:
    return ops.cast(function(ops.cast(x, np.float64)), x.dtype)


def _exp_parts(x: Node) -> tuple[Node, Node, Node]:
    """For x = rest + twos * ln 2: exp(x), expm1(rest) and twos."""
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    reach = (info.maxexp + info.nmant + 1) * math.log(2)  # beyond it, the answer is 0 or infinite
    x = ops.minimum(ops.maximum(x, -reach), reach)
    # Adding this leaves no bits for a fraction: it rounds, and the low bits are then the integer.
    shifter = np.array(1.5 * 2.0**info.nmant, x.dtype)
    shifted = multiply_add(x, 1 / math.log(2), shifter)
    twos = subtract(shifted, shifter)
    rest = multiply_add(twos, -_LN2_LOW, multiply_add(twos, -_LN2_HIGH, x))
    near_zero = multiply(
        rest, _polynomial(rest, [1 / math.factorial(k + 1) for k in range(_terms(x, 7, 13))])
    )

    exponent = subtract(ops.bitcast(shifted, integer), shifter.view(integer))
    half = ops.apply("shift_right", exponent, 1)
    whole = add(near_zero, 1)
    for part in (half, subtract(exponent, half)):  # in two steps, since 2**exponent itself may overflow
        whole = multiply(
            whole, ops.bitcast(ops.apply("shift_left", add(part, info.maxexp - 1), info.nmant), x.dtype)
        )
    return whole, near_zero, twos


def _erfc_of_magnitude(x: Node) -> Node:
    top, coefficients = _erfc_fit(x.dtype)
    inverse = divide(1, add(ops.minimum(ops.absolute(x), top), _ERFC_PIVOT))
    low, high = 1 / (top + _ERFC_PIVOT), 1 / _ERFC_PIVOT
    centred = multiply_add(inverse, 2 / (high - low), -(high + low) / (high - low))
    return multiply(multiply(_polynomial(centred, coefficients), inverse), exp(ops.negate(multiply(x, x))))


@cache
def _erfc_fit(dtype: np.dtype[Any]) -> tuple[float, list[float]]:
    """erfc(x) * exp(x * x) / t is smooth in t = 1 / (x + pivot), so a Chebyshev fit is close."""
    top, degree = (10.0, 10) if dtype.itemsize == 4 else (26.5, 22)

    def smooth(t: float) -> float:
        x = 1 / t - _ERFC_PIVOT
        return math.erfc(x) * math.exp(x * x) / t

    domain = (1 / (top + _ERFC_PIVOT), 1 / _ERFC_PIVOT)
    points = np.polynomial.chebyshev.chebpts1(40 * degree)  # so many that their rounding averages out
    values = np.vectorize(smooth)(np.interp(points, (-1, 1), domain))
    fitted = np.polynomial.chebyshev.chebfit(points, values, degree)
    return top, np.polynomial.chebyshev.cheb2poly(fitted).tolist()


def _terms(x: Node, for_float: int, for_double: int) -> int:
    return for_float if x.dtype.itemsize == 4 else for_double


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    result = ops.as_node(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result
