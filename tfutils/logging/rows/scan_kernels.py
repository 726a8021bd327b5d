"""The kernels that read rows of text into packed events, led by a table with an entry for each column.

The text ends with a line end, so no scan within a line can pass it. A kernel stops before the first row that
does not fit its table, and says why; the caller makes a new table, or an error, of that row.
"""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import (
    is_below,
    leading_zeros,
    load8,
    load64,
    narrow_float,
    same_bytes,
    shift_right,
    starts_with,
    store8,
    store16,
    store32,
    store64,
)
from tfutils.logging.numbers import (
    INFINITY,
    LETTER_E,
    LOWER_CASE,
    MAGNITUDE,
    MINUS,
    NAN,
    NINE,
    PLUS,
    POINT,
    SIGN,
    ZERO,
    parse_double,
    parse_unsigned,
)

# A guessed type is one that no spec gave. It takes only what it holds exactly, so that the caller can widen it.
INTEGER, GUESSED_INTEGER, FLOAT, GUESSED_FLOAT, TEXT, IGNORED, EMPTY = range(7)
MISFIT, NOT_A_NUMBER, FRACTION, OUT_OF_RANGE, ROUNDED, INEXACT, OPEN_QUOTE = range(-1, -8, -1)

# An entry. Row r of its column is at PLACE + r * STRIDE. JSON Lines alone uses the last four words.
KIND, SIZE, PLACE, STRIDE, MOST_NEGATIVE, MOST_POSITIVE, KEY, KEY_SIZE, PATTERN, SEEN, ENTRY_WORDS = range(11)
# The report: how many rows were read, where the next starts, and where and in which entry it failed.
ROWS, NEXT_ROW, PROBLEM_AT, PROBLEM_ENTRY, ATTEMPTS, REPORT_WORDS = range(6)
SPAN_BITS = 32  # a text is stored as its offset, then this many bits of length
ELEMENT = ord("#")  # in a pattern such as [[#,#],[#,#]]

_ENTRY_BYTES = 8 * ENTRY_WORDS
_SPACE, _TAB, _NEWLINE, _RETURN, _QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE = b' \t\n\r"\\,:{}'
_CLOSE_LIST = ord("]")
_SINGLE_INFINITY = 0xFF << 23
_SHORTENED_FROM = 10**11  # spreadsheets save longer integers as 1.23457E+11
_SEARCHED_KEYS = 256  # more keys than this, in a new order, are cheaper to bind by a new table


@helper
def _word(address: int, index: int) -> int:
    return load64(address + 8 * index)


@helper
def _ends_line(at: int) -> int:
    return (load8(at) == _NEWLINE) | (load8(at) == _RETURN)


@helper
def _after_spaces(at: int, delimiter: int) -> int:
    while load8(at) <= _SPACE and (load8(at) == _SPACE or load8(at) == _TAB != delimiter):
        at += 1
    return at


@helper
def _parse_word(at: int) -> tuple[int, int]:
    """`bits, after` for nan, inf, infinity, true or false, in any letter case."""
    word, start = 0, at
    while at - start < 8 and 0x61 <= load8(at) | LOWER_CASE <= 0x7A:
        word = word << 8 | load8(at) | LOWER_CASE
        at += 1
    if word == _NAN_WORD:
        return NAN, at
    if word == _INF_WORD or word == _INFINITY_WORD:  # noqa: SIM109
        return INFINITY, at
    if word == _TRUE_WORD:
        return _ONE, at
    return 0, (at if word == _FALSE_WORD else start)


_ONE = 0x3FF << 52
_NAN_WORD, _INF_WORD, _INFINITY_WORD, _TRUE_WORD, _FALSE_WORD = (
    int.from_bytes(word, "big") for word in (b"nan", b"inf", b"infinity", b"true", b"false")
)


@helper
def _parse_as_integer(at: int, end: int) -> tuple[int, int]:
    """`value, after or problem` for an integer that is not plain digits: 3.0, 3e2 or true."""
    value, after = parse_unsigned(at, end)
    if after > at and load8(after) == POINT:
        after += 1
        while load8(after) == ZERO:
            after += 1
        if not ZERO <= load8(after) <= NINE and load8(after) | LOWER_CASE != LETTER_E:
            return value, after
    bits, after = parse_double(at, end)
    if after == at:
        bits, after = _parse_word(at)
    if after == at:
        return 0, NOT_A_NUMBER
    if bits == 0:
        return 0, after
    exponent, mantissa = (bits >> 52) - 1023, bits << 11 | SIGN
    if exponent > 63:
        return 0, OUT_OF_RANGE
    if exponent < 0 or mantissa << exponent << 1:
        return 0, FRACTION
    value = shift_right(mantissa, 63 - exponent)
    return value, (ROUNDED if exponent > 52 or (value >= _SHORTENED_FROM and after - at < 20) else after)


