"""The wire format to text, in the layout of LLVM 12's logger."""

# Kernels have no `in`.
# ruff: noqa: SIM109

import numpy as np

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import load8, load32, load64, put, store8, widen_float
from tfutils.logging.formats.numbers import ZERO, put_integer, put_scientific
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    DOUBLE_LIST,
    FIRST,
    INT64_LIST,
    SECOND,
    read_field,
    read_varint,
)

QUOTE, BACKSLASH, SPACE, TILDE = b'"\\ ~'
_SLACK = 256  # more than is printed between two checks of the room that is left


@helper
def _put_string(out: int, at: int, end: int) -> int:
    out = store8(out, QUOTE)
    for address in range(at, end):
        byte = load8(address)
        if byte == QUOTE or byte == BACKSLASH:
            out = store8(store8(out, BACKSLASH), byte)
        elif SPACE <= byte <= TILDE:
            out = store8(out, byte)
        else:
            out = store8(store8(out, BACKSLASH), ZERO + (byte >> 6))
            out = store8(store8(out, ZERO + (byte >> 3 & 7)), ZERO + (byte & 7))
    return store8(out, QUOTE)


@helper
def _put_feature(out: int, limit: int, at: int, end: int) -> int:
    """Returns 0 if there is no room."""
    if at == end:
        return put(out, "{ }\n")
    kind, at, end = read_field(at, end)
    if kind == INT64_LIST:
        out = put(out, "{ int64_list: { value: [")
    elif kind == BYTES_LIST:
        out = put(out, "{ bytes_list: { value: [")
    else:
        out = put(out, "{ float_list: { value: [")
    first = out
    size = 8 if kind == DOUBLE_LIST else 4
    while at < end:
        _, start, at = read_field(at, end)
        if kind == BYTES_LIST:
            if out + 4 * (at - start) > limit:
                return 0
            out = put(_put_string(out, start, at), ", ")
            continue
        while 0 < start < at:
            if out > limit:
                return 0
            if kind == INT64_LIST:
                value, start = read_varint(start, at)
                out = put_integer(out, value)
            else:
                if at - start >= size:
                    out = put_scientific(
                        out, load64(start) if size == 8 else widen_float(load32(start)), size == 4
                    )
                start += size
            out = put(out, ", ")
    return put(max(first, out - 2), "] } }\n")


@helper
def _put_entry(out: int, limit: int, at: int, end: int, is_list: int) -> int:
    _, key, at = read_field(at, end)
    if at == end or out + 4 * (at - key) > limit:
        return 0
    out = put(out, "  feature_list: {\n    key: ") if is_list else put(out, "  feature: {\n    key: ")
    out = put(_put_string(out, key, at), " value: ")
    _, at, end = read_field(at, end)
    if is_list:
        out = put(out, "{\n")
    while not is_list or at < end:
        start, after = at, end
        if is_list:
            _, start, after = read_field(at, end)
            out = put(out, "      feature: ")
        out = _put_feature(out, limit, start, after)
        if not 0 < out <= limit:
            return 0
        if not is_list:
            return put(out, "  }\n")
        at = after
    return put(out, "    }\n  }\n")


@kernel
def _print_example(at: int, size: int, buffer: int, capacity: int) -> int:
    """For a message from our encoder. Returns the size of the text, or -1 if there is no room."""
    out, limit, end = buffer, buffer + capacity - _SLACK, at + size
    while at < end:
        part, at, part_end = read_field(at, end)
        out = put(out, "context: {\n") if part == FIRST else put(out, "feature_lists: {\n")
        while at < part_end:
            _, start, at = read_field(at, part_end)
            out = _put_entry(out, limit, start, at, part == SECOND)
            if not out:
                return -1
        out = put(out, "}\n")
    return out - buffer


class TextPrinter:
    def __init__(self) -> None:
        self._buffer = np.empty(0, np.uint8)

    def print(self, message: bytes) -> memoryview:
        """ASCII text, good until the next call."""
        capacity = 8 * len(message) + 4 * _SLACK
        while True:
            if capacity > len(self._buffer):
                self._buffer = np.empty(capacity, np.uint8)
            size = _print_example(message, len(message), self._buffer, len(self._buffer))
            if size >= 0:
                return self._buffer.data[:size]
            capacity = 2 * len(self._buffer)
