"""Numbers in memory, and to decimal text and back, exactly, for use inside kernels.

Floats travel as their bits. Both directions multiply by a power of five kept to 128 bits; for reading, that
is the Eisel-Lemire algorithm. A `put_` function writes at most `NUMBER_BYTES` and returns the end.
"""

import struct

from tfutils.jit.kernels import helper
from tfutils.jit.primitives import (
    copy,
    divide,
    is_below,
    leading_zeros,
    load8,
    load16,
    load32,
    load64,
    multiply_high,
    narrow_float,
    put,
    scratch,
    shift_right,
    store8,
    store16,
    store32,
    store64,
    strtod,
    table,
    widen_float,
)

NUMBER_BYTES = 25
SIGN = -(1 << 63)
MAGNITUDE = (1 << 63) - 1
INFINITY = 0x7FF << 52
FLOAT_INFINITY = 0xFF << 23
NAN = 0xFFF << 51
ZERO, NINE, PLUS, MINUS, POINT, LETTER_E = b"09+-.e"
LOWER_CASE = 0x20

_FRACTION = (1 << 52) - 1
_EACH_BYTE = 0x0101010101010101
_LOWEST_POWER, _HIGHEST_POWER = -342, 342
_DECISIVE_DIGITS = 800  # no midpoint between two doubles has more


@helper
def word(address: int, index: int) -> int:
    return load64(address + 8 * index)


@helper
def load_sized(at: int, size: int) -> int:
    return load64(at) if size == 8 else load32(at) if size == 4 else load16(at) if size == 2 else load8(at)


@helper
def store_sized(at: int, value: int, size: int) -> int:
    if size == 8:
        return store64(at, value)
    return store32(at, value) if size == 4 else store16(at, value) if size == 2 else store8(at, value)


@table
def _powers_of_five() -> bytes:
    """The leading 128 bits of each, as an upper and a lower word."""
    words = []
    for exponent in range(_LOWEST_POWER, _HIGHEST_POWER + 1):
        power = 5 ** abs(exponent)
        if exponent >= 0:
            power <<= 128
        else:
            precision = power.bit_length() + 127 if exponent >= -27 else 2 * power.bit_length() + 128
            power = (1 << precision) // power + 1
        words += divmod(power >> (power.bit_length() - 128), 1 << 64)
    return struct.pack(f"{len(words)}Q", *words)


@table
def _powers_of_ten() -> bytes:
    return struct.pack("20Q", *(10**exponent for exponent in range(20)))


@helper
def power_of_ten(exponent: int) -> int:
    return load64(_powers_of_ten() + 8 * exponent)


@helper
def _times_power_of_ten(value: int, exponent: int) -> tuple[int, int, int]:
    """`value * 10**exponent` as `(high + low / 2**64) * 2**scale`; `high` has 63 or 64 bits."""
    entry = _powers_of_five() + 16 * (exponent - _LOWEST_POWER)
    zeros = leading_zeros(value)
    value <<= zeros
    carried = multiply_high(value, load64(entry + 8))
    low = value * load64(entry) + carried
    high = multiply_high(value, load64(entry)) + is_below(low, carried)
    return high, low, ((217706 * exponent) >> 16) + 1 - zeros


@helper
def decimal_to_double(digits: int, exponent: int) -> int:
    """The double nearest to `digits * 10**exponent`, for at most 19 digits."""
    if digits == 0 or exponent < _LOWEST_POWER:
        return 0
    if exponent > 308:
        return INFINITY
    high, low, scale = _times_power_of_ten(digits, exponent)
    dropped = 9 + shift_right(high, 63)
    biased = scale + dropped + 1076
    if biased <= 0:
        dropped += 1 - biased
        biased = 1
        if dropped > 63:
            return 0
    mantissa = shift_right(high, dropped)  # with one bit to round by
    if -4 <= exponent <= 23 and is_below(low, 2) and mantissa & 3 == 1 and mantissa << dropped == high:
        mantissa -= 1  # a tie goes to the even neighbour
    return INFINITY if biased > 2046 else ((biased - 1) << 52) + ((mantissa + 1) >> 1)


@helper
def _rounded(mantissa: int, binary_exponent: int, exponent: int) -> int:
    """The integer nearest to `mantissa * 2**binary_exponent * 10**exponent`, which is from 1/2 to 10**18."""
    high, low, scale = _times_power_of_ten(mantissa, exponent)
    dropped = -(scale + binary_exponent) - 1
    halves = shift_right(high, dropped)
    if low == 0 and halves & 3 == 1 and halves << dropped == high:
        halves -= 1
    return shift_right(halves + 1, 1)


@helper
def decimal_digits(bits: int, is_single: int, fewest: int) -> tuple[int, int, int]:
    """`digits, count, exponent` of a finite double above zero, which is `d.ddd * 10**exponent`.

    It is rounded to `fewest` digits, or to as many more as it takes to read back as the same double, or with
    `is_single` as the same float.
    """
    mantissa, binary_exponent = bits & _FRACTION, max(bits >> 52, 1) - 1075
    if bits >> 52:
        mantissa += 1 << 52
    estimate = ((binary_exponent + 63 - leading_zeros(mantissa)) * 78913) >> 18  # exact, or one too low
    count = fewest
    while True:
        exponent = estimate
        digits = _rounded(mantissa, binary_exponent, count - 1 - exponent)
        if digits >= power_of_ten(count):
            exponent += 1
            digits = _rounded(mantissa, binary_exponent, count - 1 - exponent)
        back = decimal_to_double(digits, exponent + 1 - count)
        if count >= 17 or (widen_float(narrow_float(back)) if is_single else back) == bits:
            break
        # A normal double that has a form of 15 digits or fewer shows it at 15, followed by zeros.
        count = count + 1 if is_single or not bits >> 52 else max(count + 1, 15)
    while count > fewest and divide(digits, 10) * 10 == digits:
        digits = divide(digits, 10)
        count -= 1
    return digits, count, exponent


