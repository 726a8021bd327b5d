"""The kernel that copies a SequenceExample's lists into records. It relies on the survey's checks."""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import copy, load8, load32, load64, narrow_float, store64, widen_float
from tfutils.logging.formats.numbers import INFINITY, MAGNITUDE, store_sized, word
from tfutils.logging.formats.sequence_example.codec.survey import (
    EVENTS,
    FIRST_FLOAT,
    FLOATS,
    MISFIT,
    ROW_WORDS,
    SUMMARY_WORDS,
    VALUE,
    VALUE_END,
    WIDTH,
    are_eight_small_integers,
    is_one_small_integer,
)
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    FLOAT_LIST,
    read_field,
    read_varint,
)

# The words of a column's place. _DOUBLE_ROW is that of the note with its exact doubles, or -1.
_ROW, _IS_REWARD, _OFFSET, _STRIDE, _SIZE, _LOW, _HIGH, _DOUBLE_ROW, _PLACE_WORDS = range(9)
_BLOCK_EVENTS = 128  # whose records stay in the cache while each column is added to them


@helper
def _row(table: int, index: int) -> int:
    return table + 8 * (SUMMARY_WORDS + index * ROW_WORDS)


@helper
def _noted_doubles(message: int, note: int, count: int) -> int:
    """Where a note's bytes are; 0 unless it is one string of `count` doubles."""
    at, end = message + word(note, VALUE), message + word(note, VALUE_END)
    if at == end:
        return 0
    kind, at, end = read_field(at, end)
    if kind != BYTES_LIST or at == end:
        return 0
    _, at, after = read_field(at, end)
    return at if after == end and end - at == 8 * count else 0


@helper
def _put_doubles(out: int, at: int, end: int, exact: int) -> int:
    """Widens floats, or takes the `exact` doubles in their place. Returns 0 if the two disagree."""
    while at < end:
        bits = widen_float(load32(at))
        if exact:
            is_nan, bits = bits & MAGNITUDE > INFINITY, load64(exact)
            if narrow_float(bits) != load32(at) and not (is_nan and bits & MAGNITUDE > INFINITY):
                return 0
            exact += 8
        out, at = store64(out, bits), at + 4
    return out


@helper
def _put_integers(out: int, at: int, end: int, place: int, table: int) -> int:
    """Returns 0 if one does not fit."""
    size = word(place, _SIZE)
    while size == 8 and are_eight_small_integers(at, end):
        for index in range(8):
            out = store64(out, load8(at + index))
        at += 8
    while 0 < at < end:
        value, at = read_varint(at, end)
        if size < 8 and not word(place, _LOW) <= value <= word(place, _HIGH):
            store64(table + 8 * MISFIT, value)
            return 0
        out = store_sized(out, value, size)
    return out


@helper
def _fill_feature(message: int, at: int, list_end: int, out: int, place: int, table: int, exact: int) -> int:
    """Returns where the next feature starts, or 0."""
    _, at, end = read_field(at, list_end)
    kind, at, end = read_field(at, end)
    first = out
    while at < end and out:
        _, start, at = read_field(at, end)
        if kind == BYTES_LIST:
            out = store64(out, (start - message) | (at - start) << 32)
        elif kind != FLOAT_LIST:
            out = _put_integers(out, start, at, place, table)
        elif word(place, _SIZE) == 4:
            out = copy(out, start, at - start)
        else:
            out = _put_doubles(out, start, at, exact + out - first if exact else 0)
    return end if out else 0


@kernel
def fill(
    message: int, table: int, places: int, columns: int, records: int, rewards: int, doubles: int
) -> int:
    """Returns 0, or the number from 1 of a column whose values do not fit.

    A string becomes its position, and in the upper half its size. `doubles` is 0, or has all the floats.
    """
    events = word(table, EVENTS)
    for first in range(0, events, _BLOCK_EVENTS):
        for column in range(columns):
            place = places + 8 * _PLACE_WORDS * column
            row, stride = _row(table, word(place, _ROW)), word(place, _STRIDE)
            exact = doubles + 8 * word(row, FIRST_FLOAT) if doubles else 0
            if word(place, _DOUBLE_ROW) >= 0:
                exact = _noted_doubles(message, _row(table, word(place, _DOUBLE_ROW)), word(row, FLOATS))
                if not exact:
                    return column + 1
            target = (rewards if word(place, _IS_REWARD) else records) + word(place, _OFFSET)
            at, end = message + word(row, VALUE), message + word(row, VALUE_END)
            is_wide, event_bytes = word(place, _SIZE) == 8, 8 * word(row, WIDTH)
            for event in range(first, min(first + _BLOCK_EVENTS, events)):
                if is_wide and is_one_small_integer(at, end):
                    store64(target + event * stride, load8(at + 6))
                    at += 7
                    continue
                source = exact + event * event_bytes if exact else 0
                at = _fill_feature(message, at, end, target + event * stride, place, table, source)
                if not at:
                    return column + 1
            store64(row + 8 * VALUE, at - message)  # the next block goes on from here
    return 0
