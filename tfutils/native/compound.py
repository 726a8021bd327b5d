"""Ops made of several primitives, which every front end shares. Edge cases are as TensorFlow has them."""

import math
from bisect import bisect_right
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.native import functions, ops
from tfutils.native.checks import Require
from tfutils.native.graph import Array, CountAbove, Node


def softmax(logits: Node) -> Node:
    weights = functions.exp(_below_the_top(logits))
    return ops.multiply(weights, ops.divide(1, ops.reduce("add", weights, [-1], keepdims=True)))


def log_softmax(logits: Node) -> Node:
    shifted = _below_the_top(logits)
    total = ops.reduce("add", functions.exp(shifted), [-1], keepdims=True)
    return ops.subtract(shifted, functions.log(total))


def mean(x: Node, axes: list[int], *, keepdims: bool) -> Node:
    wide = x if x.dtype.kind == "f" else ops.cast(x, f"{x.dtype.kind}8")
    total = ops.reduce("add", wide, axes, keepdims=keepdims)
    return ops.cast(ops.divide(total, x.size // total.size), x.dtype)


def first_extreme(extreme: str, rows: Node) -> Node:
    """The position of each row's first "maximum" or "minimum", as int32."""
    if rows.dtype.kind == "f":
        # TensorFlow starts from the last finite number and takes only what beats it, so never a NaN.
        limits: Any = np.finfo(rows.dtype)
        start = float(limits.min if extreme == "maximum" else limits.max)
        rows = ops.select(
            ops.less(start, rows) if extreme == "maximum" else ops.less(rows, start), rows, start
        )
    return first_true(ops.equal(rows, ops.reduce(extreme, rows, [-1], keepdims=True)))


def first_true(rows: Node) -> Node:
    """As int32; the rows' length where there is none."""
    length = rows.shape[-1]
    return ops.reduce("minimum", ops.select(rows, np.arange(length, dtype=np.int32), length), [-1])


def top_k(require: Require, x: Node, count: int) -> tuple[Node, Node]:
    """Each row's largest values in order, and their int32 positions."""
    length = x.shape[-1]
    if not 0 < count <= min(length, 33 if length <= 256 else 12):
        # Each rank takes a pass over all the values, so beyond that TensorFlow's heap is faster.
        raise UnsupportedModelError("only the top 12, or 33 of up to 256 values, are native")
    if x.dtype.kind == "f":  # TensorFlow's answer then depends on the innards of its sort
        require(ops.equal(x, x), "a NaN has no rank")
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    positions = ops.broadcast_to(ops.as_node(np.arange(length, dtype=np.int32)), x.shape)
    rest, ranked = x, []
    for _ in range(count):  # what is taken sinks to the bottom, and loses its position
        is_top = ops.equal(rest, ops.reduce("maximum", rest, [-1], keepdims=True))
        ranked.append(ops.reduce("minimum", ops.select(is_top, positions, length), [-1], keepdims=True))
        is_taken = ops.equal(positions, ranked[-1])
        rest, positions = ops.select(is_taken, lowest, rest), ops.select(is_taken, length, positions)
    indices = ops.concat(ranked, -1)
    return ops.take(x, indices, x.ndim - 1, x.ndim - 1), indices


def bucketize(x: Node, boundaries: Array) -> Node:
    """Where a binary search of the boundaries ends for each element, as int32. A NaN goes last."""
    # Quantiles repeat a lot, so search the distinct ones and look the answer up. Real ones include NaNs,
    # and then only the same search as C++'s upper_bound gives the same answers.
    distinct = np.unique(boundaries[~np.isnan(boundaries)]).astype(x.dtype)[::-1]
    listed = boundaries.tolist()
    buckets = np.array([bisect_right(listed, value) for value in (*distinct.tolist(), -math.inf)], np.int32)
    if not len(distinct):
        return ops.broadcast_to(ops.as_node(buckets[0]), x.shape)
    return ops.take(ops.as_node(buckets), CountAbove(np.dtype(np.int32), x.shape, (x,), distinct))


def one_hot(indices: Node, depth: int, on: Node, off: Node) -> Node:
    """Along a new last axis."""
    hits = ops.equal(ops.expand_dims(ops.cast(indices, np.int64), -1), np.arange(depth, dtype=np.int64))
    return ops.select(hits, on, off)


def _below_the_top(logits: Node) -> Node:
    return ops.subtract(logits, ops.reduce("maximum", logits, [-1], keepdims=True))
