"""Finds work whose result a `select` throws away.

A policy over candidates scores each one and then masks most of them out. Where a node's rows reach the
outputs only through such a select, and only row for row, the masked rows need not be computed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfutils.native.graph import Concat, CountAbove, Elementwise, Lookup, MatMul, Node, Reduce, Scan, View


@dataclass(frozen=True, eq=False)
class Mask:
    """A node's elements form `condition.size` equal rows; one is live where the condition equals `wanted`."""

    condition: Node
    wanted: bool


def masks_of(nodes: Sequence[Node], roots: Sequence[Node]) -> dict[Node, Mask]:
    """`nodes` has operands before their users."""
    masks: dict[Node, Mask | None] = dict.fromkeys(roots)
    for node in reversed(nodes):
        for position, operand in enumerate(node.operands):
            mask = _mask_of_use(node, position, masks[node])
            masks[operand] = mask if masks.get(operand, mask) is mask else None
    # Listing the live rows pays only if it saves a matrix product.
    useful = {
        mask
        for node, mask in masks.items()
        if mask and isinstance(node, MatMul) and _keeps_rows(node, 0, mask)
    }
    return {node: mask for node, mask in masks.items() if mask in useful and mask}


def _mask_of_use(user: Node, position: int, mask: Mask | None) -> Mask | None:
    if mask:
        return mask if _keeps_rows(user, position, mask) else None
    if isinstance(user, Elementwise) and user.op == "select" and position > 0 and user.size > 1:
        return Mask(user.operands[0], wanted=position == 1)
    return None


def _keeps_rows(user: Node, position: int, mask: Mask) -> bool:
    """Whether each row of the user needs only the same row of this operand."""
    rows, operand = mask.condition.size, user.operands[position]
    if isinstance(user, Elementwise | CountAbove | Reduce):
        return True
    if isinstance(user, Lookup):
        return position == 1
    if isinstance(user, MatMul):
        return position == 0 and user.shape[:-1] == (rows,)
    if isinstance(user, Concat | Scan):
        return math.prod(user.shape[: user.axis if isinstance(user, Concat) else -1]) % rows == 0
    if isinstance(user, View) and operand.size % rows == 0:
        row_numbers = np.repeat(np.arange(rows), operand.size // rows).reshape(operand.shape)
        return bool((user.select(row_numbers).reshape(rows, -1) == np.arange(rows)[:, None]).all())
    return False
