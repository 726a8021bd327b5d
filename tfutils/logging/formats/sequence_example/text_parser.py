"""Any valid text proto of a SequenceExample to the wire format.

Floats are also kept as doubles, in order, since text may hold more digits than a `float_list` does.
"""

# Kernels have no `in`.
# ruff: noqa: SIM109

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import copy, load64, narrow_float, scratch, starts_with, store8, store32, store64
from tfutils.logging.formats.numbers import FLOAT_INFINITY, INFINITY, MAGNITUDE
from tfutils.logging.formats.sequence_example.codec.entries import MalformedError
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    FIRST,
    FLOAT_LIST,
    INT64_LIST,
    SECOND,
    put_varint,
    varint_size,
)
from tfutils.logging.formats.sequence_example.text_tokens import (
    continues_token,
    parse_float,
    parse_int64,
    parse_string,
    peek,
    skip_space,
)

COLON, COMMA, SEMICOLON, OPEN_LIST, CLOSE_LIST, OPEN_BRACE, OPEN_ANGLE = b":,;[]{<"
# What a field holds: a kind of message, or from STRING on a kind of value.
EXAMPLE, FEATURES, FEATURE_ENTRY, LISTS, LIST_ENTRY, LIST, FEATURE, BYTES, FLOATS, INT64S = range(10)
STRING, FLOAT, INT64 = range(10, 13)
_FIELD, _ONCE, _COLON, _OPENER, _SEPARATOR, _STRING, _FLOAT, _INT64 = range(1, 9)
_EXPECTED = {
    _FIELD: "a field that this part of a SequenceExample has",
    _ONCE: "a field that has not been given yet",
    _COLON: "a colon",
    _OPENER: "an opening brace",
    _SEPARATOR: "a comma or the end of the list",
    _STRING: "a quoted string",
    _FLOAT: "a number",
    _INT64: "an integer within int64",
}
_FRAME = 56


@helper
def _find_field(at: int, end: int, message: int) -> tuple[int, int, int, int]:
    """The name's length (0 if it is no field here), its tag, its content, and a bit unless it repeats."""
    if message >= BYTES:
        return starts_with(at, end, "value"), FIRST, message - BYTES + STRING, 0
    if message == FEATURE:
        if starts_with(at, end, "int64_list"):
            return 10, INT64_LIST, INT64S, 1
        if starts_with(at, end, "float_list"):
            return 10, FLOAT_LIST, FLOATS, 1
        return starts_with(at, end, "bytes_list"), BYTES_LIST, BYTES, 1
    if message == LIST or message == FEATURES:
        return starts_with(at, end, "feature"), FIRST, (FEATURE if message == LIST else FEATURE_ENTRY), 0
    if message == LISTS:
        return starts_with(at, end, "feature_list"), FIRST, LIST_ENTRY, 0
    if message == EXAMPLE:
        if starts_with(at, end, "context"):
            return 7, FIRST, FEATURES, 1
        return starts_with(at, end, "feature_lists"), SECOND, LISTS, 2
    if starts_with(at, end, "key"):
        return 3, FIRST, STRING, 1
    return starts_with(at, end, "value"), SECOND, (LIST if message == LIST_ENTRY else FEATURE), 2


@helper
def _close(start: int, out: int) -> int:
    """Fills in the length of the field whose content starts here. One byte was left for it."""
    size = out - start
    if size > 0x7F:
        out = copy(start + varint_size(size) - 1, start, size)
    put_varint(start - 1, size)
    return out


