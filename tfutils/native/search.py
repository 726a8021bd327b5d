"""Counts the thresholds above a value without a branch: compare a vector of them, and count the bits."""

import math

import numpy as np
from llvmlite import ir

from tfutils.native.builder import I32, I64, Builder, Value
from tfutils.native.graph import Array
from tfutils.native.memory import Memory

_MAX_FAN_OUT = 32


def count_above(code: Builder, memory: Memory, value: Value, thresholds: Array) -> Value:
    """A long list is a tree: each level counts the whole groups above the value, then enters the next one."""
    slots = len(thresholds) + 1  # the last group must not be wholly above the value
    levels = max(1, math.ceil(math.log(slots, _MAX_FAN_OUT) - 1e-9))
    fan_out = 4
    while fan_out**levels < slots:
        fan_out *= 2
    top = 4
    while top * fan_out ** (levels - 1) < slots:
        top *= 2
    padded = np.full(top * fan_out ** (levels - 1), -np.inf, thresholds.dtype)
    padded[: len(thresholds)] = thresholds

    position: Value = 0
    for level in range(levels):
        group, width = fan_out ** (levels - level - 1), fan_out if level else top
        lowest_of_each_group = memory.constant(padded[group - 1 :: group].copy())
        candidates = code.read(
            code.past(lowest_of_each_group, position, width * padded.itemsize), padded.dtype, width
        )
        above = code.bitcast(code.fcmp_ordered("<", code.splat(value, width), candidates), ir.IntType(width))
        count = code.intrinsic("ctpop", code.zext(above, I64))
        position = code.add(code.mul(position, I64(width)), count) if level else count
    return code.trunc(position, I32)