@helper
def put_digits(out: int, value: int, count: int) -> int:
    """Writes the last `count` digits of an unsigned integer."""
    for index in range(count - 1, -1, -1):
        rest = divide(value, 10)
        store8(out + index, ZERO + value - rest * 10)
        value = rest
    return out + count


@helper
def put_unsigned(out: int, value: int) -> int:
    count = 1
    while count < 20 and not is_below(value, power_of_ten(count)):
        count += 1
    return put_digits(out, value, count)


@helper
def put_integer(out: int, value: int) -> int:
    if value < 0:
        out = store8(out, MINUS)
        value = 0 - value
    return put_unsigned(out, value)


@helper
def put_scientific(out: int, bits: int, is_single: int) -> int:
    """Writes a double's bits as `%.6e`, or with more digits if it would not read back."""
    if bits < 0:
        out = store8(out, MINUS)
    bits &= MAGNITUDE
    if bits == 0:
        return put(out, "0.000000e+00")
    if bits >= INFINITY:
        return put(out, "inf") if bits == INFINITY else put(out, "nan")
    digits, count, exponent = decimal_digits(bits, is_single, 7)
    end = put_digits(out + 1, digits, count)
    store8(store8(out, load8(out + 1)), POINT)
    end = store8(store8(end, LETTER_E), MINUS if exponent < 0 else PLUS)
    return put_digits(end, abs(exponent), 2 if abs(exponent) < 100 else 3)


@helper
def parse_unsigned(at: int, end: int) -> tuple[int, int]:
    """`value, after` for a run of digits. `after` is `at` if there is none, or it is past 64 bits."""
    value, start = 0, at
    while at < end and ZERO <= load8(at) <= NINE:
        digit = load8(at) - ZERO
        if multiply_high(value, 10) or is_below(value * 10 + digit, digit):
            return 0, start
        value = value * 10 + digit
        at += 1
    return value, at


@helper
def _parse_exponent(at: int, end: int) -> tuple[int, int]:
    if at + 1 >= end or load8(at) | LOWER_CASE != LETTER_E:
        return 0, at
    sign = load8(at + 1)
    start = after = at + 2 if sign == PLUS or sign == MINUS else at + 1  # noqa: SIM109
    value = 0
    while after < end and ZERO <= load8(after) <= NINE:
        value = min(value * 10 + load8(after) - ZERO, 1 << 40)
        after += 1
    return (-value if sign == MINUS else value), (after if after > start else at)


@helper
def _long_decimal_to_double(at: int, end: int, exponent: int) -> int:
    """For the digits `0.ddd * 10**exponent`. The point depends on the locale, so it is left out."""
    start = out = scratch()
    while at < end:
        byte = load8(at)
        if byte != POINT and (byte != ZERO or out > start):
            if out - start < _DECISIVE_DIGITS:
                out = store8(out, byte)
            elif byte != ZERO:
                copy(out - 1, at, 1)
        at += 1
    store8(put_integer(store8(out, LETTER_E), exponent - (out - start)), 0)
    return strtod(start)


@helper
def _append_digits(value: int, at: int, end: int) -> tuple[int, int]:
    """`value, after` for a run of digits that go on from those of `value`. It wraps around."""
    while at < end and ZERO <= load8(at) <= NINE:
        value = value * 10 + load8(at) - ZERO
        at += 1
    return value, at


@helper
def _append_eight_digits(value: int, at: int, end: int) -> tuple[int, int]:
    """The same, for the next eight bytes at once if they are all digits."""
    eight = load64(at) ^ ZERO * _EACH_BYTE if end - at >= 8 else -1
    if (eight | (eight + 6 * _EACH_BYTE)) & ~(0x0F * _EACH_BYTE):
        return value, at
    pairs = (eight * 10 + (eight >> 8)) & 0x00FF00FF00FF00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return value * 10**8 + ((fours * 10**4 + (fours >> 32)) & 0xFFFFFFFF), at + 8


@helper
def parse_double(at: int, end: int) -> tuple[int, int]:
    """`bits, after` for an unsigned decimal such as `1`, `.5` or `2.e-3`; `0, at` if there is none."""
    digits, stop = _append_digits(0, at, end)
    count, decimals = stop - at, 0
    if stop < end and load8(stop) == POINT:
        fraction = stop + 1
        digits, stop = _append_eight_digits(digits, fraction, end)
        digits, stop = _append_digits(digits, stop, end)
        decimals = stop - fraction
    count += decimals
    if not count:
        return 0, at
    exponent, after = _parse_exponent(stop, end)
    while count > 19 and load8(at) <= ZERO:  # leading zeros do not count, nor does a point among them
        count -= load8(at) == ZERO
        at += 1
    if count > 19:
        return _long_decimal_to_double(at, stop, exponent - decimals + count), after
    return decimal_to_double(digits, exponent - decimals), after
