"""Logs as a `tf.data.Dataset`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError, SpecError
from tfutils.logging.columns.events import copy_columns, joined
from tfutils.logging.episode import Episode
from tfutils.logging.reading import PathLike, Specs, log_files, read_log, specs_by_name
from tfutils.quiet_tensorflow import import_tensorflow
from tfutils.specs import TensorSpec, checked_column

Columns = dict[str, NDArray[Any]]

_CHUNK_BYTES = 1 << 22
_ALIGNMENT = 64  # TensorFlow copies an array that is not aligned so
_EPISODE_BYTES = 400  # what holding one costs beyond its values


def as_dataset(paths: PathLike | Iterable[PathLike], specs: Specs | None = None) -> Any:
    """One element an episode: a dict of `[events, *shape]` tensors, one for each spec, in its own type.

    The logs may be of any format, and are read again for each pass. A spec may name the reward. With none,
    the specs are those of the first episode.
    """
    files = log_files(paths)
    by_name = _first_specs(files) if specs is None else specs_by_name(specs)
    if not by_name:
        raise SpecError("a dataset needs at least one feature; give specs")
    tf = import_tensorflow()
    signature = {
        name: tf.TensorSpec((None, *spec.shape), tf.as_dtype(spec.dtype)) for name, spec in by_name.items()
    }
    # A call from TensorFlow into Python costs as much as thousands of events, so each brings many episodes.
    chunks = tf.data.Dataset.from_generator(
        lambda: _chunks(files, by_name),
        output_signature=(signature, tf.TensorSpec((None,), tf.int64)),
    )

    def episodes(columns: dict[str, Any], lengths: Any) -> Any:
        return tf.data.Dataset.from_tensors(columns).rebatch(lengths)

    return chunks.prefetch(1).flat_map(tf.autograph.experimental.do_not_convert(episodes))


def _first_specs(files: list[str]) -> dict[str, TensorSpec]:
    for episode in read_log(files):
        return specs_by_name(filter(None, [*episode.specs, episode.reward_spec]))
    return {}


def _chunks(files: list[str], specs: dict[str, TensorSpec]) -> Iterator[tuple[Columns, list[int]]]:
    """Episodes joined end to end, and their lengths."""
    for run in _runs(files, specs):
        episodes = [episode for _, _, episode in run]
        try:
            columns = _joined(episodes, specs)
        except DataError:
            for file, index, episode in run:  # to say which it is
                try:
                    _joined([episode], specs)
                except DataError as error:
                    raise LogFormatError(f"{file}: episode {index}: {error}") from None
            raise
        if lengths := list(filter(None, map(len, episodes))):
            yield columns, lengths


def _runs(files: list[str], specs: dict[str, TensorSpec]) -> Iterator[list[tuple[str, int, Episode]]]:
    """Neighbours that have the same columns, a chunk at a time, each after its file and its number there."""
    run: list[tuple[str, int, Episode]] = []
    size, last_form = 0, None
    for file in files:
        for index, episode in enumerate(read_log(file, specs.values())):
            form = episode.record_dtype, episode.reward_spec
            own_size = len(episode) * form[0].itemsize + _EPISODE_BYTES
            if run and (form != last_form or size + own_size > _CHUNK_BYTES):
                yield run
                run, size = [], 0
            run.append((file, index, episode))
            size, last_form = size + own_size, form
    if run:
        yield run


def _joined(episodes: list[Episode], specs: dict[str, TensorSpec]) -> Columns:
    first = episodes[0]
    # Records are joined whole, which spares a call for each feature of each episode.
    pieces = [(episode._data, episode.rewards) for episode in episodes]
    data, rewards = joined(pieces) if len(pieces) > 1 else pieces[0]

    def source(name: str) -> NDArray[Any]:
        if name in first:
            return data[name]
        if rewards is not None and name == first.reward_name:
            return rewards
        return first[name]  # which explains the wrong name

    sources = list(map(source, specs))
    copies = list(map(_aligned_like, sources))
    copy_columns(sources, copies)
    return {
        name: checked_column(copy, spec) for copy, (name, spec) in zip(copies, specs.items(), strict=True)
    }


def _aligned_like(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.hasobject:
        return np.empty_like(column)
    memory = np.empty(column.nbytes + _ALIGNMENT, np.uint8)
    return np.ndarray(column.shape, column.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
