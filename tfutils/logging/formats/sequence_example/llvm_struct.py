"""What the register allocator of LLVM 14 and 15 writes: a `google.protobuf.Struct`.

It maps each function's name to the base64 of a SequenceExample, or to "" if the function had no events.

    Struct { 1: repeated { 1: key, 2: Value { 3: string } } }
"""

import base64
from collections.abc import Iterator

from tfutils.errors import LogFormatError
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, Source
from tfutils.logging.formats.sequence_example.codec.decoder import Decoder
from tfutils.logging.formats.sequence_example.codec.wire import FIRST, SECOND, split_header
from tfutils.logging.io.window import Window

_STRING_VALUE = 0x1A
_HEADER_BYTES = 6


def _split_entry(data: bytes | memoryview) -> tuple[slice, slice] | None:
    """Where the name and the base64 are, if the data opens with an entry."""
    entry, start, end = split_header(data, 0)
    key, key_start, key_end = split_header(data, start)
    value, start, value_end = split_header(data, key_end)
    string, start, string_end = split_header(data, start)
    has_tags = (entry, key, value, string) == (FIRST, FIRST, SECOND, _STRING_VALUE)
    if has_tags and end == value_end == string_end:
        return slice(key_start, key_end), slice(start, end)
    return None


def sniff(head: bytes) -> bool:
    return _split_entry(head) is not None


def read(source: Source) -> Iterator[Episode]:
    window, decoder = Window(source.file), Decoder(source.specs)
    record = 0
    while window.fill(_HEADER_BYTES):
        tag, _, size = split_header(window.view[window.start : window.end], 0)
        if tag != FIRST or size > MAX_EXAMPLE_BYTES:
            raise source.error(
                "expected an entry of a Struct, within the limit of 2 GiB", record, window.offset
            )
        if window.fill(size) < size:
            raise source.error(f"the file is cut short in an entry of {size} bytes", record, window.offset)
        try:
            episode = _decode(window.view[window.start : window.start + size], decoder)
        except LogFormatError as error:
            episode = None
            source.damaged(str(error), record, window.offset)
        if episode is not None:
            yield episode
        window.start += size
        record += 1


def _decode(entry: memoryview, decoder: Decoder) -> Episode | None:
    parts = _split_entry(entry)
    if parts is None:
        raise LogFormatError("expected a function's name and a string")
    name = str(entry[parts[0]], errors="surrogateescape")
    try:
        message = base64.b64decode(entry[parts[1]], validate=True)
    except ValueError as error:
        raise LogFormatError(f"the value of {name!r:.80} is not base64: {error}") from None
    return decoder.decode(message, context=name)
