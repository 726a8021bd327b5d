"""Lazily stacks rows, or the events of logs, into batches."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.pipeline.checks import check_known, checked_count, checked_switch, column_length
from tfutils.pipeline.rows import Block, Chunk, Rows, read_chunks
from tfutils.pipeline.stacking import parse_padding, stack

Batch = dict[str, Any]

_BATCHES_AHEAD_PER_WORKER = 2
_CACHE_BYTES = 1 << 20
_FEW_EVENTS = 1024
_MATRIX = "(the features)"
_MAX_WORKERS = 1024


class BatchInfo(NamedTuple):
    """Where a batch stands. All count from 0, and `batch` starts again with each epoch."""

    epoch: int
    batch: int
    overall_batch: int


def batch(
    rows: Rows,
    size: int | Callable[[BatchInfo], int],
    *,
    drop_remainder: bool = False,
    pad: bool | Mapping[str, Any] | None = None,
    map: Callable[[Batch, BatchInfo], Mapping[str, Any]] | None = None,
    columns: str | Iterable[str] | None = None,
    workers: int = 1,
    epochs: int = 1,
    label: str | None = None,
    features: Iterable[str] | None = None,
) -> Generator[Any]:
    """Yields dicts of new `[rows, ...]` arrays. No batch spans two epochs.

    `rows` is an iterable of mappings, a log (its path, an Episode, or several), or a mapping of columns.
    `pad` is True, or maps column names to `(shape, fill)`. `map(columns, info)` gets the stacked `columns`
    (by default all), and what it returns takes their place. Without `map`, `columns` are the ones to keep.

    With `label`, it yields `(x, y)`: a dict of the other columns, or one float matrix of the `features`, and
    that column.
    """
    workers, epochs = checked_count("workers", workers, _MAX_WORKERS), checked_count("epochs", epochs)
    drop_remainder = checked_switch("drop_remainder", drop_remainder)
    if not callable(size):
        size = checked_count("size", size)
    if epochs > 1 and isinstance(rows, Iterator):
        raise SpecError(
            f"epochs is {epochs}, but the rows are an iterator, which can be read only once; "
            "pass a list, a log's path, or another iterable that starts again"
        )
    if map is not None and not callable(map):
        raise SpecError(f"map is {map!r:.80}; allowed: a function of (columns, info)")
    padding = parse_padding(pad)
    names = None if columns is None else _names(columns)
    listed = None if features is None else _names(features, "features")
    _check_label(label, listed)
    read = None if map is not None else names or listed
    if read and label is not None:
        read = [*read, label]

    def finish(chunk: Chunk, info: BatchInfo) -> Any:
        stacked = stack(chunk, padding)
        if map is not None:
            stacked = _mapped(stacked, map, names, info, chunk.row_count)
        return stacked if label is None else _labelled(stacked, label, listed)

    prepare = None
    if label is not None and listed and map is None and padding is None:
        prepare = partial(_as_matrices, label, listed)  # so that no batch loops over features
    chunks = _numbered_chunks(
        partial(read_chunks, rows, names=read, prepare=prepare), size, epochs, drop_remainder
    )
    return (finish(*item) for item in chunks) if workers == 1 else _in_threads(finish, chunks, workers)


def _numbered_chunks(
    one_pass: Callable[[Callable[[], int]], Iterator[Chunk]],
    size: int | Callable[[BatchInfo], int],
    epochs: int,
    drop_remainder: bool,
) -> Iterator[tuple[Chunk, BatchInfo]]:
    info, wanted, had_rows = BatchInfo(0, 0, 0), 0, False

    def next_size() -> int:
        nonlocal wanted
        wanted = checked_count(f"size({info})", size(info)) if callable(size) else size
        return wanted

    for epoch in range(epochs):
        info, wanted = BatchInfo(epoch, 0, info.overall_batch), 0
        for chunk in one_pass(next_size):
            had_rows = True
            if chunk.row_count == wanted or not drop_remainder:
                yield chunk, info
                info = BatchInfo(epoch, info.batch + 1, info.overall_batch + 1)
        if had_rows and not wanted:
            raise DataError(f"epoch {epoch} has no rows: it seems that they can be read only once")


def _mapped(
    stacked: Batch,
    function: Callable[[Batch, BatchInfo], Mapping[str, Any]],
    names: Sequence[str] | None,
    info: BatchInfo,
    row_count: int,
) -> Batch:
    check_known(names or (), stacked)
    chosen = stacked if names is None else {name: stacked[name] for name in names}
    others = stacked.keys() - chosen.keys()
    result = function(chosen, info)
    if not isinstance(result, Mapping):
        raise DataError(f"map must return a mapping of names to columns, not {result!r:.80}")
    if not others:
        return dict(result)
    for name, column in result.items():
        if name in others:
            raise DataError(f"map returned {name!r}, a column that it was not given; add it to columns=")
        if column_length(column) != row_count:
            raise DataError(
                f"map returned {name!r} without the {row_count} row(s) that the other columns have"
            )
    kept = {name: column for name, column in stacked.items() if name in others or name in result}
    return {**kept, **result}


def _check_label(label: object, features: list[str] | None) -> None:
    if not isinstance(label, str) and (label is not None or features):
        raise SpecError(f"label is {label!r:.80}; allowed: the name of the column to learn")
    if features and label in features:
        raise SpecError(f"the label {label!r} is among the features, so a model would only learn to copy it")


def _labelled(columns: Batch, label: str, features: list[str] | None) -> tuple[Any, Any]:
    if features and _MATRIX not in columns:
        parts = _matrix_parts(label, features, columns)
        return np.concatenate(parts, 1, dtype=np.float32), columns[label]
    check_known([label], columns)
    answers = columns.pop(label)
    return np.ascontiguousarray(columns[_MATRIX]) if features else columns, answers


def _as_matrices(label: str, features: list[str], columns: Mapping[str, Any]) -> Iterator[Block]:
    """An episode, a cacheful of events at a time."""
    parts, answers = _matrix_parts(label, features, columns), columns[label]
    if len(answers) > _FEW_EVENTS:
        parts = _merged(parts)
    step = max(_CACHE_BYTES // max(sum(part[0].nbytes for part in parts), 1), _FEW_EVENTS)
    for start in range(0, len(answers), step):
        block = parts if step >= len(answers) else [part[start : start + step] for part in parts]
        matrix = np.concatenate([part.T for part in block], dtype=np.float32).T  # in the parts' own order
        yield len(matrix), {_MATRIX: matrix, label: answers[start : start + step]}


def _matrix_parts(label: str, features: list[str], columns: Mapping[str, Any]) -> list[NDArray[Any]]:
    check_known([label, *features], columns)
    parts = [np.asarray(columns[name]) for name in features]
    for name, part in zip(features, parts, strict=True):
        if part.dtype.kind not in "biuf":
            raise DataError(f"the feature {name!r} is not numbers, so it cannot be part of a matrix")
    return [part.reshape(len(part), -1) for part in parts]


def _merged(parts: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Neighbouring fields of records as one view, which NumPy converts in one pass."""
    merged: list[NDArray[Any]] = []
    neighbour = None  # what a part must be to continue the last one
    for part in parts:
        place = part.ctypes.data if part[0].flags.c_contiguous else None
        if place and (place, part.dtype, part.strides[0]) == neighbour:
            shape = len(part), merged[-1].shape[1] + part.shape[1]
            merged[-1] = as_strided(merged[-1], shape, (part.strides[0], part.itemsize))
        else:
            merged.append(part)
        neighbour = place and (place + part[0].nbytes, part.dtype, part.strides[0])
    return merged


def _in_threads(
    finish: Callable[[Chunk, BatchInfo], Batch], chunks: Iterator[tuple[Chunk, BatchInfo]], workers: int
) -> Generator[Batch]:
    """The rows are read in the consumer's own thread, so nothing goes on once it stops asking."""
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tfutils-batch")
    ahead: deque[Future[Batch]] = deque()
    try:
        while True:
            try:
                while len(ahead) < workers * _BATCHES_AHEAD_PER_WORKER and (item := next(chunks, None)):
                    ahead.append(pool.submit(finish, *item))
            except Exception as error:  # it waits its turn, behind the batches that were read before it
                ahead.append(Future())
                ahead[-1].set_exception(error)
            if not ahead:
                return
            yield ahead.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _names(columns: Any, subject: str = "columns") -> list[str]:
    names = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else [columns]
    if not names or not all(isinstance(name, str) for name in names):
        raise SpecError(f"{subject} is {columns!r:.80}; allowed: a name, or a list of one or more")
    return names
