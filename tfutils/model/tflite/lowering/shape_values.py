"""Works out sizes and axes. A model that takes any batch size computes them from its inputs' shapes."""

from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.tflite.reading import MAX_ELEMENTS
from tfutils.native.graph import Array, Concat, Constant, Elementwise, Lookup, Node, Reduce, View
from tfutils.native.traversal import postorder

_MAX_SIZE = 4096
_UFUNCS: dict[str, Any] = {
    name: getattr(np, name)
    for name in (
        *("add", "subtract", "multiply", "maximum", "minimum", "absolute"),
        *("less", "less_equal", "equal", "not_equal"),
    )
} | {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "negate": np.negative,
    "remainder": np.fmod,
    "divide": lambda x, y: (x - np.fmod(x, y)) // y,
    "select": np.where,
    "cast": np.asarray,
}


def known(node: Node) -> Array:
    values: dict[Node, Array] = {}
    with np.errstate(all="raise"):
        for each in postorder([node], lambda each: each.operands):
            values[each] = np.asarray(_value(each, [values[x] for x in each.operands])).astype(each.dtype)
    return values[node]


def known_list(node: Node) -> list[int]:
    numbers = list(map(int, known(node).ravel()))
    if any(abs(number) > MAX_ELEMENTS for number in numbers):
        raise ValueError(f"{numbers} is too large for sizes or axes")
    return numbers


def known_int(node: Node) -> int:
    (number,) = known_list(node)
    return number


def _value(node: Node, operands: list[Array]) -> Any:
    if node.size <= _MAX_SIZE and node.dtype.kind != "f":
        match node:
            case Constant():
                return node.value
            case View():
                return node.select(operands[0])
            case Concat():
                return np.concatenate(operands, node.axis)
            case Lookup():
                return np.take_along_axis(operands[0], operands[1][..., None], -1)[..., 0]
            case Reduce():
                return _UFUNCS[node.op].reduce(operands[0], -1)
            case Elementwise() if node.op in _UFUNCS:
                return _UFUNCS[node.op](*operands)
    raise UnsupportedModelError("a shape, axis or count depends on more than shapes and integer constants")
