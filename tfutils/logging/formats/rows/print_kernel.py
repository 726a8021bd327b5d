"""The kernel that prints packed events as rows of text. JSON Lines and CSV differ only in its table.

The table has an entry for each number of a row: where it is, its type, and the text that goes before it.
"""

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import copy, load8, load64, put, store8, store64, widen_float
from tfutils.logging.formats.numbers import (
    INFINITY,
    LETTER_E,
    MAGNITUDE,
    MINUS,
    POINT,
    ZERO,
    decimal_digits,
    load_sized,
    put_digits,
    put_integer,
    put_unsigned,
)

UNSIGNED, FLOAT, BOOL = b"ufb"  # NumPy's letters for the kinds of type
_KIND, _SIZE, _IS_REWARD, _OFFSET, _TEXT, _TEXT_SIZE, _ENTRY_BYTES = range(0, 56, 8)
OVERRUN = 8  # text is copied by the word, so this much more may be read and written
_QUOTE = ord('"')


@helper
def _put_decimal(out: int, bits: int, is_single: int) -> int:
    """A finite double above zero, laid out as Python does it. There is always a point or an exponent."""
    digits, count, exponent = decimal_digits(bits, is_single, 6 if is_single else 15)
    if -4 <= exponent < 0:
        end = put_digits(put(out, "0."), digits, count - exponent - 1)
    else:
        whole = exponent + 1 if 0 <= exponent < 16 else 1
        end = put_digits(out + 1, digits, count)
        while end < out + whole + 2:
            end = store8(end, ZERO)
        for index in range(whole):
            store8(out + index, load8(out + index + 1))
        store8(out + whole, POINT)
    while load8(end - 1) == ZERO and load8(end - 2) != POINT:
        end -= 1
    return end if -4 <= exponent < 16 else put_integer(store8(end, LETTER_E), exponent)


@helper
def _put_float(out: int, bits: int, is_single: int, quotes_words: int) -> int:
    magnitude = bits & MAGNITUDE
    is_quoted = quotes_words and magnitude >= INFINITY
    if is_quoted:
        out = store8(out, _QUOTE)
    if bits < 0:
        out = store8(out, MINUS)
    if magnitude == 0:
        return put(out, "0.0")
    if magnitude < INFINITY:
        return _put_decimal(out, magnitude, is_single)
    out = put(out, "Infinity") if magnitude == INFINITY else put(out, "NaN")
    return store8(out, _QUOTE) if is_quoted else out


@helper
def _put_number(out: int, at: int, kind: int, size: int, quotes_words: int) -> int:
    value = load_sized(at, size)
    if kind == FLOAT and value == 0:
        return put(out, "0.0")
    if kind == FLOAT:
        return _put_float(out, value if size == 8 else widen_float(value), size == 4, quotes_words)
    if kind == BOOL:
        return put(out, "true") if value else put(out, "false")
    if 0 <= value <= 9:
        return store8(out, ZERO + value)
    if kind == UNSIGNED:
        return put_unsigned(out, value)
    unused = 64 - 8 * size
    return put_integer(out, value << unused >> unused)


@helper
def _put_numbers(out: int, table: int, entries: int, quotes_words: int, record: int, reward: int) -> int:
    for entry in range(table, table + entries * _ENTRY_BYTES, _ENTRY_BYTES):
        text, size = load64(entry + _TEXT), load64(entry + _TEXT_SIZE)
        store64(out, load64(text))
        index = 8
        while index < size:
            store64(out + index, load64(text + index))
            index += 8
        at = (reward if load64(entry + _IS_REWARD) else record) + load64(entry + _OFFSET)
        out = _put_number(out + size, at, load64(entry + _KIND), load64(entry + _SIZE), quotes_words)
    return out


@kernel
def print_rows(out: int, table: int, entries: int, quotes_words: int, run: int, size: int) -> int:
    """Returns the size of the text. `out` has room for the longest that the rows can be.

    A run is five words (its rows, and the sizes of an opening, a closing, a record and a reward), then the
    text that opens each row, the text that closes it, the records and the rewards.
    """
    start, end = out, run + size
    while run < end:
        count, opening_size, closing_size = load64(run), load64(run + 8), load64(run + 16)
        record_size, reward_size = load64(run + 24), load64(run + 32)
        opening = run + 40
        records = opening + opening_size + closing_size
        rewards = records + count * record_size
        for row in range(count):
            out = copy(out, opening, opening_size)
            record, reward = records + row * record_size, rewards + row * reward_size
            out = _put_numbers(out, table, entries, quotes_words, record, reward)
            out = copy(out, opening + opening_size, closing_size)
        run = rewards + count * reward_size
    return out - start