@helper
def _scan_float(at: int, end: int, entry: int, place: int, is_negative: int) -> int:
    bits, after = parse_double(at, end)
    is_finite = after > at
    if not is_finite:
        bits, after = _parse_word(at)
        if after == at:
            return NOT_A_NUMBER
    if after - at > 15 and _word(entry, KIND) == GUESSED_FLOAT:
        value, after_digits = parse_unsigned(at, end)
        if after_digits == after and value and value << leading_zeros(value) << 53:
            return INEXACT
    if _word(entry, SIZE) == 8:
        store64(place, bits | (SIGN if is_negative else 0))
        return OUT_OF_RANGE if is_finite and bits == INFINITY else after
    single = narrow_float(bits & MAGNITUDE)
    store32(place, single | is_negative << 31)
    return OUT_OF_RANGE if is_finite and single == _SINGLE_INFINITY else after


@helper
def _scan_number(at: int, end: int, entry: int, place: int) -> int:
    """Stores the number, and returns its end or a problem."""
    is_negative = int(load8(at) == MINUS)
    if is_negative or load8(at) == PLUS:
        at += 1
    kind = _word(entry, KIND)
    if kind >= FLOAT:
        return _scan_float(at, end, entry, place, is_negative)
    value, after = 0, at
    while after - at < 18 and ZERO <= load8(after) <= NINE:
        value = value * 10 + load8(after) - ZERO
        after += 1
    if after - at == 18:
        value, after = parse_unsigned(at, end)
    if after == at or load8(after) == POINT or load8(after) | LOWER_CASE == LETTER_E:
        if kind == GUESSED_INTEGER and load8(at) <= NINE:
            return FRACTION
        value, after = _parse_as_integer(at, end)
        if after < 0:
            return after
    if is_below(_word(entry, MOST_NEGATIVE if is_negative else MOST_POSITIVE), value):
        return OUT_OF_RANGE
    value, size = 0 - value if is_negative else value, _word(entry, SIZE)
    if size == 8:
        store64(place, value)
    elif size == 4:
        store32(place, value)
    elif size == 2:
        store16(place, value)
    else:
        store8(place, value)
    return after


@helper
def _scan_quotable_number(at: int, end: int, entry: int, place: int) -> int:
    if load8(at) != _QUOTE:
        return _scan_number(at, end, entry, place)
    after = _scan_number(_after_spaces(at + 1, 0), end, entry, place)
    if after < 0:
        return after
    after = _after_spaces(after, 0)
    return after + 1 if load8(after) == _QUOTE else NOT_A_NUMBER


@helper
def _store_span(text: int, at: int, after: int, place: int, earlier: int) -> int:
    """A text that repeats the row above gets that row's span, so that runs show as equal numbers."""
    span = (at - text) << SPAN_BITS | (after - at)
    if earlier:
        above = load64(earlier)
        if above & 0xFFFFFFFF == after - at and same_bytes(text + (above >> SPAN_BITS), at, after - at):
            span = above
    store64(place, span)
    return after


@helper
def _after_json_scalar(at: int) -> int:
    if load8(at) != _QUOTE:
        start = at
        while load8(at) > _SPACE and load8(at) != _COMMA and load8(at) | LOWER_CASE != _CLOSE:  # nor ]
            at += 1
        return at if at > start else MISFIT
    at += 1
    while load8(at) != _QUOTE:
        if load8(at) == _BACKSLASH:
            at += 1
        if load8(at) < _SPACE:
            return MISFIT
        at += 1
    return at + 1


@helper
def _scan_json_value(text: int, at: int, end: int, entry: int, row: int, report: int) -> int:
    pattern, stride = _word(entry, PATTERN), _word(entry, STRIDE)
    place = _word(entry, PLACE) + row * stride
    while load8(pattern):
        at = _after_spaces(at, 0)
        if load8(pattern) != ELEMENT:
            after = at + 1 if load8(at) == load8(pattern) else MISFIT
        else:
            if _word(entry, KIND) != TEXT:
                after = _scan_quotable_number(at, end, entry, place)
            else:
                after = _after_json_scalar(at)
                if after > 0:
                    _store_span(text, at, after, place, place - stride if row else 0)
            place += _word(entry, SIZE)
        if after < 0:
            store64(report + 8 * PROBLEM_AT, at - text)
            return after
        at = after
        pattern += 1
    return at


@helper
def _has_key(at: int, end: int, entry: int) -> int:
    size = _word(entry, KEY_SIZE)
    return same_bytes(at, _word(entry, KEY), size) if size < end - at else 0


