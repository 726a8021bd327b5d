"""Matrix products."""

import math
import string

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, lowers
from tfutils.native import ops
from tfutils.native.graph import Node


@lowers("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def matmul(op: Op, *matrices: Node) -> Node:
    flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
    left, right = (
        ops.cast(ops.moveaxis(matrix, -1, -2) if op[flag] else matrix, op.output_dtype())
        for matrix, flag in zip(matrices, flags, strict=True)
    )
    return ops.matmul(left, right)


@lowers("Einsum")
def einsum(op: Op, *inputs: Node) -> Node:
    *terms, result = _without_ellipses(op["equation"].decode(), inputs)
    if any(len(set(term)) < len(term) for term in (*terms, result)):
        raise UnsupportedModelError("it takes or makes a diagonal")
    if len(inputs) == 1:
        return _arranged(inputs[0], terms[0], list(result))

    (left, right), (left_term, right_term) = inputs, terms
    shared = [label for label in left_term if label in right_term]
    stack = [label for label in shared if label in result]
    summed = "".join(label for label in shared if label not in result)
    rows, columns = (
        "".join(label for label in term if label in result and label not in shared) for term in terms
    )
    product = ops.matmul(
        _arranged(left, left_term, [*stack, rows, summed]),
        _arranged(right, right_term, [*stack, summed, columns]),
    )
    sizes = dict(zip(left_term + right_term, left.shape + right.shape, strict=True))
    unflattened = ops.reshape(product, (*product.shape[:-2], *(sizes[label] for label in rows + columns)))
    return _arranged(unflattened, "".join(stack) + rows + columns, list(result))


def _without_ellipses(equation: str, inputs: tuple[Node, ...]) -> list[str]:
    """Each input's labels and then the result's, with unused letters for what `...` stands for."""
    terms, _, result = equation.partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms.split(","), inputs, strict=True)]
    return [
        term.replace("...", spare[len(spare) - count :])
        for term, count in zip([*terms.split(","), result], [*hidden, max(hidden)], strict=True)
    ]


def _arranged(x: Node, labels: str, groups: list[str]) -> Node:
    """One axis for each group of labels. Labels in no group are summed over."""
    wanted = "".join(groups)
    sizes = dict(zip(labels, x.shape, strict=True))
    kept = [label for label in labels if label in wanted]
    summed = ops.reduce("add", x, [axis for axis, label in enumerate(labels) if label not in wanted])
    ordered = ops.transpose(summed, [kept.index(label) for label in wanted])
    return ops.reshape(ordered, [math.prod(sizes[label] for label in group) for group in groups])
