"""One serialized SequenceExample, as the inliner of LLVM 13 to 15 writes it."""

from collections.abc import Iterator

from tfutils.errors import LogFormatError
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, FormatWriter, Source
from tfutils.logging.formats.sequence_example.codec.decoder import PLAIN_EXAMPLE, Decoder
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder
from tfutils.logging.formats.sequence_example.codec.entries import position_of
from tfutils.logging.formats.sequence_example.codec.wire import FIRST, SECOND, has_lists, split_header
from tfutils.logging.io.window import Window


def sniff(head: bytes) -> bool:
    """Whether it opens as a message of maps does: a part, an entry, a key and a value, nested exactly."""
    part, start, part_end = split_header(head, 0)
    if part == FIRST and start == part_end:
        part, start, part_end = split_header(head, start)
    if part == SECOND and start == part_end == len(head):
        return True
    entry, start, entry_end = split_header(head, start)
    key, _, key_end = split_header(head, start)
    value, _, value_end = split_header(head, key_end)
    return (
        part in (FIRST, SECOND)
        and (entry, key, value) == (FIRST, FIRST, SECOND)
        and value_end == entry_end <= part_end
    )


def read(source: Source) -> Iterator[Episode]:
    window, decoder = Window(source.file), Decoder(source.specs)
    size = window.fill(MAX_EXAMPLE_BYTES + 1)
    try:
        episode = decoder.decode(window.view[:size])
        if not has_lists(window.view[:size]):
            raise LogFormatError(f"{PLAIN_EXAMPLE}; or it is cut short after its context")
    except LogFormatError as error:
        raise source.error(str(error), 0, position_of(error)) from None
    if episode is not None:
        yield episode


class Writer(FormatWriter):
    holds_foreign = True
    holds_one_episode = True

    def write(self, episode: Episode) -> None:
        self.file.write(Encoder(described=True).encode(episode))
