"""Episodes to Arrow tables, and those to Parquet or to an Arrow stream."""

import pickle
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tfutils.logging.columns.arrow import arrow_array, arrow_field
from tfutils.logging.columns.keys import CONTEXT, EPISODE, escaped, feature_key, reward_key, written_shape
from tfutils.logging.episode import Episode
from tfutils.logging.formats.rows.names import FixedColumns, check_column_count
from tfutils.logging.growing_array import GrowingArray
from tfutils.specs import TensorSpec, record_dtype

_ROW_GROUP_BYTES = 1 << 23
_EPISODE_BYTES = 100  # what holding one costs beyond its values


class ArrowWriter:
    """Holds episodes back until they fill a row group."""

    def __init__(self, file: BinaryIO) -> None:
        self.is_stream = False
        self._file = file
        self._columns: FixedColumns | None = None
        self._specs: tuple[TensorSpec, ...] = ()
        self._reward_spec: TensorSpec | None = None
        self._writer: Any = None
        self._count = 0
        self._lengths: list[int] = []
        self._contexts: list[str] = []
        self._records, self._rewards = GrowingArray(), GrowingArray()
        self._held_bytes = 0

    def add(self, episode: Episode, *, as_stream: bool) -> None:
        if self._columns is None:
            check_column_count(episode)
            self._specs, self._reward_spec = episode.specs, episode.reward_spec
            self._dtype = record_dtype(self._specs)  # a caller's records may be laid out in any way
            self._columns = FixedColumns(episode, "Parquet", same_types=True)
            self.is_stream = as_stream
        episode = self._columns.arranged(episode)
        self._lengths.append(len(episode))
        self._contexts.append(episode.context)
        self._held_bytes += _EPISODE_BYTES + len(episode.context)
        self._hold(self._records, episode.to_records().astype(self._dtype, copy=False))
        if episode.rewards is not None:
            self._hold(self._rewards, episode.rewards)
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self.write_held()

    def _hold(self, pile: GrowingArray, array: NDArray[Any]) -> None:
        pile.add(array)
        self._held_bytes += len(pickle.dumps(array)) if array.dtype.hasobject else array.nbytes

    def write_held(self) -> None:
        if not self._lengths:
            return
        table = self._held_table()
        if self._writer is None:
            open_writer = pa.ipc.new_stream if self.is_stream else _parquet_writer
            self._writer = open_writer(_Sink(self._file), table.schema)
        self._writer.write_table(table)
        self._count += len(self._lengths)
        self._lengths, self._contexts, self._held_bytes = [], [], 0

    def _held_table(self) -> Any:
        codes = {context: code for code, context in enumerate(dict.fromkeys(self._contexts))}
        names = arrow_array(np.array([escaped(context).encode() for context in codes], object), ())
        indices = np.repeat(np.array([codes[context] for context in self._contexts], np.int32), self._lengths)
        columns = {
            EPISODE: arrow_array(np.repeat(self._count + np.arange(len(self._lengths)), self._lengths), ()),
            CONTEXT: pa.DictionaryArray.from_arrays(arrow_array(indices, ()), names.view(pa.large_string())),
        }
        records = self._records.take()
        tensors = {feature_key(spec.name): (spec, records[spec.name]) for spec in self._specs}
        if spec := self._reward_spec:
            tensors[reward_key(spec.name)] = spec, self._rewards.take()
        fields = [pa.field(key, column.type, nullable=False) for key, column in columns.items()]
        for key, (spec, values) in tensors.items():
            columns[key] = arrow_array(values.flatten(), written_shape(spec.shape))
            fields.append(arrow_field(key, columns[key].type, spec.shape))
        return pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields))

    def close(self) -> None:
        self.write_held()
        labels = pa.schema({EPISODE: pa.int64(), CONTEXT: pa.large_string()})
        (self._writer or _parquet_writer(_Sink(self._file), labels)).close()


class _Sink:
    """pyarrow ends an abandoned file when it collects the writer, which is after the file was closed."""

    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: bytes) -> None:
        if not self._file.closed:
            self._file.write(data)


def stream_to_parquet(path: str, file: BinaryIO) -> None:
    with pa.OSFile(path) as stream, pa.ipc.open_stream(stream) as batches:
        writer = _parquet_writer(_Sink(file), batches.schema)
        group, group_start = [], 0
        for batch in batches:
            group.append(batch)
            if stream.tell() - group_start >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, group_start = [], stream.tell()
        if group:
            writer.write_table(pa.Table.from_batches(group))
        writer.close()


def _parquet_writer(sink: _Sink, schema: Any) -> Any:
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=[field.name for field in schema if not pa.types.is_floating(field.type)],
        write_statistics=[EPISODE],
        write_page_checksum=True,
    )
