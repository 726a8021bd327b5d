"""Cuts a source of rows into chunks: consecutive rows, by column, not yet stacked.

Mappings arrive a row at a time. Logs arrive as whole columns, and are only ever sliced.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.logging import Episode, read_log
from tfutils.logging.reading import PathLike
from tfutils.pipeline.checks import check_known, column_length
from tfutils.specs.inference import copied_array

type Rows = (
    Iterable[Mapping[str, Any] | Episode] | Episode | Mapping[str, Any] | PathLike | Sequence[PathLike]
)
type Block = tuple[int, Mapping[str, NDArray[Any]]]  # so many rows, as columns

_IMMUTABLE = frozenset({int, float, bool, str, bytes, *(np.dtype(code).type for code in "?bBhHiIlLqQefdSU")})


class Chunk(NamedTuple):
    first_row: int
    row_count: int
    pieces: Mapping[str, Sequence[Any]]
    piece_rows: Mapping[str, Sequence[int]]  # how many rows each piece holds; absent if each is a row itself


def read_chunks(
    rows: Rows,
    next_size: Callable[[], int],
    names: Collection[str] | None,
    prepare: Callable[[Mapping[str, Any]], Iterable[Block]] | None = None,
) -> Iterator[Chunk]:
    """One pass over `rows`. `next_size` is asked once for each chunk; `names` leaves other columns out.

    `prepare` makes other blocks of each Episode's columns before they are cut.
    """
    source: Any = rows
    if _is_path(source) or (isinstance(source, list | tuple) and all(map(_is_path, source))):
        source = read_log(source)
    elif isinstance(source, Episode):
        source = [source]
    elif isinstance(source, np.ndarray) and source.dtype.names:
        source = [Episode.from_records(source)]
    elif isinstance(source, Mapping):
        return _chunks_of_columns(_chosen(source, names), next_size)
    if not isinstance(source, Iterable):
        raise DataError(f"expected rows, a log or a mapping of columns, not {source!r:.80}")
    items = iter(source)
    for first in items:
        if isinstance(first, Episode):
            blocks = _blocks(chain([first], items), names)
            if prepare:
                blocks = (block for _, columns in blocks for block in prepare(columns))
            return _chunks_of_blocks(blocks, next_size)
        return _chunks_of_rows(first, items, next_size, names)
    return iter(())


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _chunks_of_rows(
    first: Any, rest: Iterator[Any], next_size: Callable[[], int], chosen: Collection[str] | None
) -> Iterator[Chunk]:
    _check_row(first, 0, (), exact=False)
    names = list(_chosen(first, chosen))
    rows = chain([first], rest)
    start = 0
    for head in rows:
        table: list[list[Any]] = []
        for row in chain([head], islice(rows, next_size() - 1)):
            # Values are copied at once, since a generator may refill one buffer for every row.
            try:
                if chosen is None and len(row) != len(names):
                    raise KeyError
                table.append(
                    [
                        value if type(value := row[name]) in _IMMUTABLE else copied_array(value)
                        for name in names
                    ]
                )
            except LookupError, TypeError, DataError:
                _check_row(row, start + len(table), names, exact=chosen is None)
                raise
        yield Chunk(start, len(table), dict(zip(names, zip(*table, strict=True), strict=True)), {})
        start += len(table)


def _check_row(row: object, number: int, names: Collection[str], *, exact: bool) -> None:
    if not isinstance(row, Mapping):
        raise DataError(f"row {number} is {row!r:.80}; a row is a mapping of names to values") from None
    _check_names(row, number, names, exact=exact)
    for name in names:
        _checked_cell(row[name], name, number)


def _checked_cell(value: object, name: str, number: int) -> NDArray[Any]:
    try:
        return copied_array(value)
    except DataError as error:
        raise DataError(f"column {name!r}, row {number}: {error}") from None


def _check_names(found: Collection[str], number: int, names: Collection[str], *, exact: bool) -> None:
    if missing := [name for name in names if name not in found]:
        raise DataError(f"row {number} lacks column {missing[0]!r}, which earlier rows have") from None
    if exact and (extra := [name for name in found if name not in names]):
        raise DataError(f"row {number} has column {extra[0]!r}, which earlier rows lack") from None


def _chunks_of_columns(columns: Mapping[str, Any], next_size: Callable[[], int]) -> Iterator[Chunk]:
    lengths: dict[int, str] = {}
    for name, column in columns.items():
        if (length := column_length(column)) is None:
            raise DataError(f"column {name!r} needs one value per row, not {column!r:.80}")
        lengths.setdefault(length, name)
    if len(lengths) > 1:
        counts = " and ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise DataError(f"the columns differ in their number of rows: {counts}")
    arrays = {
        name: np.asarray(column)
        for name, column in columns.items()
        if type(column) in (np.ndarray, np.memmap) and column.dtype.kind in "biuf"
    }
    others = {name: iter(column) for name, column in columns.items() if name not in arrays}
    for chunk in _chunks_of_blocks([(length, arrays) for length in lengths], next_size):
        if others:
            pieces = {
                name: _next_cells(others[name], name, chunk) if name in others else chunk.pieces[name]
                for name in columns
            }
            chunk = chunk._replace(pieces=pieces)
        yield chunk


def _next_cells(column: Iterator[Any], name: str, chunk: Chunk) -> list[Any]:
    return [
        value if type(value) in _IMMUTABLE else _checked_cell(value, name, number)
        for number, value in enumerate(islice(column, chunk.row_count), chunk.first_row)
    ]


def _blocks(episodes: Iterable[Any], names: Collection[str] | None) -> Iterator[Block]:
    for episode in episodes:
        if not isinstance(episode, Episode):
            raise DataError(f"expected another Episode, not {episode!r:.80}")
        if not len(episode):
            continue
        columns: Any = episode.columns if names is None else episode
        if episode.rewards is not None and (names is None or episode.reward_name in names):
            if episode.reward_name in episode:
                raise DataError(f"the episode has both a column and rewards named {episode.reward_name!r}")
            columns = {**episode.columns, episode.reward_name: episode.rewards}
        yield len(episode), _chosen(columns, names)


def _chunks_of_blocks(blocks: Iterable[Block], next_size: Callable[[], int]) -> Iterator[Chunk]:
    names: Collection[str] | None = None
    start = wanted = 0
    pieces: dict[str, list[NDArray[Any]]] = {}
    piece_rows: list[int] = []
    for length, columns in blocks:
        if names is None:
            names = columns.keys()
        elif columns.keys() != names:
            _check_names(columns, start + sum(piece_rows), names, exact=True)
        position = 0
        while position < length:
            if not wanted:
                wanted, pieces, piece_rows = next_size(), {name: [] for name in names}, []
            taken = min(wanted, length - position)
            span = slice(position, position + taken)
            for name, column in columns.items():
                pieces[name].append(column if taken == length else column[span])
            piece_rows.append(taken)
            position += taken
            wanted -= taken
            if not wanted:
                yield Chunk(start, sum(piece_rows), pieces, dict.fromkeys(pieces, piece_rows))
                start, piece_rows = start + sum(piece_rows), []
    if piece_rows:
        yield Chunk(start, sum(piece_rows), pieces, dict.fromkeys(pieces, piece_rows))


def _chosen(columns: Mapping[str, Any], names: Collection[str] | None) -> Mapping[str, Any]:
    if names is None:
        return columns
    check_known(names, columns)
    return {name: columns[name] for name in names}