@kernel
def _transcode(text: int, size: int, wire: int, doubles: int, result: int) -> int:
    """Returns 0, or what was expected. `result` gets the position, both outputs' sizes, and the overflows."""
    at, end, out, double = text, text + size, wire, doubles
    bottom = top = scratch()
    # The state of the innermost open message. The outer ones' are on the stack, at most six.
    message, closer, start, seen = EXAMPLE, -1, wire, 0
    tag = content = in_list = 0
    wants_value = after_value = problem = overflows = 0
    while not problem:
        at = skip_space(at, end)
        byte = peek(at, end)
        if after_value:
            if in_list and byte != COMMA and byte != CLOSE_LIST:
                problem = _SEPARATOR
            elif in_list:
                at += 1
                in_list = wants_value = int(byte == COMMA)
                after_value = 1 - in_list
            else:
                at += byte == COMMA or byte == SEMICOLON
                after_value = 0
        elif wants_value and content >= STRING:
            if content == INT64:
                value, after = parse_int64(at, end)
                out = put_varint(out, value)
            elif content == FLOAT:
                value, after = parse_float(at, end)
                single = narrow_float(value)
                overflows += single & 0x7FFFFFFF == FLOAT_INFINITY and value & MAGNITUDE != INFINITY
                out, double = store32(out, single), store64(double, value)
            else:
                string_end, after = parse_string(at, end, store8(out, FIRST) + 1)
                out = _close(out + 2, string_end)
            if after and in_list and starts_with(after, end, ", "):
                at = after + 2
            elif after:
                at, wants_value, after_value = after, 0, 1
            else:
                problem = _STRING + content - STRING
        elif wants_value:
            if byte != OPEN_BRACE and byte != OPEN_ANGLE:
                problem = _OPENER
                break
            top = store64(store64(store64(store64(top, message), closer), start), seen)
            top = store64(store64(store64(top, tag), content), in_list)
            message, closer, start, seen = content, byte + 2, store8(out, tag) + 1, 0
            out = store8(start, FIRST) + 1 if message > BYTES else start  # numbers are packed in one field
            at, wants_value, in_list = at + 1, 0, 0
        elif byte == closer:
            if top == bottom:
                break
            if message > BYTES:
                out = _close(start + 2, out) if out > start + 2 else start
            out = _close(start, out)
            top -= _FRAME
            message, closer, start, seen = load64(top), load64(top + 8), load64(top + 16), load64(top + 24)
            tag, content, in_list = load64(top + 32), load64(top + 40), load64(top + 48)
            at, after_value = at + 1, 1
        else:
            length, tag, content, once = _find_field(at, end, message)
            if not length or continues_token(at + length, end):
                problem = _FIELD
            elif seen & once:
                problem = _ONCE
            else:
                seen |= once
                at = skip_space(at + length, end)
                if peek(at, end) == COLON:
                    at = skip_space(at + 1, end)
                elif content >= STRING:
                    problem = _COLON
                    break
                wants_value = 1
                if not once and peek(at, end) == OPEN_LIST:
                    at, in_list = skip_space(at + 1, end), 1
                    if peek(at, end) == CLOSE_LIST:
                        wants_value, after_value = 0, 1
    store64(store64(store64(store64(result, at - text), out - wire), (double - doubles) >> 3), overflows)
    return problem


class Parsed(NamedTuple):
    """Good until the parser's next call."""

    message: memoryview
    doubles: NDArray[np.float64]
    overflows: int  # how many finite numbers became infinite as floats


class TextParser:
    def __init__(self) -> None:
        self._result = np.empty(4, np.int64)
        self._reserve(0)

    def _reserve(self, text_bytes: int) -> None:
        # For the densest text, "-1," and "1,". Pages that the kernel does not reach cost nothing.
        self._text_bytes = text_bytes
        self._wire = np.empty(4 * text_bytes + 64, np.uint8)
        self._doubles = np.empty(text_bytes // 2 + 1, np.float64)

    def parse(self, text: memoryview) -> Parsed:
        if len(text) > self._text_bytes:
            self._reserve(len(text))
        problem = _transcode(text, len(text), self._wire, self._doubles, self._result)
        position, size, floats, overflows = self._result.tolist()
        if problem:
            found = bytes(text[position : position + 30]).partition(b"\n")[0].decode(errors="replace")
            what = f"expected {_EXPECTED[problem]}, not {found!r}" if found else "the text is cut short"
            raise MalformedError(what, position)
        return Parsed(self._wire.data[:size], self._doubles[:floats], overflows)