@helper
def _scan_object(text: int, at: int, end: int, table: int, entries: int, row: int, report: int) -> int:
    attempt = _word(report, ATTEMPTS) + 1
    store64(report + 8 * ATTEMPTS, attempt)
    for position in range(entries):
        if load8(at) != (_COMMA if position else _OPEN):
            return MISFIT
        at, index = _after_spaces(at + 1, 0), position
        if not _has_key(at, end, table + index * _ENTRY_BYTES):
            index = 0 if entries <= _SEARCHED_KEYS else entries
            while index < entries and not _has_key(at, end, table + index * _ENTRY_BYTES):
                index += 1
            if index == entries:
                return MISFIT
        entry = table + index * _ENTRY_BYTES
        at = _after_spaces(at + _word(entry, KEY_SIZE), 0)
        if load8(at) != _COLON or _word(entry, SEEN) == attempt:
            return MISFIT
        store64(entry + 8 * SEEN, attempt)
        at = _scan_json_value(text, at + 1, end, entry, row, report)
        if at < 0:
            store64(report + 8 * PROBLEM_ENTRY, index)
            return at
        at = _after_spaces(at, 0)
    if load8(at) != _CLOSE:
        return MISFIT
    at = _after_spaces(at + 1, 0)
    return at if _ends_line(at) else MISFIT


@helper
def _stop(text: int, at: int, rows: int, report: int, problem: int) -> int:
    store64(report + 8 * ROWS, rows)
    store64(report + 8 * NEXT_ROW, at - text)
    return problem


@kernel
def scan_json_lines(
    text: int, start: int, size: int, table: int, entries: int, room: int, report: int
) -> int:
    """Reads up to `room` rows. Returns 0, or the problem of the row that it stopped at."""
    at, end, row = text + start, text + size, 0
    while at < end and row < room:
        after = _after_spaces(at, 0)
        if not _ends_line(after):
            after = _scan_object(text, after, end, table, entries, row, report)
            if after < 0:
                return _stop(text, at, row, report, after)
            row += 1
        at = after + 1
    return _stop(text, at, row, report, 0)


@helper
def _after_csv_text(at: int, end: int, delimiter: int) -> int:
    if load8(at) != _QUOTE:
        while load8(at) != delimiter and not _ends_line(at):
            at += 1
        return at
    at += 1
    while at < end:
        if starts_with(at, end, '""'):
            at += 1
        elif load8(at) == _QUOTE:
            return at + 1
        at += 1
    return OPEN_QUOTE


@helper
def _scan_cells(
    text: int, at: int, end: int, table: int, entries: int, row: int, report: int, delimiter: int
) -> int:
    for index in range(entries):
        entry = table + index * _ENTRY_BYTES
        kind, stride = _word(entry, KIND), _word(entry, STRIDE)
        place = _word(entry, PLACE) + row * stride
        at = after = _after_spaces(at, delimiter)
        if kind < TEXT:
            after = _scan_quotable_number(at, end, entry, place)
        elif kind == EMPTY:
            after += starts_with(at, end, '""')
        else:
            after = _after_csv_text(at, end, delimiter)
            if kind == TEXT and after > 0:
                _store_span(text, at, after, place, place - stride if row else 0)
        if after > 0 and load8(after) == delimiter:
            at = after + 1
            continue
        if after > 0:
            after = _after_spaces(after, delimiter)
            if load8(after) == delimiter:
                at = after + 1
                continue
            if _ends_line(after):
                return after if index == entries - 1 else MISFIT
            after = NOT_A_NUMBER if kind < TEXT else MISFIT
        store64(report + 8 * PROBLEM_AT, at - text)
        store64(report + 8 * PROBLEM_ENTRY, index)
        return after
    at = _after_empty_cells(at, end, delimiter)
    return at if _ends_line(at) else MISFIT


@helper
def _after_empty_cells(at: int, end: int, delimiter: int) -> int:
    while True:
        at = _after_spaces(at, delimiter)
        at += starts_with(at, end, '""')
        if load8(at) != delimiter:
            return at
        at += 1


@kernel
def scan_csv(
    text: int, start: int, size: int, table: int, entries: int, room: int, report: int, delimiter: int
) -> int:
    """As `scan_json_lines`. Rows of empty cells are passed over."""
    at, end, row = text + start, text + size, 0
    while at < end and row < room:
        after = _after_empty_cells(at, end, delimiter)
        if not _ends_line(after):
            after = _scan_cells(text, at, end, table, entries, row, report, delimiter)
            if after < 0:
                return _stop(text, at, row, report, after)
            row += 1
        at = after + 1
    return _stop(text, at, row, report, 0)
