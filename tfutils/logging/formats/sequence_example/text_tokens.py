"""The tokens of protobuf's text format, for use inside kernels. A parser gives 0 for `after` if it fails."""

# Kernels have no `in`.
# ruff: noqa: SIM109

from tfutils.jit.kernels import helper
from tfutils.jit.primitives import is_below, load8, shift_right, starts_with, store8, table
from tfutils.logging.formats.numbers import (
    INFINITY,
    LOWER_CASE,
    MINUS,
    NAN,
    NINE,
    POINT,
    SIGN,
    ZERO,
    parse_double,
    parse_unsigned,
)

SPACE, TAB, NEWLINE, RETURN, HASH, QUOTE, APOSTROPHE, BACKSLASH, UNDERSCORE = b" \t\n\r#\"'\\_"
LETTER_A, LETTER_F, LETTER_U, CAPITAL_U, LETTER_X, LETTER_Z = b"afuUxz"
_INF, _INFINITY, _NAN = (int.from_bytes(word, "big") for word in (b"inf", b"infinity", b"nan"))


@helper
def peek(at: int, end: int) -> int:
    return load8(at) if at < end else -1


@helper
def skip_space(at: int, end: int) -> int:
    """Also skips comments."""
    while at < end:
        byte = load8(at)
        if byte == HASH:
            while at < end and load8(at) != NEWLINE:
                at += 1
        elif byte == SPACE or TAB <= byte <= RETURN:
            at += 1
        else:
            break
    return at


@helper
def continues_token(at: int, end: int) -> int:
    byte = peek(at, end)
    return (
        LETTER_A <= byte | LOWER_CASE <= LETTER_Z
        or ZERO <= byte <= NINE
        or byte == UNDERSCORE
        or byte == POINT
    )


@helper
def _parse_digits(at: int, end: int, bits: int) -> tuple[int, int]:
    """Octal or hexadecimal digits, as many as fit in 64 bits; `after` is `at` if there are none."""
    value = 0
    while at < end and shift_right(value, 64 - bits) == 0:
        byte = load8(at)
        digit = byte - ZERO if byte <= NINE else (byte | LOWER_CASE) - LETTER_A + 10
        if not (10 if byte > NINE else 0) <= digit < 1 << bits:
            break
        value = value << bits | digit
        at += 1
    return value, at


@helper
def parse_int64(at: int, end: int) -> tuple[int, int]:
    is_negative = peek(at, end) == MINUS
    if is_negative:
        at = skip_space(at + 1, end)
    if peek(at, end) == ZERO and continues_token(at + 1, end):
        is_hex = load8(at + 1) | LOWER_CASE == LETTER_X
        at += 2 * is_hex
        value, after = _parse_digits(at, end, 3 + is_hex)
    else:
        value, after = parse_unsigned(at, end)
    if after == at or continues_token(after, end) or not is_below(value, SIGN + is_negative):
        return 0, 0
    return (0 - value if is_negative else value), after


@helper
def parse_float(at: int, end: int) -> tuple[int, int]:
    """Gives a double's bits."""
    if starts_with(at, end, "0.000000e+00,"):  # most of a real log
        return 0, at + 12
    sign = 0
    if peek(at, end) == MINUS:
        sign, at = SIGN, skip_space(at + 1, end)
    bits, after = parse_double(at, end)
    if after == at:
        word = 0
        while after < min(end, at + 8) and LETTER_A <= load8(after) | LOWER_CASE <= LETTER_Z:
            word = word << 8 | load8(after) | LOWER_CASE
            after += 1
        if word != _INF and word != _INFINITY and word != _NAN:
            return 0, 0
        bits = NAN if word == _NAN else INFINITY
    elif load8(at) == ZERO and ZERO <= peek(at + 1, end) <= NINE:  # it would be octal
        return 0, 0
    after += peek(after, end) | LOWER_CASE == LETTER_F
    return bits | sign, (0 if continues_token(after, end) else after)


@table
def _escapes() -> bytes:
    meanings = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
    return bytes(meanings.get(letter, 0) for letter in range(256))


@helper
def _put_utf8(out: int, code: int) -> int:
    if code < 0x80:
        return store8(out, code)
    trailing = 1 if code < 0x800 else 2 if code < 0x10000 else 3
    out = store8(out, 0xFF80 >> trailing | code >> 6 * trailing)
    for index in range(trailing - 1, -1, -1):
        out = store8(out, 0x80 | code >> 6 * index & 0x3F)
    return out


@helper
def _parse_escape(at: int, end: int, out: int) -> tuple[int, int]:
    """`out, after` for what follows a backslash."""
    letter = load8(at)
    if load8(_escapes() + letter):
        return store8(out, load8(_escapes() + letter)), at + 1
    is_unicode = letter | LOWER_CASE == LETTER_U
    is_hex = is_unicode or letter | LOWER_CASE == LETTER_X
    digits = 8 if letter == CAPITAL_U else 4 if is_unicode else 2 if is_hex else 3
    at += is_hex
    code, after = _parse_digits(at, min(end, at + digits), 3 + is_hex)
    if not is_unicode:
        return store8(out, code), (after if after > at and code < 256 else 0)
    if after - at < digits or code > 0x10FFFF:
        return out, 0
    if code >> 10 == 0xD800 >> 10 and starts_with(after, end, "\\u"):
        low, after = _parse_digits(after + 2, min(end, after + 6), 4)
        code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF) if low >> 10 == 0xDC00 >> 10 else code
    return _put_utf8(out, code), (0 if 0xD800 <= code < 0xE000 else after)


@helper
def parse_string(at: int, end: int, out: int) -> tuple[int, int]:
    """`out, after` for one quoted string, or several in a row, which are joined."""
    after = 0
    while peek(at, end) == QUOTE or peek(at, end) == APOSTROPHE:
        quote = load8(at)
        at += 1
        while peek(at, end) != quote:
            if at + 1 >= end or load8(at) == NEWLINE:
                return out, 0
            if load8(at) == BACKSLASH:
                out, at = _parse_escape(at + 1, end, out)
                if not at:
                    return out, 0
            else:
                out = store8(out, load8(at))
                at += 1
        after = at = skip_space(at + 1, end)
    return out, after
