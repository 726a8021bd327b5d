"""Calls, branches and loops. Every branch is computed and the condition picks; loops are unrolled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import Op, known, known_list, lowers
from tfutils.model.saved_model.reading import CALL_OPS
from tfutils.native import ops
from tfutils.native.graph import Constant, Node

_MAX_UNROLLED = 64


@dataclass(frozen=True, eq=False, repr=False)
class TensorList(Node):
    """A loop's list of tensors. It exists only while lowering; None stands for an item that was never set."""

    items: tuple[Node | None, ...]


@lowers(*CALL_OPS)
def call(op: Op, *arguments: Node) -> list[Node]:
    return op.call("f", arguments)


@lowers("If", "StatelessIf")
def conditional(op: Op, condition: Node, *arguments: Node) -> list[Node]:
    if condition.shape:
        raise UnsupportedModelError("its condition is not a scalar")
    branches = [op["else_branch"].name, op["then_branch"].name]
    if isinstance(condition, Constant):
        return op.run_function(branches[bool(known(condition))], arguments, op.is_skipped)
    return _branch(op, branches, ops.cast(ops.cast(condition, bool), np.int32), arguments)


@lowers("Case", "StatelessCase")
def case(op: Op, index: Node, *arguments: Node) -> list[Node]:
    branches = [function.name for function in op["branches"]]
    last = len(branches) - 1  # which is also the default
    return _branch(op, branches, ops.select(ops.less(index, 0), last, ops.minimum(index, last)), arguments)


@lowers("While", "StatelessWhile")
def loop(op: Op, *arguments: Node) -> Sequence[Node]:
    values: Sequence[Node] = arguments
    for _ in range(_MAX_UNROLLED + 1):
        (goes_on,) = op.call("cond", values)
        if not isinstance(goes_on, Constant):
            raise UnsupportedModelError("the number of rounds depends on the inputs' values")
        if not known(goes_on):
            return values
        values = op.call("body", values)
    raise UnsupportedModelError(f"it has more than {_MAX_UNROLLED} rounds")


@lowers("TensorListReserve")
def list_reserve(op: Op, item_shape: Node, count: Node) -> Node:
    return _list([None] * known(count))


@lowers("TensorListFromTensor")
def list_from_tensor(op: Op, x: Node, item_shape: Node) -> Node:
    return _list([ops.along(x, 0, position) for position in range(x.shape[0])])


@lowers("TensorListGetItem")
def list_get(op: Op, tensors: Node, position: Node, item_shape: Node) -> Node:
    return _items(tensors)[_position(tensors, position)] or _zeros(op, known_list(item_shape))


@lowers("TensorListSetItem")
def list_set(op: Op, tensors: Node, position: Node, item: Node) -> Node:
    items = _items(tensors)
    items[_position(tensors, position)] = item
    return _list(items)


@lowers("TensorListStack")
def list_stack(op: Op, tensors: Node, item_shape: Node) -> Node:
    items = _items(tensors)
    shapes = {item.shape for item in items if item}
    if len(shapes) > 1 or not items:
        raise UnsupportedModelError("its list is empty, or has items of different shapes")
    shape = shapes.pop() if shapes else known_list(item_shape)
    return ops.concat([ops.expand_dims(item or _zeros(op, shape), 0) for item in items], 0)


def _branch(op: Op, functions: list[str], index: Node, arguments: Sequence[Node]) -> list[Node]:
    results: list[Node] = []
    for number, function in enumerate(functions):
        is_other = ops.not_equal(index, number)
        is_skipped = is_other if op.is_skipped is None else ops.either(is_other, op.is_skipped)
        branch = op.run_function(function, arguments, is_skipped)
        pairs = list(zip(results or branch, branch, strict=True))
        if any(old.shape != new.shape for old, new in pairs):
            raise UnsupportedModelError("its branches give different shapes")
        results = [new if old is new else ops.select(is_other, old, new) for old, new in pairs]
    return results


def _list(items: Sequence[Node | None]) -> TensorList:
    return TensorList(np.dtype(object), (), (), tuple(items))


def _items(tensors: Node) -> list[Node | None]:
    if not isinstance(tensors, TensorList):
        raise UnsupportedModelError("its list is not known while compiling")
    return list(tensors.items)


def _position(tensors: Node, node: Node) -> int:
    if known(node) not in range(len(_items(tensors))):
        raise UnsupportedModelError("the position is outside its list")
    return int(known(node))


def _zeros(op: Op, shape: Sequence[int]) -> Node:
    if -1 in shape:
        raise UnsupportedModelError("it reads an item that was never set, of an open shape")
    return ops.broadcast_to(ops.as_node(0, op.output_dtype()), shape)
