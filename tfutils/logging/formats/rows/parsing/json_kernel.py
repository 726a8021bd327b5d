"""The kernel that reads JSON Lines. See `cell_kernels`."""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import load8, same_bytes, starts_with, store64
from tfutils.logging.formats.numbers import word
from tfutils.logging.formats.rows.parsing.cell_kernels import (
    ATTEMPTS,
    ENTRY_BYTES,
    KEY,
    KEY_SIZE,
    KIND,
    MISFIT,
    NOT_A_NUMBER,
    PATTERN,
    PLACE,
    PROBLEM_AT,
    PROBLEM_ENTRY,
    QUOTE,
    SEEN,
    SIZE,
    SPACE,
    STRIDE,
    TEXT,
    UNSEEN,
    after_spaces,
    ends_line,
    repeat_span,
    reported,
    scan_number,
    store_missing,
    store_span,
)

ELEMENT = ord("#")  # in the pattern of a value, such as [[#,#],[#,#]]

_BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE, _CLOSE_ARRAY = b"\\,:{}]"
_SEARCHED_KEYS = 8192  # more keys than this, in a new order, are cheaper to bind by a new table


@helper
def _ends_scalar(at: int) -> int:
    return (load8(at) <= SPACE) | (load8(at) == _COMMA) | (load8(at) == _CLOSE) | (load8(at) == _CLOSE_ARRAY)


@helper
def _after_scalar(at: int) -> int:
    if load8(at) != QUOTE:
        start = at
        while not _ends_scalar(at):
            at += 1
        return at if at > start else MISFIT
    at += 1
    while load8(at) != QUOTE:
        if load8(at) == _BACKSLASH:
            at += 1
        if load8(at) < SPACE:
            return MISFIT
        at += 1
    return at + 1


@helper
def _scan_json_value(text: int, at: int, end: int, entry: int, row: int, report: int) -> int:
    pattern, stride = word(entry, PATTERN), word(entry, STRIDE)
    place = word(entry, PLACE) + row * stride
    while load8(pattern):
        at = after_spaces(at, 0)
        if load8(pattern) != ELEMENT:
            after = at + 1 if load8(at) == load8(pattern) else MISFIT
        else:
            if word(entry, KIND) != TEXT:
                after = NOT_A_NUMBER if word(entry, KIND) == UNSEEN else scan_number(at, end, entry, place)
                if after == NOT_A_NUMBER and starts_with(at, end, "null"):
                    after = store_missing(at + 4, entry, place)
            else:
                after = repeat_span(text, at, end, place, place - stride) if row else 0
                if not (after and _ends_scalar(after)):
                    after = _after_scalar(at)
                    store_span(text, at, after, place)
            place += word(entry, SIZE)
        if after < 0:
            store64(report + 8 * PROBLEM_AT, at - text)
            return after
        at = after
        pattern += 1
    return at


@helper
def _has_key(at: int, end: int, entry: int) -> int:
    size = word(entry, KEY_SIZE)
    return same_bytes(at, word(entry, KEY), size) if size < end - at else 0


@helper
def _scan_object(text: int, at: int, end: int, table: int, entries: int, row: int, report: int) -> int:
    attempt = word(report, ATTEMPTS) + 1
    store64(report + 8 * ATTEMPTS, attempt)
    for position in range(entries):
        if load8(at) != (_COMMA if position else _OPEN):
            return MISFIT
        at, index = after_spaces(at + 1, 0), position
        if not _has_key(at, end, table + index * ENTRY_BYTES):
            index = 0 if entries <= _SEARCHED_KEYS else entries
            while index < entries and not _has_key(at, end, table + index * ENTRY_BYTES):
                index += 1
            if index == entries:
                return MISFIT
        entry = table + index * ENTRY_BYTES
        at = after_spaces(at + word(entry, KEY_SIZE), 0)
        if load8(at) != _COLON or word(entry, SEEN) == attempt:
            return MISFIT
        store64(entry + 8 * SEEN, attempt)
        at = _scan_json_value(text, at + 1, end, entry, row, report)
        if at < 0:
            store64(report + 8 * PROBLEM_ENTRY, index)
            return at
        at = after_spaces(at, 0)
    if load8(at) != _CLOSE:
        return MISFIT
    at = after_spaces(at + 1, 0)
    return at if ends_line(at) else MISFIT


@kernel
def scan_json_lines(
    text: int, start: int, size: int, table: int, entries: int, room: int, report: int
) -> int:
    """Reads up to `room` rows. Returns 0, or the problem of the row that it stopped at."""
    at, end, row = text + start, text + size, 0
    while at < end and row < room:
        after = after_spaces(at, 0)
        if not ends_line(after):
            after = _scan_object(text, after, end, table, entries, row, report)
            if after < 0:
                return reported(text, at, row, report, after)
            row += 1
        at = after + 1
    return reported(text, at, row, report, 0)
