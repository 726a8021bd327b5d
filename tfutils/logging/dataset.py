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
        output_signature=(signature, tf.TensorSpec((None,), tf.int64)),
    )

    def episodes(columns: dict[str, Any], lengths: Any) -> Any:
        return tf.data.Dataset.from_tensors(columns).rebatch(lengths)

    return chunks.flat_map(tf.autograph.experimental.do_not_convert(episodes))


def _chunks(elements: Iterable[Columns]) -> Iterator[tuple[Columns, list[int]]]:
    """Episodes joined end to end, and their lengths."""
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


def _joined(elements: list[Columns]) -> tuple[Columns, list[int]]:
    columns = {name: np.concatenate([element[name] for element in elements]) for name in elements[0]}
    return columns, [len(next(iter(element.values()))) for element in elements]


def _first_specs(files: list[str]) -> dict[str, TensorSpec]:
    for episode in read_log(files):
        return specs_by_name(filter(None, [*episode.specs, episode.reward_spec]))
    return {}


def _elements(files: list[str], specs: dict[str, TensorSpec]) -> Iterator[Columns]:
    for file in files:
        for index, episode in enumerate(read_log(file, specs.values())):
            rewards = {} if episode.rewards is None else {episode.reward_name: episode.rewards}
            columns = rewards | episode.columns
            try:
                element = {
                    name: checked_column(columns[name] if name in columns else episode[name], spec)
                    for name, spec in specs.items()
                }
            except DataError as error:
                raise LogFormatError(f"{file}: episode {index}: {error}") from None
            if len(episode):
                yield element
