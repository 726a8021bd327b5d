"""The kernel that checks a whole SequenceExample and lists its entries.

The survey is strict: a field that a SequenceExample does not have, or has only once, would be lost.
"""

# Kernels have no `in`.
# ruff: noqa: SIM109

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import copy, load8, load64, starts_with, store8, store32, store64
from tfutils.logging.formats.interface import MAX_FEATURES, MAX_LINE_BYTES
from tfutils.logging.formats.numbers import word
from tfutils.logging.formats.sequence_example.codec.notes import SPECS_KEY
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    FIRST,
    FLOAT_LIST,
    INT64_LIST,
    ONE_FLOAT,
    ONE_VARINT,
    SECOND,
    read_field,
)

# The words of a table: a summary, then a row for each entry. Positions count from the message's start.
ENTRIES, EVENTS, SIGNATURE_SIZE, HAS_LISTS, MISFIT, SUMMARY_WORDS = range(6)
KEY, KEY_END, VALUE, VALUE_END, ROLE, WIDTH, STEPS, FIRST_FLOAT, FLOATS, ROW_WORDS = range(10)
# An entry's role is one of these, or for a column the tag of its kind of list.
CONTEXT, IRREGULAR = 1, 2
MAX_ENTRIES = 2 * MAX_FEATURES + 2  # a list may have a note in the context
SIGNED_BYTES = 9  # of an entry, beside its key and value
MAX_SIGNATURE_BYTES = MAX_LINE_BYTES + 64 * MAX_ENTRIES
MALFORMED, TOO_MANY = 1, 2


@helper
def are_eight_small_integers(at: int, end: int) -> int:
    return end - at >= 8 and not load64(at) & ~0x7F7F7F7F7F7F7F7F


@helper
def _count_varints(at: int, end: int) -> int:
    """-1 if one is cut or too long."""
    count = run = 0
    while are_eight_small_integers(at, end):
        at, count = at + 8, count + 8
    for address in range(at, end):
        continues = load8(address) >> 7
        count += 1 - continues
        run = (run + 1) * continues
        if run >= 10:
            return -1
    return -1 if run else count


@helper
def is_one_small_integer(at: int, end: int) -> int:
    """Whether a list goes on with the commonest feature: one integer below 128, in the last of 7 bytes."""
    return end - at >= 8 and load64(at) & 0x80FFFFFFFFFFFF == 0x00010A031A050A


@helper
def _survey_feature(at: int, end: int) -> tuple[int, int]:
    """`kind, count`. The kind is 0 if none is set; the count is -1 if the feature is malformed."""
    if at == end:
        return 0, 0
    kind, at, after = read_field(at, end)
    if after != end or (kind != INT64_LIST and kind != FLOAT_LIST and kind != BYTES_LIST):
        return 0, -1
    count = 0
    while at < end:
        tag, start, at = read_field(at, end)
        found = -1
        if kind == INT64_LIST and (tag == FIRST or tag == ONE_VARINT):
            found = _count_varints(start, at)
        elif kind == FLOAT_LIST and (tag == FIRST or tag == ONE_FLOAT) and (at - start) & 3 == 0:
            found = (at - start) >> 2
        elif kind == BYTES_LIST and tag == FIRST:
            found = 1
        if found < 0:
            return 0, -1
        count += found
    return kind, count


@helper
def _survey_entry(message: int, at: int, end: int, is_list: int, row: int, first_float: int) -> int:
    """Fills a row. Returns 0, or the address of what is malformed."""
    key = key_end = value = value_end = message
    while at < end:
        tag, start, after = read_field(at, end)
        if tag == FIRST and key == message:
            key, key_end = start, after
        elif tag == SECOND and value == message:
            value, value_end = start, after
        else:
            return at
        at = after
    role = IRREGULAR
    width = steps = floats = 0
    at = value
    while at < value_end:
        if role == INT64_LIST and width == 1 and is_one_small_integer(at, value_end):
            at, steps = at + 7, steps + 1
            continue
        tag, start, after = read_field(at, value_end) if is_list else (FIRST, at, value_end)
        kind, count = _survey_feature(start, after)
        if tag != FIRST or count < 0:
            return at
        if steps == 0 and count and key < key_end:
            role, width = kind, count
        elif kind != role or count != width:
            role = IRREGULAR
        floats += count * (kind == FLOAT_LIST)
        steps += 1
        at = after
    row = store64(store64(row, key - message), key_end - message)
    row = store64(store64(row, value - message), value_end - message)
    row = store64(store64(store64(row, role if is_list else CONTEXT), width), steps)
    store64(store64(row, first_float), floats)
    return 0


@helper
def _sign(message: int, rows: int, entries: int, events: int, signature: int) -> int:
    """Writes all that decides how the entries become columns. Returns its size, or -1 if too large."""
    out = signature
    for row in range(rows, rows + entries * 8 * ROW_WORDS, 8 * ROW_WORDS):
        role = word(row, ROLE)
        if role > IRREGULAR and word(row, STEPS) != events:
            role = IRREGULAR
            store64(row + 8 * ROLE, role)
        key, key_end = message + word(row, KEY), message + word(row, KEY_END)
        value_size = 0
        if role == CONTEXT and starts_with(key, key_end, SPECS_KEY):
            value_size = word(row, VALUE_END) - word(row, VALUE)
        if out - signature + key_end - key + value_size + SIGNED_BYTES > MAX_SIGNATURE_BYTES:
            return -1
        out = store32(store8(out, role), word(row, WIDTH) if role > IRREGULAR else value_size)
        out = copy(store32(out, key_end - key), key, key_end - key)
        out = copy(out, message + word(row, VALUE), value_size)
    return out - signature


@kernel
def survey(message: int, size: int, table: int, signature: int) -> int:
    """Returns 0, or a problem's code plus four times its position."""
    rows = table + 8 * SUMMARY_WORDS
    entries = events = floats = has_lists = 0
    at, end = message, message + size
    while at < end:
        part, start, part_end = read_field(at, end)
        if part != FIRST and part != SECOND:
            return MALFORMED + 4 * (at - message)
        has_lists |= part == SECOND
        at = start
        while at < part_end:
            if entries == MAX_ENTRIES:
                return TOO_MANY + 4 * (at - message)
            row = rows + entries * 8 * ROW_WORDS
            tag, start, after = read_field(at, part_end)
            fault = _survey_entry(message, start, after, part == SECOND, row, floats) if tag == FIRST else at
            if fault:
                return MALFORMED + 4 * (fault - message)
            if word(row, ROLE) > IRREGULAR:
                events = max(events, word(row, STEPS))
            floats += word(row, FLOATS)
            entries += 1
            at = after
    signed = _sign(message, rows, entries, events, signature)
    store64(store64(store64(store64(table, entries), events), signed), has_lists)
    return TOO_MANY if signed < 0 else 0
