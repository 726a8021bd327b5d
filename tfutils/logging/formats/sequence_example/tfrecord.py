"""A TFRecord of SequenceExamples, one an episode, or of plain Examples. Each record is, little-endian:

length (8 bytes), its checksum (4), the message, its checksum (4)
"""

import re
import struct
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from fastcrc import crc32

from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, FormatWriter, Source
from tfutils.logging.formats.sequence_example.codec.decoder import Decoder, Record, decoded
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder
from tfutils.logging.formats.sequence_example.codec.wire import has_lists
from tfutils.logging.formats.sequence_example.plain_examples import read_examples
from tfutils.logging.io.window import Window

_LENGTH_BYTES, _HEADER_BYTES, _CHECKSUM_BYTES = 8, 12, 4
_POSSIBLE_HEADER = re.compile(rb"(?s)....\0\0\0\0(?!\0\0\0\0)....")
# The records are plain Examples unless one with lists comes this soon.
_MAX_DOUBTFUL_RECORDS = 1000
_MAX_DOUBTFUL_BYTES = 1 << 24


def _checksum(data: bytes | memoryview) -> bytes:
    """CRC-32C, masked as TensorFlow does."""
    crc = crc32.iscsi(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def sniff(head: bytes | memoryview) -> bool:
    return _checksum(head[:_LENGTH_BYTES]) == head[_LENGTH_BYTES:_HEADER_BYTES]


def read(source: Source) -> Iterator[Episode]:
    messages = _messages(source)
    doubtful: list[Record] = []
    for record, offset, message in messages:
        if has_lists(message):
            records = chain(doubtful, [(record, offset, message)], messages)
            return decoded(records, Decoder(source.specs).decode, source)
        doubtful.append((record, offset, memoryview(bytes(message))))
        if len(doubtful) > _MAX_DOUBTFUL_RECORDS or offset > _MAX_DOUBTFUL_BYTES:
            break
    return read_examples(chain(doubtful, messages), source)


def _messages(source: Source) -> Iterator[Record]:
    """The message of each record whose checksums hold."""
    window = Window(source.file)
    record = -1
    while available := window.fill(_HEADER_BYTES):
        record += 1
        header = window.view[window.start : window.start + _HEADER_BYTES]
        size = int.from_bytes(header[:_LENGTH_BYTES], "little")
        whole = _HEADER_BYTES + size + _CHECKSUM_BYTES
        if available < _HEADER_BYTES:
            problem = "the file is cut short in a record's length"
        elif not sniff(header):
            problem = "the checksum of the record's length is wrong"
        elif size > MAX_EXAMPLE_BYTES:
            problem = f"the record has {size} bytes; the limit is 2 GiB"
        elif window.fill(whole) < whole:
            problem = f"the file is cut short in a record of {size} bytes"
        else:
            end = window.start + _HEADER_BYTES + size
            message = window.view[end - size : end]
            if _checksum(message) == window.view[end : end + _CHECKSUM_BYTES]:
                yield record, window.offset + _HEADER_BYTES, message
                window.start += whole
                continue
            problem = "the checksum of the record's data is wrong"
        source.damaged(problem, record, window.offset)
        _skip_to_header(window)


def _skip_to_header(window: Window) -> None:
    # A length cannot be trusted here: a writer may have died in this record, and another gone on after it.
    while window.start < window.end:
        window.start += 1
        window.skip_to(_POSSIBLE_HEADER, longest=_HEADER_BYTES)
        if sniff(window.view[window.start : window.end]):
            return


class Writer(FormatWriter):
    holds_foreign = True

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._encoder = Encoder(described=True)

    def write(self, episode: Episode) -> None:
        message = self._encoder.encode(episode)
        length = len(message).to_bytes(_LENGTH_BYTES, "little")
        self.file.write(b"".join((length, _checksum(length), message, _checksum(message))))
