"""What the kernels that read rows share: a table with an entry for each column, and the reading of a cell.

The text ends with a line end, so no scan within a line can pass it. A kernel stops before the first row that
does not fit its table, and says why; the caller makes a new table, or an error, of that row.
"""

from tfutils.jit.kernels import helper
from tfutils.jit.primitives import (
    is_below,
    leading_zeros,
    load8,
    load64,
    narrow_float,
    same_bytes,
    shift_right,
    starts_with,
    store32,
    store64,
)
from tfutils.logging.formats.numbers import (
    FLOAT_INFINITY,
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
    store_sized,
    word,
)

# A guessed type is one that no spec gave. It takes only what it holds exactly, so that it can be widened.
# A column is UNSEEN while it has had only missing values, and takes no others.
INTEGER, GUESSED_INTEGER, FLOAT, GUESSED_FLOAT, UNSEEN, TEXT, ROW_NUMBER, EMPTY = range(8)
MISFIT, NOT_A_NUMBER, FRACTION, OUT_OF_RANGE, ROUNDED, INEXACT, MISSING, OPEN_QUOTE = range(-1, -9, -1)

# An entry. Row r of its column is at PLACE + r * STRIDE. JSON Lines alone uses the last four words.
KIND, SIZE, PLACE, STRIDE, TAKES_MISSING, MOST_NEGATIVE, MOST_POSITIVE = range(7)
KEY, KEY_SIZE, PATTERN, SEEN, ENTRY_WORDS = range(7, 12)
# The report: how many rows were read, where the next starts, and where and in which entry it failed.
ROWS, NEXT_ROW, PROBLEM_AT, PROBLEM_ENTRY, ATTEMPTS, REPORT_WORDS = range(6)
SPAN_BITS = 32  # a text is stored as its offset, then this many bits of length

ENTRY_BYTES = 8 * ENTRY_WORDS
SPACE, QUOTE, _TAB, _NEWLINE, _RETURN = b' "\t\n\r'
_SHORTENED_FROM = 10**11  # spreadsheets save longer integers as 1.23457E+11
_COMMA = ord(",")
_ONE = 0x3FF << 52
_NAN_WORD, _INF_WORD, _INFINITY_WORD, _TRUE_WORD, _FALSE_WORD = (
    int.from_bytes(word, "big") for word in (b"nan", b"inf", b"infinity", b"true", b"false")
)


@helper
def ends_line(at: int) -> int:
    return (load8(at) == _NEWLINE) | (load8(at) == _RETURN)


@helper
def after_spaces(at: int, delimiter: int) -> int:
    while load8(at) <= SPACE and (load8(at) == SPACE or load8(at) == _TAB != delimiter):
        at += 1
    return at


@helper
def after_digits(at: int) -> int:
    while ZERO <= load8(at) <= NINE:
        at += 1
    return at


@helper
def _parse_word(at: int) -> tuple[int, int]:
    """`bits, after` for nan, inf, infinity, true or false, in any letter case."""
    letters, start = 0, at
    while at - start < 8 and 0x61 <= load8(at) | LOWER_CASE <= 0x7A:
        letters = letters << 8 | load8(at) | LOWER_CASE
        at += 1
    if letters == _NAN_WORD:
        return NAN, at
    if letters == _INF_WORD or letters == _INFINITY_WORD:  # noqa: SIM109
        return INFINITY, at
    if letters == _TRUE_WORD:
        return _ONE, at
    return 0, (at if letters == _FALSE_WORD else start)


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
    if after - at > 15 and word(entry, KIND) == GUESSED_FLOAT:
        value, after_value = parse_unsigned(at, end)
        is_rounded = after_value == after and value and value << leading_zeros(value) << 53
        if is_rounded or (after_value == at and after_digits(at) == after):  # or past 64 bits
            return INEXACT
    if word(entry, SIZE) == 8:
        store64(place, bits | (SIGN if is_negative else 0))
        return OUT_OF_RANGE if is_finite and bits == INFINITY else after
    single = narrow_float(bits & MAGNITUDE)
    store32(place, single | is_negative << 31)
    return OUT_OF_RANGE if is_finite and single == FLOAT_INFINITY else after


@helper
def _scan_number(at: int, end: int, entry: int, place: int) -> int:
    is_negative = int(load8(at) == MINUS)
    if is_negative or load8(at) == PLUS:
        at += 1
    kind = word(entry, KIND)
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
    if is_below(word(entry, MOST_NEGATIVE if is_negative else MOST_POSITIVE), value):
        return OUT_OF_RANGE
    store_sized(place, 0 - value if is_negative else value, word(entry, SIZE))
    return after


@helper
def _scan_quoted_number(at: int, end: int, entry: int, place: int) -> int:
    after = _scan_number(after_spaces(at + 1, 0), end, entry, place)
    if after < 0:
        return after
    after = after_spaces(after, 0)
    return after + 1 if load8(after) == QUOTE else NOT_A_NUMBER


@helper
def scan_number(at: int, end: int, entry: int, place: int) -> int:
    """Stores the number, and returns its end or a problem. Most cells are one digit, and cost no call."""
    digit = load8(at) - ZERO
    largest = min(word(entry, MOST_POSITIVE) & 0xF, 9)  # 0 for a float, and 1 for a bool
    if 0 <= digit <= largest and load8(at + 1) <= _COMMA:
        store_sized(place, digit, word(entry, SIZE))
        return at + 1
    if word(entry, KIND) >= FLOAT and starts_with(at, end, "0.0") and load8(at + 3) <= _COMMA:
        store_sized(place, 0, word(entry, SIZE))
        return at + 3
    if load8(at) == QUOTE:
        return _scan_quoted_number(at, end, entry, place)
    return _scan_number(at, end, entry, place)


@helper
def store_missing(after: int, entry: int, place: int) -> int:
    """For an empty cell or a null, which is how pandas and polars write NaN."""
    size = word(entry, SIZE)
    store_sized(place, NAN if size == 8 else narrow_float(NAN), size)
    return after if word(entry, TAKES_MISSING) else MISSING


@helper
def repeat_span(text: int, at: int, end: int, place: int, above: int) -> int:
    """If the text of the row above stands here too, stores its span and returns its end; else 0.

    The caller sees that the cell ends there. Runs of one text thus show as equal numbers.
    """
    span = load64(above)
    size = span & 0xFFFFFFFF
    earlier = text + (span >> SPAN_BITS)
    if size < 8 <= end - at:  # an episode's number costs no call
        if (load64(earlier) ^ load64(at)) & ((1 << 8 * size) - 1):
            return 0
    elif size >= end - at or not same_bytes(earlier, at, size):
        return 0
    store64(place, span)
    return at + size


@helper
def store_span(text: int, at: int, after: int, place: int) -> int:
    store64(place, (at - text) << SPAN_BITS | (after - at))
    return after


@helper
def reported(text: int, at: int, rows: int, report: int, problem: int) -> int:
    store64(report + 8 * ROWS, rows)
    store64(report + 8 * NEXT_ROW, at - text)
    return problem
