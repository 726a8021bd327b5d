"""The kernel that reads CSV. See `cell_kernels`."""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import (
    load8,
    starts_with,
    store64,
)
from tfutils.logging.formats.rows.cell_kernels import (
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
    STRIDE,
    TEXT,
    after_spaces,
    ends_line,
    repeat_span,
    reported,
    scan_number,
    store_span,
    word,
)


@helper
def _after_csv_text(at: int, end: int, delimiter: int) -> int:
    if load8(at) != QUOTE:
        while load8(at) != delimiter and not ends_line(at):
            at += 1
        return at
    at += 1
    while at < end:
        if starts_with(at, end, '""'):
            at += 1
        elif load8(at) == QUOTE:
            return at + 1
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
            after = scan_number(at, end, entry, place)
        elif kind == EMPTY:
            after += starts_with(at, end, '""')
        else:
            after = repeat_span(text, at, end, place, place - stride) if row and kind == TEXT else 0
            if not (after and (load8(after) == delimiter or ends_line(after))):
                after = _after_csv_text(at, end, delimiter)
                if kind == TEXT:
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
    text: int, start: int, size: int, table: int, entries: int, room: int, report: int, delimiter: int
) -> int:
    """Reads up to `room` rows that are not empty. Returns 0, or the problem of the row that it stopped at."""
    at, end, row = text + start, text + size, 0
    while at < end and row < room:
        after = _after_empty_cells(at, end, delimiter)
        if not ends_line(after):
            after = _scan_cells(text, at, end, table, entries, row, report, delimiter)
            if after < 0:
                return reported(text, at, row, report, after)
            row += 1
        at = after + 1
    return reported(text, at, row, report, 0)
