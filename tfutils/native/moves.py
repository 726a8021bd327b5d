"""Ops that move elements without computing new ones, which every front end shares."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

from tfutils.errors import UnsupportedModelError
from tfutils.native import ops
from tfutils.native.graph import Node


def reverse(x: Node, axes: Sequence[int]) -> Node:
    return reduce(lambda flipped, axis: ops.along(flipped, axis, slice(None, None, -1)), axes, x)


def tile(x: Node, multiples: Sequence[int]) -> Node:
    pairs = list(zip(multiples, x.shape, strict=True))
    spread = ops.broadcast_to(
        ops.expand_dims(x, tuple(range(0, 2 * x.ndim, 2))), list(itertools.chain(*pairs))
    )
    return ops.reshape(spread, [count * size for count, size in pairs])


def sliced(x: Node, begin: Sequence[int], size: Sequence[int]) -> Node:
    spans = list(zip(begin, size, x.shape, strict=True))
    if any(start < 0 or count < -1 or start + count > whole for start, count, whole in spans):
        raise UnsupportedModelError("the slice is out of bounds")
    return ops.index(
        x, tuple(slice(start, None if count == -1 else start + count) for start, count, _ in spans)
    )


def strided_slice(x: Node, spans: Iterable[tuple[int, int, int]], bits: Callable[[str], int]) -> Node:
    """`bits` gives the mask called "begin", "end", "ellipsis", "new_axis" or "shrink_axis"."""

    def part(position: int, start: int, stop: int, step: int) -> Any:
        def has(mask: str) -> bool:
            return bool(bits(mask) >> position & 1)

        if has("ellipsis") or has("new_axis"):
            return ... if has("ellipsis") else None
        return (
            start
            if has("shrink_axis")
            else slice(None if has("begin") else start, None if has("end") else stop, step)
        )

    return ops.index(x, tuple(part(position, *span) for position, span in enumerate(spans)))


def stack(pieces: Sequence[Node], axis: int) -> Node:
    return ops.concat([ops.expand_dims(x, axis) for x in pieces], axis)


def unstack(x: Node, count: int, axis: int) -> list[Node]:
    if x.shape[axis] != count:
        raise UnsupportedModelError(f"there are not {count} parts to unpack")
    return [ops.along(x, axis, position) for position in range(count)]


def split(x: Node, sizes: list[int], axis: int) -> list[Node]:
    """A size of -1 takes the rest."""
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    sizes = [rest if size == -1 else size for size in sizes]
    if sum(sizes) != x.shape[axis]:
        raise UnsupportedModelError(f"the parts {sizes} do not make up {x.shape[axis]}")
    return [
        ops.along(x, axis, slice(end - size, end))
        for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)
    ]


def pad(x: Node, paddings: Sequence[Sequence[int]], value: Node | None) -> Node:
    filler = value or ops.as_node(0, x.dtype)
    for axis, counts in enumerate(paddings):
        before, after = (
            [ops.broadcast_to(filler, (*x.shape[:axis], count, *x.shape[axis + 1 :]))] if count else []
            for count in counts
        )
        x = ops.concat([*before, x, *after], axis)
    return x


def select_rows(condition: Node, x: Node, y: Node) -> Node:
    """The condition goes with the first axes, not with the last."""
    return ops.select(ops.reshape(condition, (*condition.shape, *[1] * (x.ndim - condition.ndim))), x, y)
