"""Reads JSON Lines or CSV so that a column has one type in the whole file, even where no spec gives it.

The first episodes are held back while types are guessed. If a later row widens a guess, as 0.5 does after a
column of 0s, the file is read again.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import BinaryIO

from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import Source
from tfutils.logging.rows import blocks
from tfutils.logging.rows.column_types import ColumnTypes
from tfutils.logging.rows.scanning import Damage, Grammar, RowReader

HELD_BYTES = 1 << 25
_EPISODE_BYTES = 400  # what holding one costs beyond its values


def read_rows(source: Source, new_grammar: Callable[[], Grammar]) -> Iterator[Episode]:
    for item in _with_settled_types(source, new_grammar):
        if isinstance(item, Damage):
            source.damaged(*item, "line")
        else:
            yield item


def _with_settled_types(source: Source, new_grammar: Callable[[], Grammar]) -> Iterator[Episode | Damage]:
    types = ColumnTypes(source.specs)

    def reader_of(chunks: Iterator[bytes]) -> RowReader:
        return RowReader(chunks, new_grammar(), types, skips_damage=source.on_damage is not None)

    chunks = _chunks(source.file)
    chunks, again = (chunks, _chunks_at(source.path)) if source.path else itertools.tee(chunks)
    reader = reader_of(chunks)
    rest, held = reader.read(), []
    for item in rest:
        held.append(item)
        if reader.offset + _EPISODE_BYTES * len(held) > (
            HELD_BYTES if types.can_widen else blocks.BLOCK_BYTES
        ):
            if source.path and types.can_widen and not reader.is_at_end:
                reader_of(_chunks_at(source.path)).learn_types()
            break
    types.settle()
    return reader_of(again).read() if types.have_widened else itertools.chain(iter(held), rest)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(blocks.BLOCK_BYTES), b"")


def _chunks_at(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from _chunks(file)
