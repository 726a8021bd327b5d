"""The kernel that reads CSV. See `cell_kernels`."""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import load8, starts_with, store64
from tfutils.logging.formats.numbers import word
from tfutils.logging.formats.rows.parsing.cell_kernels import (
    EMPTY,
    ENTRY_BYTES,
    KIND,
    MISFIT,
    NOT_A_NUMBER,
    OPEN_QUOTE,
    PLACE,
    PROBLEM_AT,
    PROBLEM_ENTRY,
    QUOTE,
    ROW_NUMBER,
    STRIDE,
    TEXT,
    UNSEEN,
    after_digits,
    after_spaces,
    ends_line,
    repeat_span,
    reported,
    scan_number,
    store_missing,
    store_span,
)


@helper
def _after_csv_text(at: int, end: int, delimiter: int) -> int:
    if load8(at) != QUOTE:
        while load8(at) != delimiter and not ends_line(at):
            at += 1
        return at
    at += 1
    while at < end:
        if load8(at) == QUOTE:
            at += 1
            if load8(at) != QUOTE:
                return at
        at += 1
    return OPEN_QUOTE


@helper
def _scan_cells(
    text: int, at: int, end: int, table: int, entries: int, row: int, report: int, delimiter: int
) -> int:
    for index in range(entries):
        entry = table + index * ENTRY_BYTES
        kind, stride = word(entry, KIND), word(entry, STRIDE)
        place = word(entry, PLACE) + row * stride
        at = after = after_spaces(at, delimiter)
        if kind < TEXT:
            after = NOT_A_NUMBER if kind == UNSEEN else scan_number(at, end, entry, place)
            if after < 0:
                blank = after_spaces(at + starts_with(at, end, '""'), delimiter)
                if load8(blank) == delimiter or ends_line(blank):
                    after = store_missing(blank, entry, place)
        elif kind == ROW_NUMBER:
            is_quoted = int(load8(at) == QUOTE)
            after = after_digits(at + is_quoted)
            after = after + is_quoted if is_quoted == (load8(after) == QUOTE) else MISFIT
        elif kind == EMPTY:
            after += starts_with(at, end, '""')
        else:
            after = repeat_span(text, at, end, place, place - stride) if row else 0
            if not (after and (load8(after) == delimiter or ends_line(after))):
                after = _after_csv_text(at, end, delimiter)
                store_span(text, at, after, place)
        if after > 0 and load8(after) == delimiter:
            at = after + 1
            continue
        if after > 0:
            after = after_spaces(after, delimiter)
            if load8(after) == delimiter:
                at = after + 1
                continue
            if ends_line(after):
                return after if index == entries - 1 else MISFIT
            after = NOT_A_NUMBER if kind < TEXT else MISFIT
        store64(report + 8 * PROBLEM_AT, at - text)
        store64(report + 8 * PROBLEM_ENTRY, index)
        return after
    at = _after_empty_cells(at, end, delimiter)
    return at if ends_line(at) else MISFIT


@helper
def _after_empty_cells(at: int, end: int, delimiter: int) -> int:
    while True:
        at = after_spaces(at, delimiter)
        at += starts_with(at, end, '""')
        if load8(at) != delimiter:
            return at
        at += 1


@kernel
def scan_csv(
    text: int,
    start: int,
    size: int,
    table: int,
    entries: int,
    room: int,
    report: int,
    delimiter: int,
    all_floats: int,
) -> int:
    """Reads up to `room` rows that are not empty. Returns 0, or the problem of the row that it stopped at.

    With `all_floats`, it also stops at an empty row that could be one of NaNs.
    """
    at, end, row = text + start, text + size, 0
    while at < end and row < room:
        after = _after_empty_cells(at, end, delimiter)
        first = after_spaces(at, delimiter)
        if not ends_line(after) or (entries == 1 and load8(first) == QUOTE):  # pandas writes a lone NaN as ""
            after = _scan_cells(text, at, end, table, entries, row, report, delimiter)
            if after < 0:
                return reported(text, at, row, report, after)
            row += 1
        elif all_floats and (entries == 1 or first < after):
            return reported(text, at, row, report, MISFIT)
        at = after + (starts_with(after, end, "\r\n") or 1)
    return reported(text, at, row, report, 0)
