"""What every front end makes alike: the two ends of a native graph, its constants, and the plainest ops."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.interface import Port
from tfutils.model.matching.signatures import Description
from tfutils.model.shapes import is_static, with_batch_of_one
from tfutils.native import moves, ops
from tfutils.native.graph import Constant, Input, Node
from tfutils.specs import same_but_for_ones

# By TensorFlow's names. Each takes a tensor, and then lists of sizes or axes that are known while compiling.
MOVES: dict[str, Callable[..., Node]] = {
    "BroadcastTo": ops.broadcast_to,
    "Reshape": ops.reshape,
    "ReverseV2": moves.reverse,
    "Slice": moves.sliced,
    "Tile": moves.tile,
    "Transpose": ops.transpose,
}


def constant(value: Any) -> Constant:
    """Unlike `ops.as_node`, takes strings and empty tensors, which may yet fold away."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    return Constant(array.dtype, array.shape, (), array)


def input_nodes(description: Description, ports: Sequence[Port]) -> dict[str, Node]:
    """By tensor name. A TF-Agents policy's discount, reward and step_type are zero if they have no port."""
    for port in ports:
        if port.dtype.hasobject or not port.is_static:
            problem = "is a string" if port.dtype.hasobject else "has an open shape and no spec"
            raise UnsupportedModelError(f"its input {port.name!r} {problem}")
    nodes = {port.tensor_name: _input(port) for port in ports}
    for info in description.inputs:
        if info.key in description.reserved_inputs and is_static(shape := with_batch_of_one(info.shape)):
            nodes.setdefault(info.tensor_name, constant(np.zeros(shape, info.dtype)))
    return nodes


def _input(port: Port) -> Node:
    assert is_static(port.shape) and is_static(port.graph_shape)
    return ops.reshape(Input(port.dtype, port.shape, (), port.name), port.graph_shape)


def output_node(port: Port, result: Node) -> Node:
    ops.check_representable(result.dtype, result.shape)
    if is_static(port.shape) and not same_but_for_ones(port.shape, result.shape):
        raise UnsupportedModelError(
            f"its output {port.name!r} has the shape {list(result.shape)}, not its spec's"
        )
    return ops.reshape(result, port.shape) if is_static(port.shape) else result
