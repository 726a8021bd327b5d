"""Decides which nodes get memory and which fuse into their users, giving a list of sweeps to emit."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.native import graph
from tfutils.native.expressions import (
    Apply,
    Buffer,
    Expression,
    Load,
    NeedsCopyError,
    Pick,
    Region,
    loads,
    viewed,
)
from tfutils.native.graph import Array, Node
from tfutils.native.live_rows import Mask, masks_of

ALIGNMENT = 64
MAX_SCRATCH_BYTES = 1 << 30
_MAX_FUSED_DEPTH = 64  # keeps the emitter's recursion, and the work of moving a view to the leaves, small


@dataclass(frozen=True, eq=False)
class RowList:
    """In memory: how many of `total` rows are live, then their numbers."""

    memory: Load
    total: int


@dataclass(frozen=True, eq=False)
class Sweep:
    """One pass that fills `target` as `node` says, else with `sources[0]`. It may keep to `rows`."""

    node: Node | Mask | None
    target: Load
    sources: tuple[Expression, ...]
    rows: RowList | None


def output_record(nodes: Sequence[Node]) -> np.dtype[np.void]:
    """One event's outputs, then its status."""
    return np.dtype([(str(index), node.dtype, node.shape) for index, node in enumerate(nodes)], align=True)


class Schedule:
    """With `events`, the graph is that of a block, and the inputs and outputs are arrays of records.

    The scratch region opens with each event's key.
    """

    def __init__(self, source: graph.Graph, outputs: np.dtype[np.void], events: int | None) -> None:
        self.sweeps: list[Sweep] = []
        self._used = 0
        stack = () if events is None else (events,)
        self._keys = self._allocate(np.uint64, stack)
        self._inputs = Buffer(Region.INPUTS, 0, np.empty(stack, source.input_record))
        self._values: dict[Node, Expression] = {}
        self._depths: dict[Node, int] = {}
        self._row_lists: dict[Mask, RowList] = {}

        nodes, roots = source.nodes(), [*source.outputs, source.status]
        self._masks = masks_of(nodes, roots)
        shared = _shared_nodes(nodes, roots)
        for node in nodes:
            self._values[node] = self._expression(node)
            self._depths[node] = 1 + max((self._depths[operand] for operand in node.operands), default=0)
            if (
                node in shared
                or self._depths[node] > _MAX_FUSED_DEPTH
                or isinstance(self._values[node], Load)
            ):
                self._stored(node)
        results = Buffer(Region.OUTPUTS, 0, np.empty(stack, outputs))
        for index, root in enumerate(roots):
            self._add(None, Load(results, results.base[str(index)]), [self._values[root]], root)
        self._gather_masked_sweeps()
        self.scratch_bytes = aligned(self._used)

    def _expression(self, node: Node) -> Expression:
        operands = [self._values[operand] for operand in node.operands]
        match node:
            case graph.Input():
                return Load(self._inputs, self._inputs.base[node.name])
            case graph.EventKey():
                return self._keys
            case graph.Constant():
                return _constant(node.value)
            case graph.View():
                return self._view(node)
            case graph.Elementwise() | graph.CountAbove():
                return Apply(node, tuple(operands))
            case graph.Lookup():
                table = self._stored(node.operands[0])
                first = table.viewed(lambda array: array[..., 0])
                return Pick(first, operands[1], table.array.strides[-1], table.array.shape[-1])

        target = self._allocate(node.dtype, node.shape)
        if isinstance(node, graph.Concat):
            ends = np.cumsum([piece.shape[node.axis] for piece in node.operands])
            for place, operand in zip(np.split(target.array, ends[:-1], node.axis), operands, strict=True):
                self._add(None, Load(target.buffer, place), [operand], node)
        elif isinstance(node, graph.MatMul):
            left, right = map(self._stored, node.operands)
            if not right.is_weight_matrix and right.array.strides[-1] != node.dtype.itemsize:
                right = self._copied(node.operands[1])
            self._add(node, target, [left, right], node)
        else:
            self._add(node, target, operands, node)
        return target

    def _view(self, node: graph.View) -> Expression:
        (source,) = node.operands
        try:
            # Computing before a broadcast is less work than after it.
            return viewed(
                self._stored(source) if node.size > source.size else self._values[source], node.select
            )
        except NeedsCopyError:
            return self._copied(source).viewed(node.select)

    def _stored(self, node: Node) -> Load:
        value = self._values[node]
        self._depths[node] = 0
        return value if isinstance(value, Load) else self._copied(node)

    def _copied(self, node: Node) -> Load:
        target = self._allocate(node.dtype, node.shape)
        self._add(None, target, [self._values[node]], node)
        self._values[node] = target
        return target

    def _add(self, kind: Node | None, target: Load, sources: Sequence[Expression], owner: Node) -> None:
        rows = None
        if mask := self._masks.get(owner):
            if mask not in self._row_lists:
                memory = self._allocate(np.int64, (mask.condition.size + 1,))
                self.sweeps.append(Sweep(mask, memory, (self._copied(mask.condition),), None))
                self._row_lists[mask] = RowList(memory, mask.condition.size)
            rows = self._row_lists[mask]
            sizes = target.array.shape[: -1 if isinstance(kind, graph.Scan | graph.MatMul) else None]
            is_piece_of_rows = (
                isinstance(owner, graph.Concat) and np.prod(owner.shape[: owner.axis]) % rows.total
            )
            if next((size for size in sizes if size > 1), None) != rows.total or is_piece_of_rows:
                rows = None
        self.sweeps.append(Sweep(kind, target, tuple(sources), rows))

    def _allocate(self, dtype: Any, shape: tuple[int, ...]) -> Load:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        offset = aligned(self._used, size)
        self._used = offset + size
        if self._used > MAX_SCRATCH_BYTES:
            raise UnsupportedModelError("one event needs more than 1 GiB of intermediate values")
        base = np.empty(shape, dtype)
        return Load(Buffer(Region.SCRATCH, offset, base), base)

    def _gather_masked_sweeps(self) -> None:
        """Moves other work ahead where it can go, so that sweeps over the same live rows can share a loop."""
        late: set[Buffer] = set()
        for sweep in self.sweeps:
            if sweep.rows or any(load.buffer in late for source in sweep.sources for load in loads(source)):
                late.add(sweep.target.buffer)
        self.sweeps.sort(key=lambda sweep: sweep.target.buffer in late)


def aligned(offset: int, size: int = ALIGNMENT) -> int:
    """The next place where `size` bytes take as few cache lines as they can."""
    step = min(ALIGNMENT, 1 << (size - 1).bit_length())
    return -(-offset // step) * step


def _shared_nodes(nodes: Sequence[Node], roots: Sequence[Node]) -> set[Node]:
    """Those that would be computed in more than one loop if they were fused into their users."""
    loops: dict[Node, set[object]] = defaultdict(set)
    for index, root in enumerate(roots):
        loops[root].add(index)
    shared = set()
    for node in reversed(nodes):
        if len(loops[node]) > 1:
            shared.add(node)
            loops[node] = {node}
        for position, operand in enumerate(node.operands):
            loops[operand] |= loops[node] if isinstance(node, graph.Elementwise) else {(node, position)}
    return shared


def _constant(value: Array) -> Load:
    unrepeated = value[(*(slice(None) if stride else slice(1) for stride in value.strides), ...)]
    base = unrepeated.copy(order="K")
    return Load(Buffer(Region.CONSTANTS, 0, base), np.broadcast_to(base, value.shape))
