"""Reads JSON Lines or CSV so that a column has one type in the whole file, even where no spec gives it.

The first episodes are held back while types are guessed. If a later row widens a guess, as 0.5 does after a
column of 0s, the file is read again.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import BinaryIO

from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import Source
from tfutils.logging.formats.rows.parsing import blocks
from tfutils.logging.formats.rows.parsing.column_types import ColumnTypes
from tfutils.logging.formats.rows.parsing.scanning import Damage, Grammar, RowReader
from tfutils.logging.io.encodings import file_as_utf8

HELD_BYTES = 1 << 26
_ITEM_BYTES = 400  # what holding an episode costs beyond its values


def read_rows(source: Source, new_grammar: Callable[[], Grammar]) -> Iterator[Episode]:
    for item in _with_settled_types(source, new_grammar):
        if isinstance(item, Damage):
            source.damaged(*item, "line")
        else:
            yield from item


def _with_settled_types(
    source: Source, new_grammar: Callable[[], Grammar]
) -> Iterator[list[Episode] | Damage]:
    types = ColumnTypes(source.specs)

    def reader_of(chunks: Iterator[bytes]) -> RowReader:
        return RowReader(chunks, new_grammar(), types, skips_damage=source.on_damage is not None)

    chunks = _chunks(source.file)
    chunks, again = (chunks, _chunks_at(source.path)) if source.path else itertools.tee(chunks)
    reader = reader_of(chunks)
    rest, held, count = reader.read(), [], 0
    for item in rest:
        held.append(item)
        count += 1 if isinstance(item, Damage) else len(item)
        held_bytes = reader.byte_count + count * _ITEM_BYTES
        if not types.can_widen and reader.offset > blocks.BLOCK_BYTES:
            break
        if held_bytes + (0 if source.path else reader.offset) > HELD_BYTES:  # a pipe's text is kept too
            if source.path and not reader.is_at_end:
                reader_of(_chunks_at(source.path)).learn_types()
            break
    types.settle()
    return reader_of(again).read() if types.have_widened else itertools.chain(iter(held), rest)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    text = file_as_utf8(file)
    return iter(lambda: text.read(blocks.BLOCK_BYTES), b"")


def _chunks_at(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from _chunks(file)
