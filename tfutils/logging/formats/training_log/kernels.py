"""Moves events between packed records and the items of LLVM's training log."""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import copy, load8, put, starts_with, store8, store64
from tfutils.logging.formats.numbers import parse_unsigned, put_unsigned

NEWLINE = ord("\n")


@helper
def _after_item(at: int, end: int, size: int) -> tuple[int, int]:
    """`N, after` for the rest of an item: `N}`, a newline, raw bytes, a newline. Else `after` is 0."""
    at += starts_with(at, end, " ")
    number, after = parse_unsigned(at, end)
    if after == at or number < 0 or not starts_with(after, end, "}\n") or end - after - 2 <= size:
        return 0, 0
    after += size + 3
    return number, (after if load8(after - 1) == NEWLINE else 0)


@kernel
def take_events(
    at: int, end: int, size: int, score_size: int, expected: int, records: int, scores: int, result: int
) -> int:
    """Copies out whole events, numbered from `expected` unless that is -1, and returns how many.

    `result` gets where they end, and the number that the next should have.
    """
    count = 0
    while starts_with(at, end, '{"observation":'):
        number, record_end = _after_item(at + 15, end, size)
        if not record_end or (expected >= 0 and number != expected):
            break
        after = record_end
        if score_size:
            if not starts_with(after, end, '{"outcome":'):
                break
            outcome, after = _after_item(after + 11, end, score_size)
            if not after or outcome != number:
                break
            scores = copy(scores, after - 1 - score_size, score_size)
        records = copy(records, record_end - 1 - size, size)
        at, expected, count = after, number + 1, count + 1
    store64(store64(result, at), expected)
    return count


@kernel
def put_events(
    out: int, count: int, number: int, records: int, size: int, scores: int, score_size: int
) -> int:
    start = out
    for index in range(count):
        out = put(put_unsigned(put(out, '{"observation":'), number + index), "}\n")
        out = store8(copy(out, records + index * size, size), NEWLINE)
        if score_size:
            out = put(put_unsigned(put(out, '{"outcome":'), number + index), "}\n")
            out = store8(copy(out, scores + index * score_size, score_size), NEWLINE)
    return out - start
