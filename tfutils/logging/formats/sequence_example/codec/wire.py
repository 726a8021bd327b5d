"""Protobuf's wire format, as far as a SequenceExample uses it.

SequenceExample { 1: Features context, 2: FeatureLists feature_lists }
Features        { 1: repeated { 1: key, 2: Feature value } }
FeatureLists    { 1: repeated { 1: key, 2: FeatureList value } }
FeatureList     { 1: repeated Feature }
Feature         { one of 1: BytesList, 2: FloatList, 3: Int64List }, each { 1: repeated value }
"""

from tfutils.jit.kernels import helper
from tfutils.jit.primitives import leading_zeros, load8, shift_right, store8

# Tags. Every field is length-delimited, but for numbers that were written one by one.
FIRST, SECOND = 0x0A, 0x12
ONE_VARINT, ONE_FLOAT = 0x08, 0x0D
BYTES_LIST, FLOAT_LIST, INT64_LIST = 0x0A, 0x12, 0x1A
DOUBLE_LIST = 0x22  # not TensorFlow's: it only carries doubles from our encoder to our printer


def header(tag: int, size: int) -> bytes:
    """What precedes a length-delimited field's content."""
    encoded = [tag]
    while size > 0x7F:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*encoded, size])


def delimited(tag: int, content: bytes) -> bytes:
    return header(tag, len(content)) + content


def map_entry(key: str, value: bytes) -> bytes:
    return delimited(FIRST, delimited(FIRST, key.encode()) + delimited(SECOND, value))


def split_header(data: bytes | memoryview, at: int) -> tuple[int, int, int]:
    """`tag, start, end` of the length-delimited field at `at`; `end` may lie past the data. Tag 0 if none."""
    size = 0
    for index, byte in enumerate(data[at + 1 : at + 6]):
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return data[at], at + 2 + index, at + 2 + index + size
    return 0, at, at


def has_lists(message: bytes | memoryview) -> bool:
    """Whether a SequenceExample has `feature_lists`. Without them it is byte for byte a plain Example."""
    tag, end = FIRST, 0
    while tag == FIRST:
        tag, _, end = split_header(message, end)
    return tag == SECOND


@helper
def read_varint(at: int, end: int) -> tuple[int, int]:
    """`value, after`; `after` is 0 if it is cut or too long."""
    value = shift = 0
    while at < end and shift < 64:
        byte = load8(at)
        value |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return value, at
        shift += 7
    return 0, 0


@helper
def read_field(at: int, end: int) -> tuple[int, int, int]:
    """`tag, start, after` of the field at `at`, which is before `end`. The tag is 0 if it does not fit."""
    tag = load8(at)
    if tag == ONE_FLOAT:
        return (tag, at + 1, at + 5) if end - at >= 5 else (0, end, end)
    size, start = read_varint(at + 1, end)
    if start and tag == ONE_VARINT:
        return tag, at + 1, start
    if start and 0 <= size <= end - start:
        return tag, start, start + size
    return 0, end, end


@helper
def varint_size(value: int) -> int:
    return ((63 - leading_zeros(value | 1)) * 9 + 73) >> 6


@helper
def put_varint(out: int, value: int) -> int:
    while value & ~0x7F:
        out = store8(out, value | 0x80)
        value = shift_right(value, 7)
    return store8(out, value)
