"""Logs as a `tf.data.Dataset`."""

from collections.abc import Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError, SpecError
from tfutils.logging.reading import PathLike, Specs, log_files, read_log, specs_by_name
from tfutils.quiet_tensorflow import import_tensorflow
from tfutils.specs import TensorSpec, checked_column


def as_dataset(paths: PathLike | Iterable[PathLike], specs: Specs | None = None) -> Any:
    """One element an episode: a dict of `[events, *shape]` tensors, one for each spec, in its own type.

    The logs may be of any format, and are read again for each pass. A spec may name the reward. With none,
    the specs are those of the first episode.
    """
    files = log_files(paths)
    by_name = _first_specs(files) if specs is None else specs_by_name(specs)
    tf = import_tensorflow()
    signature = {
        name: tf.TensorSpec((None, *spec.shape), tf.as_dtype(spec.dtype)) for name, spec in by_name.items()
    }
    return tf.data.Dataset.from_generator(lambda: _elements(files, by_name), output_signature=signature)


def _first_specs(files: list[str]) -> dict[str, TensorSpec]:
    for episode in read_log(files):
        return specs_by_name(filter(None, [*episode.specs, episode.reward_spec]))
    raise SpecError("the logs have no episode to take specs from; give specs")


def _elements(files: list[str], specs: dict[str, TensorSpec]) -> Iterator[dict[str, NDArray[Any]]]:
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
