"""A SequenceExample as a text proto. We write LLVM 12's layout, and read any.

Comments at the top say what the message cannot: `# context: "NAME"`, and `# reward: "NAME"` (or `null`) if
the reward is not the list called reward. On a stream, a `---` line parts episodes; protobuf's parsers reject
it, where they would silently merge the messages.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from tfutils.errors import DataError, LogFormatError
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import FormatWriter, Source
from tfutils.logging.formats.sequence_example.codec.decoder import PLAIN_EXAMPLE, Decoder, Record, decoded
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder
from tfutils.logging.formats.sequence_example.codec.entries import MalformedError
from tfutils.logging.formats.sequence_example.codec.notes import reward_role
from tfutils.logging.formats.sequence_example.text_parser import TextParser
from tfutils.logging.formats.sequence_example.text_printer import TextPrinter
from tfutils.logging.io.encodings import file_as_utf8, head_as_utf8
from tfutils.logging.io.window import Window

_PREAMBLE = re.compile(rb"(?:\s*#[^\n]*\n)*\s*")
_OPENING = re.compile(rb"(context|feature_lists|features)\s*(:\s*)?[{<#]")
_COMMENT = re.compile(rb'^# (context|reward): (".*"|null)\r?$', re.MULTILINE)
_SEPARATOR = b"\n---"


def sniff(head: bytes) -> bool:
    return _opening(head_as_utf8(head))[1] is not None


def _opening(text: bytes | memoryview) -> tuple[bytes, bytes | None]:
    """The comments at the top, and the name of the first field."""
    preamble: Any = _PREAMBLE.match(text)
    opening = _OPENING.match(text, preamble.end())
    return preamble[0], opening and opening[1]


def read(source: Source) -> Iterator[Episode]:
    parser, decoder = TextParser(), Decoder(source.specs)
    return decoded(_texts(source), lambda text: _parse(text, parser, decoder), source)


def _texts(source: Source) -> Iterator[Record]:
    window, record = Window(file_as_utf8(source.file)), 0
    try:
        if window.fill(3) and window.data.startswith(codecs.BOM_UTF8):
            window.start += len(codecs.BOM_UTF8)
        while window.fill(1):
            size = window.find(_SEPARATOR)
            yield record, window.offset, window.view[window.start : window.start + size]
            window.start = min(window.start + size + len(_SEPARATOR), window.end)
            record += 1
    except DataError as error:
        raise source.error(str(error), record, window.offset) from None


def _parse(text: memoryview, parser: TextParser, decoder: Decoder) -> Episode | None:
    comments, first_field = _opening(text)
    if first_field == b"features":
        raise LogFormatError(PLAIN_EXAMPLE)
    notes: dict[bytes, Any] = {}
    for key, value in _COMMENT.findall(comments):
        try:
            notes[key] = json.loads(value.decode())
        except ValueError:
            raise LogFormatError(
                f"the comment's {key.decode()} is not a JSON string: {value[:80]!r}"
            ) from None
    if notes and first_field is None and len(comments) == len(text):
        raise MalformedError("the text is cut short after its comments", len(text))
    message, doubles, overflows = parser.parse(text)
    context, reward = notes.get(b"context") or "", notes.get(b"reward", REWARD)
    episode = decoder.decode(message, context=context, reward=reward, doubles=doubles)
    if episode is not None and overflows:
        decoder.check_float_range(episode, doubles)
    return episode


def _comment(key: str, value: str | None) -> bytes:
    return f"# {key}: {json.dumps(value, ensure_ascii=False)}\n".encode(errors="backslashreplace")


class Writer(FormatWriter):
    holds_foreign = True
    holds_one_episode = True
    streams_several = True

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._encoder, self._printer = Encoder(for_text=True), TextPrinter()
        self._separator = b""

    def write(self, episode: Episode) -> None:
        text = self._printer.print(self._encoder.encode(episode))
        top = self._separator + (_comment("context", episode.context) if episode.context else b"")
        if (reward := reward_role(episode.keys(), episode.reward_spec)) != REWARD:
            top += _comment("reward", reward)
        self.file.write(top)
        self.file.write(text)
        self._separator = b"---\n"
