"""Streaming summaries of logs: counts, and for each feature its range, moments and quantiles."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import DataError
from tfutils.logging.distribution import Moments, QuantileSketch, Tally
from tfutils.logging.episode import REWARD, Episode

__all__ = ["BUCKET_COUNT", "LogSummary", "Moments", "Summary", "summarize"]

BUCKET_COUNT = 1000
_BATCH_VALUES = 1 << 16  # small arrays wait until there are this many values
_SLICE_VALUES = 1 << 20  # large ones are sorted this many at a time


class Summary:
    """One feature, with all its elements pooled. Range, moments and quantiles are of the finite values."""

    def __init__(self) -> None:
        self.count = 0
        self.forms: dict[
            tuple[np.dtype[Any], tuple[int, ...]], None
        ] = {}  # each (type, shape), as first seen
        self._waiting: list[bytes] = []
        self._waiting_form: tuple[np.dtype[Any], tuple[int, ...]] | None = None
        self._waiting_count = 0
        self._first_event: NDArray[Any] | None = None
        self._varies = False
        self._extremes: list[int | float] = []
        self._non_finite = {"nan": 0, "+inf": 0, "-inf": 0}
        self._moments = Moments()
        self._sketch = QuantileSketch()

    def add(self, column: ArrayLike) -> None:
        """Takes in an array of numbers whose first axis is the events."""
        array = np.atleast_1d(column)
        form = (array.dtype, array.shape[1:])
        if not array.size:
            return
        if form != self._waiting_form:
            if array.dtype.kind not in "biuf":
                raise DataError(f"only numbers can be summarised, not {array.dtype}")
            self._settled()
            self._waiting_form = form
            self.forms[form] = None
        self.count += array.size
        if array.size >= _BATCH_VALUES:
            step = max(1, _SLICE_VALUES // array[0].size)
            for start in range(0, len(array), step):
                self._absorb(array[start : start + step])
            return
        self._waiting.append(array.tobytes())
        self._waiting_count += array.size
        if self._waiting_count >= _BATCH_VALUES:
            self._settled()

    @property
    def non_finite(self) -> dict[str, int]:
        """How many values are "nan", "+inf" and "-inf"."""
        return dict(self._settled()._non_finite)

    @property
    def finite_count(self) -> int:
        return self.count - sum(self.non_finite.values())

    @property
    def minimum(self) -> int | float:
        return min(self._settled()._extremes, default=math.nan)

    @property
    def maximum(self) -> int | float:
        return max(self._settled()._extremes, default=math.nan)

    @property
    def mean(self) -> float:
        return float(self._settled()._moments.mean[0])

    @property
    def std(self) -> float:
        return float(self._settled()._moments.std[0])

    @property
    def is_constant(self) -> bool:
        """Whether every event has the same tensor."""
        return not self._settled()._varies

    @property
    def is_exact(self) -> bool:
        """Whether the quantiles are `np.quantile`'s, or estimates because too many values differ."""
        return self._settled()._sketch.is_exact

    def quantiles(self, fractions: ArrayLike) -> NDArray[np.float64]:
        wanted = np.asarray(fractions, np.float64)
        if not ((wanted >= 0) & (wanted <= 1)).all():
            raise DataError(f"a quantile is a fraction from 0 to 1, not {fractions!r:.80}")
        return self._settled()._sketch.quantiles(wanted)

    def buckets(self, count: int = BUCKET_COUNT) -> NDArray[np.float64]:
        """What ml-compiler-opt keeps in a `.buckets` file: evenly spaced quantiles, from 0 to 1."""
        return self.quantiles(np.linspace(0, 1, count))

    def tally(self) -> Tally:
        return self._settled()._sketch.tally()

    def _settled(self) -> "Summary":
        if self._waiting and self._waiting_form:
            dtype, shape = self._waiting_form
            self._absorb(np.frombuffer(b"".join(self._waiting), dtype).reshape(-1, *shape))
            self._waiting, self._waiting_count = [], 0
        return self

    def _absorb(self, column: NDArray[Any]) -> None:
        events = column.reshape(len(column), -1)
        if self._first_event is None:
            self._first_event = events[0].copy()
        self._varies = self._varies or not _all_equal(events, self._first_event)
        values, counts = np.unique(events, return_counts=True)
        finite = np.isfinite(values)
        for kind, is_kind in (("nan", np.isnan), ("+inf", np.isposinf), ("-inf", np.isneginf)):
            self._non_finite[kind] += int(counts[is_kind(values)].sum())
        values, counts = values[finite], counts[finite]
        if len(values):
            ends = [*self._extremes, *(values[[0, -1]] * 1).tolist()]  # `* 1` makes numbers of bools
            self._extremes = [min(ends), max(ends)]
            self._moments.add(values, counts)
            self._sketch.add((values.astype(np.float64), counts))


@dataclass
class LogSummary:
    features: dict[str, Summary] = field(default_factory=dict)
    rewards: Summary = field(default_factory=Summary)
    episode_lengths: Summary = field(default_factory=Summary)
    reward_name: str = REWARD
    passed_over: set[str] = field(default_factory=set)  # strings, and the foreign parts of SequenceExamples
    episodes: int = 0
    events: int = 0


def summarize(episodes: Iterable[Episode], names: Collection[str] | None = None) -> LogSummary:
    """Reads the episodes once. With `names`, other features are passed over."""
    summary = LogSummary()
    for episode in episodes:
        summary.episodes += 1
        summary.events += len(episode)
        summary.episode_lengths.add(len(episode))
        for name, column in episode.columns.items():
            if column.dtype.kind == "O":
                summary.passed_over.add(name)
            elif names is None or name in names:
                if name not in summary.features:
                    summary.features[name] = Summary()
                summary.features[name].add(column)
        if episode.rewards is not None:
            summary.rewards.add(episode.rewards)
            summary.reward_name = episode.reward_name
        if episode.foreign:
            summary.passed_over.update(episode.foreign.names)
    return summary


def _all_equal(events: NDArray[Any], first: NDArray[Any]) -> bool:
    if events.shape[1:] != first.shape:
        return False
    return bool(((events == first) | (np.isnan(events) & np.isnan(first))).all())
