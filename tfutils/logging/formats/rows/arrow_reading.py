"""Parquet files and Arrow streams to episodes, a batch of rows at a time."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.logging.columns.arrow import arrow_array, noted_shape
from tfutils.logging.columns.events import Events, joined
from tfutils.logging.columns.keys import LABELS, REWARD, Role, unmarked
from tfutils.logging.episode import Episode, unchecked_episode
from tfutils.logging.formats.interface import Source
from tfutils.logging.formats.rows.names import Meaning, fitted_shape, meanings
from tfutils.specs import ELEMENT_TYPES

MAX_ROW_VALUES = 1 << 27
_BATCH_VALUES = 1 << 21  # more than one of our row groups usually has
_SHORT_COLUMN_BYTES = 512  # in an episode. Packing so few costs less than slicing each column
_FAULTS = (pa.ArrowException, OSError, DataError, SpecError, UnicodeError)
# By the id of a type, which is much faster to look up than the type.
_NUMBERS = {pa.from_numpy_dtype(dtype).id: dtype for dtype in ELEMENT_TYPES.values() if dtype.kind != "O"}
_TEXTS = {
    kind().id
    for kind in (pa.string, pa.large_string, pa.string_view, pa.binary, pa.large_binary, pa.binary_view)
}
_PANDAS_INDEX = "__index_level_"


def read_episodes(source: Source) -> Iterator[Episode]:
    with contextlib.ExitStack() as stack:
        path = source.path
        if path is None:  # the footer comes last, so a pipe must be read whole first
            spool = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(source.file, spool)
            spool.flush()
            path = spool.name
        yield from _Reader(source, stack.enter_context(pa.OSFile(path))).episodes()


class _Reader:
    def __init__(self, source: Source, file: Any) -> None:
        self._source, self._file = source, file
        self._row = self._offset = 0
        self._reward_name = REWARD
        self._meanings: dict[int, Meaning] = {}
        self._label: tuple[object, str] = (None, "")
        self._pieces: list[Events] = []

    def episodes(self) -> Iterator[Episode]:
        try:
            is_stream = self._file.read(1) == b"\xff"
            self._file.seek(0)
            yield from self._stream() if is_stream else self._row_groups()
        except _FAULTS as error:
            self._damaged(error)
        if self._pieces:
            yield self._finished()

    def _damaged(self, error: Exception) -> None:
        problem = " ".join(str(error).split())
        if not isinstance(error, DataError | SpecError):
            problem = f"the file is cut or corrupt: {problem!r:.300}"
        self._source.damaged(problem, self._row, self._offset, "row")

    def _stream(self) -> Iterator[Episode]:
        batches = pa.ipc.open_stream(self._file)
        self._learn(batches.schema, None)
        self._offset = self._file.tell()
        for batch in batches:
            yield from self._split(batch)
            self._offset = self._file.tell()

    def _row_groups(self) -> Iterator[Episode]:
        self._offset = self._file.size()
        # With a `buffer_size`, pyarrow would allocate whatever length a corrupt page claims to have.
        file = pq.ParquetFile(self._file, pre_buffer=False, page_checksum_verification=True)
        self._learn(file.schema_arrow, file.metadata.num_rows)
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            self._offset, end = self._file.size(), self._row + group.num_rows
            try:
                # Reading no rows raises for a damaged description, on which `column` would abort the process.
                next(file.reader.iter_batches(0, [index], use_threads=False), None)
                chunks = [group.column(column) for column in range(file.metadata.num_columns)]
                self._offset = min(
                    (chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks), default=0
                )
                row_values = sum(chunk.num_values for chunk in chunks) // max(1, group.num_rows)
                if row_values > MAX_ROW_VALUES:
                    raise DataError(f"a row has {row_values} values; the limit is {MAX_ROW_VALUES}")
                step = 1 + _BATCH_VALUES // max(1, row_values)
                is_small = group.num_rows <= step  # then reading it whole takes a fifth less time
                for batch in (
                    file.read_row_group(index).to_batches() if is_small else file.iter_batches(step, [index])
                ):
                    yield from self._split(batch)
                if self._row != end:
                    raise DataError(f"the footer says that this row group ends at row {end}")
            except _FAULTS as error:
                self._damaged(error)
            self._row = end

    def _learn(self, schema: Any, row_count: int | None) -> None:
        self._ranges = _named_ranges(schema, row_count)
        self._fields = [*schema, *(pa.field(name, pa.int64()) for name in self._ranges)]
        keys = {
            index: field.name
            for index, field in enumerate(self._fields)
            if not (field.name.startswith(_PANDAS_INDEX) and pa.types.is_integer(field.type))  # row numbers
        }
        self._meanings = dict(zip(keys, meanings(keys.values(), self._source.specs), strict=True))

    def _split(self, batch: Any) -> Iterator[Episode]:
        batch.validate(full=True)
        if not batch.num_rows:
            return
        for name, values in self._ranges.items():
            index = np.array(values[self._row : self._row + batch.num_rows], np.int64)
            batch = batch.append_column(name, arrow_array(index, ()))
        if batch.num_columns != len(self._fields):  # pyarrow drops a group that has no members
            raise DataError(
                f"the footer names {len(self._fields)} columns, but {batch.num_columns} have data"
            )
        rows = self._as_episode(batch)
        labels = {
            item.role: _plain_label(batch.column(index))
            for index, item in self._meanings.items()
            if item.role in LABELS
        }
        starts = _run_starts(list(labels.values()), batch.num_rows)
        numbers, contexts = (_values_at(labels.get(role), starts) for role in LABELS)
        if None in numbers:
            raise DataError("'episode' has a null")
        if self._pieces and (numbers[0], _context(contexts[0])) == self._label:
            self._check_same_shapes(rows)
        columns, rewards = rows.columns, rows.rewards
        size = len(rows) * rows.record_dtype.itemsize
        records = rows.to_records() if size < _SHORT_COLUMN_BYTES * len(starts) * len(columns) else None
        runs = zip(pairwise([*starts, batch.num_rows]), numbers, map(_context, contexts), strict=True)
        for (start, stop), number, context in runs:
            if self._pieces and (number, context) != self._label:
                yield self._finished()
            self._label = number, context
            data = (
                {name: columns[name][start:stop] for name in columns}
                if records is None
                else records[start:stop]
            )
            self._pieces.append((data, None if rewards is None else rewards[start:stop]))
        self._row += batch.num_rows

    def _as_episode(self, batch: Any) -> Episode:
        columns, rewards = {}, None
        for index, (role, name, _) in self._meanings.items():
            if role is Role.FEATURE:
                columns[name] = self._tensor(batch.column(index), index)
            elif role is Role.REWARD:
                rewards, self._reward_name = self._tensor(batch.column(index), index), name
        if not columns and rewards is None:
            raise DataError("there are rows, but no features")
        return Episode(columns, rewards)

    def _check_same_shapes(self, rows: Episode) -> None:
        earlier, earlier_rewards = self._pieces[0]
        pairs = [(name, column, earlier[name]) for name, column in rows.items()]
        for name, here, above in [*pairs, (self._reward_name, rows.rewards, earlier_rewards)]:
            if here is not None and above is not None and here.shape[1:] != above.shape[1:]:
                raise DataError(f"the lists of {name!r} differ in length")

    def _finished(self) -> Episode:
        pieces, self._pieces = self._pieces, []
        data, rewards = pieces[0] if len(pieces) == 1 else joined(pieces)
        return unchecked_episode(data, rewards, self._label[1], self._reward_name)

    def _tensor(self, array: Any, index: int) -> NDArray[Any]:
        _, name, spec = self._meanings[index]
        count = len(array)
        shape: list[int] = []
        holds_shape = pa.types.is_fixed_size_list(array.type)
        while (
            isinstance(array, pa.FixedSizeListArray | pa.ListArray | pa.LargeListArray)
            and not array.null_count
        ):
            if isinstance(array, pa.FixedSizeListArray):
                sizes = {array.type.list_size}
                array = array.values.slice(
                    array.offset * array.type.list_size, len(array) * array.type.list_size
                )
            else:
                sizes = set(np.unique(np.diff(_numbers(array.offsets))).tolist())
                array = array.flatten()
            if len(sizes) > 1 or sizes == {0}:
                raise DataError(f"the lists of {name!r} are empty or differ in length")
            shape += sizes
        values = self._elements(array, name)
        if not shape and (noted := noted_shape(self._fields[index])) is not None:
            return values.reshape(count, *noted)
        return values.reshape(count, *(shape if holds_shape else fitted_shape(tuple(shape), spec)))

    def _elements(self, array: Any, name: str) -> NDArray[Any]:
        if isinstance(array, pa.DictionaryArray):
            array = array.dictionary_decode()
        if pa.types.is_float16(array.type):
            array = array.cast(pa.float32())
        if array.null_count and pa.types.is_floating(array.type):
            array = array.fill_null(np.nan)  # as pandas and others save it
        if array.null_count:
            raise DataError(f"{name!r} has a null, which only a float may be")
        if array.type.id in _TEXTS:
            return np.array(array.cast(pa.large_binary()).to_pylist(), object)
        if array.type.id not in _NUMBERS:
            raise DataError(
                f"{name!r} has type {array.type}; allowed: {', '.join(ELEMENT_TYPES)}, and lists of them"
            )
        numbers = _numbers(array)
        return numbers if numbers.flags.writeable else numbers.copy()


def _named_ranges(schema: Any, row_count: int | None) -> dict[str, range]:
    """pandas saves an index of evenly spaced integers in its notes, and not as a column."""
    try:
        indices = json.loads((schema.metadata or {}).get(b"pandas", b"{}")).get("index_columns", [])
        ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in indices
            if isinstance(index, dict) and index["name"] not in (None, *schema.names)
        }
        for name, values in ranges.items():
            if len(values) != row_count or max(abs(values.start), abs(values.stop)) >> 63:
                raise ValueError(f"the index {name!r} is {values}, but there are {row_count} rows")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise DataError(f"pandas' notes do not fit the file: {error}") from None
    return ranges


def _numbers(array: Any) -> NDArray[Any]:
    """Read from the buffer, since `to_numpy` imports pandas wherever that is installed."""
    dtype, data = _NUMBERS[array.type.id], array.buffers()[1]
    if dtype.kind == "b":
        bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        return bits[array.offset : array.offset + len(array)].view(dtype)
    return np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)


def _plain_label(label: Any) -> Any:
    """Arrow spells out times and the like, since Python's own types cannot hold them all."""
    kind = label.type.value_type if isinstance(label, pa.DictionaryArray) else label.type
    return label if kind.id in _NUMBERS or kind.id in _TEXTS else label.cast(pa.large_string())


def _run_starts(labels: list[Any], count: int) -> list[int]:
    is_start = np.zeros(count, bool)
    is_start[0] = True
    for label in labels:
        if label.type.id not in _NUMBERS or label.null_count:
            label = label if isinstance(label, pa.DictionaryArray) else label.dictionary_encode("encode")
            label = label.indices.fill_null(-1) if label.null_count else label.indices
        codes = _numbers(label)
        is_start[1:] |= codes[1:] != codes[:-1]
    return np.flatnonzero(is_start).tolist()


def _values_at(label: Any, rows: list[int]) -> list[Any]:
    if label is None:
        return [""] * len(rows)
    if label.type.id in _NUMBERS and not label.null_count:
        return list(_numbers(label)[rows].tolist())
    if isinstance(label, pa.DictionaryArray) and not label.null_count:
        values = label.dictionary.to_pylist()
        return [values[index] for index in _values_at(label.indices, rows)]
    return [label[row].as_py() for row in rows]


def _context(value: object) -> str:
    return "" if value is None else unmarked(value.decode() if isinstance(value, bytes) else str(value))
