"""Logs as a `tf.data.Dataset`."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError, SpecError
from tfutils.logging.reading import PathLike, Specs, log_files, read_log, specs_by_name
from tfutils.quiet_tensorflow import import_tensorflow
from tfutils.specs import TensorSpec, checked_column

Columns = dict[str, NDArray[Any]]

_CHUNK_BYTES = 1 << 22
_ARRAY_BYTES = 100  # what NumPy takes beside the data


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
        lambda: _chunks(_elements(files, by_name)),
        output_signature=(signature, tf.TensorSpec((None, 2), tf.int64)),
    )

    as_written = tf.autograph.experimental.do_not_convert

    def episodes(columns: dict[str, Any], spans: Any) -> Any:
        def episode(start: Any, end: Any) -> dict[str, Any]:
            return {name: tf.strided_slice(column, start, end) for name, column in columns.items()}

        return tf.data.Dataset.from_tensor_slices((spans[:, :1], spans[:, 1:])).map(as_written(episode))

    return chunks.flat_map(as_written(episodes))


def _chunks(elements: Iterable[Columns]) -> Iterator[tuple[Columns, NDArray[np.int64]]]:
    """Episodes joined end to end, and where each starts and ends."""
    held: list[Columns] = []
    size = 0
    for element in elements:
        held.append(element)
        size += sum([column.nbytes + _ARRAY_BYTES for column in element.values()])
        if size > _CHUNK_BYTES:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def _joined(elements: list[Columns]) -> tuple[Columns, NDArray[np.int64]]:
    edges = np.cumsum([0, *(len(next(iter(element.values()))) for element in elements)])
    columns = {name: np.concatenate([element[name] for element in elements]) for name in elements[0]}
    return columns, np.stack([edges[:-1], edges[1:]], axis=1)


def _first_specs(files: list[str]) -> dict[str, TensorSpec]:
    for episode in read_log(files):
        return specs_by_name(filter(None, [*episode.specs, episode.reward_spec]))
    return {}


def _elements(files: list[str], specs: dict[str, TensorSpec]) -> Iterator[Columns]:
    for file in files:
        for index, episode in enumerate(read_log(file, specs.values())):
            rewards = {} if episode.rewards is None else {episode.reward_name: episode.rewards}
            try:
                yield {
                    name: checked_column(
                        rewards[name] if name in rewards and name not in episode else episode[name], spec
                    )
                    for name, spec in specs.items()
                }
            except DataError as error:
                raise LogFormatError(f"{file}: episode {index}: {error}") from None
