"""Turns the graph of one event into the graph of a block of them, which reads each weight once a block.

Every node gains a leading axis and nothing looks across it, so events cannot affect each other.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tfutils.native import ops
from tfutils.native.graph import Array, Concat, Constant, Graph, MatMul, Node, View


def for_block(graph: Graph, events: int) -> Graph:
    stacked: dict[Node, Node] = {}
    for node in graph.nodes():
        stacked[node] = _stacked(node, tuple(stacked[operand] for operand in node.operands), events)
    return Graph(graph.input_record, [stacked[output] for output in graph.outputs], stacked[graph.status])


def _stacked(node: Node, operands: tuple[Node, ...], events: int) -> Node:
    shape = (events, *node.shape)
    if isinstance(node, Constant):
        return ops.broadcast_to(node, shape)
    if isinstance(node, View):
        return View(node.dtype, shape, operands, _for_each_event(node.select))
    if isinstance(node, Concat):
        return Concat(node.dtype, shape, operands, node.axis + 1)
    if isinstance(node, MatMul):
        weights = node.operands[1]
        return ops.matmul(operands[0], weights if isinstance(weights, Constant) else operands[1], node.chains)
    return replace(node, shape=shape, operands=operands)


def _for_each_event(select: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def select_in_block(block: Array) -> Array:
        first = select(block[0, ...])
        if not np.may_share_memory(first, block):
            return np.stack([select(block[event, ...]) for event in range(len(block))])
        return np.lib.stride_tricks.as_strided(
            first, (len(block), *first.shape), (block.strides[0], *first.strides)
        )

    return select_in_block
