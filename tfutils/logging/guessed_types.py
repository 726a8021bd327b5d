"""One type for each feature of several files, where each file by itself would get its own guess."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError
from tfutils.logging.episode import Episode
from tfutils.specs import TensorSpec, checked_elements, type_name

_WIDTHS = "biufO"  # the kinds of bool, int64, uint64, double and string: a guess widens in this order


class GuessedTypes:
    """`survey` reads ahead, and gives each episode with its file and whether its types are guesses.

    It is called only when a guess is met, so logs that hold their types, or have specs, are read once.
    """

    def __init__(
        self, specs: Mapping[str, TensorSpec], survey: Callable[[], Iterable[tuple[str, bool, Episode]]]
    ) -> None:
        self._specs = specs
        self._survey = survey

    @cached_property
    def _types(self) -> dict[str, tuple[np.dtype[Any], str]]:
        """Each feature's type, and the file that calls for it. A type that a file states outranks a guess."""
        stated: dict[str, tuple[np.dtype[Any], str]] = {}
        widest: dict[str, tuple[np.dtype[Any], str]] = {}
        for file, is_guessed, episode in self._survey():
            for spec in self._unspecified(episode):
                known, _ = (widest if is_guessed else stated).setdefault(spec.name, (spec.dtype, file))
                if is_guessed and _WIDTHS.index(spec.dtype.kind) > _WIDTHS.index(known.kind):
                    widest[spec.name] = spec.dtype, file
        return widest | stated

    def _unspecified(self, episode: Episode) -> list[TensorSpec]:
        specs = (*episode.specs, episode.reward_spec)
        return [spec for spec in specs if spec and spec.name not in self._specs]

    def apply(self, episode: Episode, file: str) -> Episode:
        """The episode of a file whose types were guessed, in the types of all the files."""
        if all(self._type_of(spec, file)[0] == spec.dtype for spec in self._unspecified(episode)):
            return episode
        columns = {spec.name: self._typed(episode[spec.name], spec, file) for spec in episode.specs}
        reward = episode.reward_spec
        return episode.replace(columns=columns, rewards=reward and self._typed(episode.rewards, reward, file))

    def _type_of(self, spec: TensorSpec, file: str) -> tuple[np.dtype[Any], str]:
        return self._types.setdefault(spec.name, (spec.dtype, file))  # a pipe is not surveyed

    def _typed(self, column: Any, spec: TensorSpec, file: str) -> NDArray[Any]:
        dtype, origin = self._type_of(spec, file)
        try:
            return _converted(column, dtype, spec.name)
        except DataError as error:
            raise LogFormatError(
                f"{file}: {error}. It is {type_name(dtype)} in {origin}, and has one type in all the inputs; "
                "give it a spec"
            ) from None


def _converted(column: Any, dtype: np.dtype[Any], name: str) -> NDArray[Any]:
    converted = checked_elements(column, dtype, name)
    if column.dtype.kind in "iu" and dtype.kind == "f":
        large = np.abs(converted) >= 2.0 ** np.finfo(dtype).nmant
        for integer, number in zip(column[large].tolist(), converted[large].tolist(), strict=True):
            if integer != number:  # Python compares these exactly; NumPy would round first
                raise DataError(f"{name!r}: {integer} would be rounded")
    return converted
