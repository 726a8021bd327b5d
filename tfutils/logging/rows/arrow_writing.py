"""Episodes to Arrow tables, and those to Parquet or to an Arrow stream."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from tfutils.errors import LogFormatError
from tfutils.logging.episode import Episode
from tfutils.logging.rows.names import CONTEXT, EPISODE, FixedColumns, escaped, feature_key, reward_key
from tfutils.specs import TensorSpec

NO_SHAPE = {b"shape": b"[]"}  # marks a plain column whose shape is [] rather than [1]
_ROW_GROUP_BYTES = 1 << 23


class ArrowWriter:
    """Holds episodes back until they fill a row group."""

    def __init__(self, file: BinaryIO) -> None:
        self.is_stream = False
        self._file = file
        self._columns: FixedColumns | None = None
        self._specs: dict[str, TensorSpec] = {}
        self._writer: Any = None
        self._count = 0
        self._held: list[tuple[int, str, list[NDArray[Any]]]] = []
        self._held_bytes = 0

    def add(self, episode: Episode, *, as_stream: bool) -> None:
        if self._columns is None:
            self._specs = {feature_key(spec.name): spec for spec in episode.specs}
            if episode.reward_spec:
                self._specs[reward_key(episode.reward_name)] = episode.reward_spec
            if not self._specs:
                raise LogFormatError("the episode has no columns")
            self._columns = FixedColumns(episode, "Parquet", same_types=True)
            self.is_stream = as_stream
        episode = self._columns.arranged(episode)
        arrays = [episode[name].flatten() for name in episode]
        arrays += [] if episode.rewards is None else [episode.rewards.flatten()]
        self._held.append((len(episode), escaped(episode.context), arrays))
        self._held_bytes += len(episode.context) + sum([array.nbytes + 100 for array in arrays])
        if self._held_bytes >= _ROW_GROUP_BYTES:
            self.write_held()

    def write_held(self) -> None:
        if not self._held:
            return
        lengths, contexts, arrays = zip(*self._held, strict=True)
        indices = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        columns = {
            EPISODE: _arrow_array(indices.astype(np.int64) + self._count, ()),
            CONTEXT: _arrow_array(np.array([text.encode() for text in contexts], object), ())
            .view(pa.large_string())
            .take(_arrow_array(indices, ())),
        }
        for (key, spec), parts in zip(self._specs.items(), zip(*arrays, strict=True), strict=True):
            values = parts[0] if len(parts) == 1 else np.concatenate(parts)
            columns[key] = _arrow_array(values, () if spec.shape == (1,) else spec.shape)
        shapeless = {key for key, spec in self._specs.items() if not spec.shape}
        fields = [
            pa.field(key, column.type, nullable=False, metadata=NO_SHAPE if key in shapeless else None)
            for key, column in columns.items()
        ]
        table = pa.Table.from_arrays(list(columns.values()), schema=pa.schema(fields))
        if self._writer is None:
            self._writer = (pa.ipc.new_stream if self.is_stream else _parquet_writer)(
                _Sink(self._file), table.schema
            )
        self._writer.write_table(table)
        self._count += len(lengths)
        self._held, self._held_bytes = [], 0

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
        use_dictionary=[CONTEXT],
        write_statistics=[EPISODE],
        write_page_checksum=True,
    )


def _arrow_array(values: NDArray[Any], shape: tuple[int, ...]) -> Any:
    """Built from buffers, since `pa.array` imports pandas wherever that is installed."""
    if values.dtype.kind == "O":
        kind, buffers = pa.large_binary(), [np.cumsum([0, *map(len, values)]), b"".join(values)]
    else:
        kind = pa.from_numpy_dtype(values.dtype)
        buffers = [np.packbits(values, bitorder="little") if values.dtype.kind == "b" else values]
    array = pa.Array.from_buffers(kind, len(values), [None, *map(pa.py_buffer, buffers)])
    for size in reversed(shape):
        kind = pa.list_(pa.field("element", array.type, nullable=False), size)
        array = pa.FixedSizeListArray.from_arrays(array, type=kind)
    return array
