"""Random numbers as a pure function of the event's key, so threads and batching cannot change them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfutils.native import functions, ops
from tfutils.native.graph import EventKey, Node

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


class Draws:
    """One SplitMix64 stream for each event. Every call takes the next unused part of it."""

    def __init__(self) -> None:
        # Keys are consecutive; mixing puts the events' streams far apart.
        self._start = _mix(ops.multiply(EventKey(np.dtype(np.uint64), (), ()), _GOLDEN_GAMMA))
        self._used = 0

    def bits(self, shape: Sequence[int]) -> Node:
        first, self._used = self._used + 1, self._used + math.prod(shape)
        steps = np.arange(first, self._used + 1, dtype=np.uint64) * np.uint64(_GOLDEN_GAMMA)
        return _mix(ops.add(self._start, steps.reshape(shape)))

    def uniform(self, shape: Sequence[int], dtype: Any) -> Node:
        """From 0 up to, but not including, 1."""
        ops.check_representable(np.dtype(dtype), shape)
        digits = np.finfo(dtype).nmant
        whole = ops.cast(ops.apply("shift_right", self.bits(shape), 64 - digits), np.int64)
        return ops.multiply(ops.cast(whole, dtype), 2.0**-digits)

    def normal(self, shape: Sequence[int], dtype: Any) -> Node:
        size, turn = (self.uniform(shape, np.float64) for _ in range(2))
        radius = ops.apply("sqrt", ops.multiply(functions.log(ops.subtract(1, size)), -2))
        return ops.cast(ops.multiply(radius, ops.apply("cos", ops.multiply(turn, 2 * math.pi))), dtype)

    def classes(self, logits: Node, samples: int, dtype: Any) -> Node:
        # As in TensorFlow, only a class with a finite logit is drawn; with none, the answer is their count.
        is_finite = ops.is_finite(logits)
        top = ops.reduce("maximum", ops.select(is_finite, logits, -math.inf), [-1], keepdims=True)
        weights = ops.select(is_finite, functions.exp(ops.subtract(logits, top)), 0)
        running = ops.scan("add", ops.cast(weights, np.float64), -1)
        goals = ops.multiply(
            self.uniform((logits.shape[0], samples), np.float64),
            ops.along(running, -1, slice(-1, None)),
        )
        passed = ops.less_equal(ops.expand_dims(running, 1), ops.expand_dims(goals, 2))
        return ops.reduce("add", ops.cast(passed, dtype), [-1])


def _mix(x: Node) -> Node:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = ops.multiply(ops.apply("xor", x, ops.apply("shift_right", x, shift)), factor)
    return x
