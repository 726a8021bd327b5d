"""The events on which an export is checked."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, checked_iterable, suggest_for_missing
from tfutils.learning.exporting.own_model import MASK
from tfutils.logging import read_log
from tfutils.specs import TensorSpec, checked_column

Events = dict[str, NDArray[Any]]

_GENERATED, _MOST = 512, 4096
_ODD_VALUES, _ODD_SHARE = {"weight": np.inf, "use_def_density": np.nan}, 0.01  # as LLVM sends them


def events_to_check(features: Mapping[str, TensorSpec], source: Any) -> Events:
    """Each feature in LLVM's type, with the events along its first axis."""
    if source is None:
        random = np.random.default_rng(0)
        return {name: _generated(spec, random) for name, spec in features.items()}
    if isinstance(source, str | os.PathLike):
        source = read_log(source)
    episodes = [source] if hasattr(source, "keys") else checked_iterable(source, "episodes")
    parts = [{name: _column(part, spec) for name, spec in features.items()} for part in episodes if len(part)]
    events = {name: np.concatenate([part[name] for part in parts]) for name in features if parts}
    counts = {len(column) for column in events.values()}
    if len(counts) > 1:
        raise DataError(f"the columns of check_on differ in length: {sorted(counts)}")
    if not any(counts):
        raise DataError("check_on has no events")
    count = counts.pop()
    spread = np.linspace(0, count - 1, min(count, _MOST)).astype(int)
    return {name: column[spread] for name, column in events.items()}


def _column(episode: Any, spec: TensorSpec) -> NDArray[Any]:
    if not hasattr(episode, "keys"):
        raise DataError(f"check_on must be a log's path, episodes or columns by name, not {episode!r:.80}")
    if spec.name not in episode:
        raise DataError(f"check_on lacks {spec.name!r}. {suggest_for_missing(spec.name, episode.keys(), ())}")
    column = checked_column(episode[spec.name], spec)
    return column.reshape(len(column), *spec.shape[1:])


def _generated(spec: TensorSpec, random: np.random.Generator) -> NDArray[Any]:
    shape = (_GENERATED, *spec.shape[1:])
    if spec.name == MASK:
        mask = random.integers(0, 2, shape, spec.dtype)
        mask[np.arange(_GENERATED), random.integers(0, shape[1], _GENERATED)] = 1
        return mask
    if spec.dtype.kind == "f":
        odd = random.random(shape) < _ODD_SHARE * (spec.name in _ODD_VALUES)
        return np.where(odd, _ODD_VALUES.get(spec.name, 0), random.random(shape)).astype(spec.dtype)
    if spec.name.startswith("is_"):
        return random.integers(0, 2, shape, spec.dtype)
    return np.asarray(np.expm1(random.exponential(1.5, shape).clip(max=10)), spec.dtype)  # mostly small
