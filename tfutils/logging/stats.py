"""Streaming summaries of logs: counts, and for each feature its range, moments and quantiles."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import DataError, checked_iterable
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.distribution import Moments, QuantileSketch, Tally
from tfutils.logging.episode import Episode
from tfutils.logging.growing_array import GrowingArray

__all__ = ["BUCKET_COUNT", "LogSummary", "Moments", "Summary", "summarize"]

BUCKET_COUNT = 1000
_BATCH_VALUES = 1 << 16  # small arrays wait until there are this many values
_SLICE_VALUES = 1 << 20  # large ones are sorted this many at a time
_JOINED_BYTES = 1 << 20  # of short episodes, which would otherwise cost a call for each feature

_Form = tuple[np.dtype[Any], tuple[int, ...]]


class Summary:
    """One feature, with all its elements pooled. Range, moments and quantiles are of the finite values."""

    def __init__(self) -> None:
        self.count = 0
        self.forms: dict[_Form, None] = {}  # each type and shape, as first seen
        self._waiting = GrowingArray()
        self._waiting_form: _Form | None = None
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
        self._waiting.add(array)
        if self._waiting.size >= _BATCH_VALUES * array.itemsize:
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

    def _settled(self) -> Summary:
        if self._waiting:
            self._absorb(self._waiting.take())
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
    names = None if names is None else set(checked_iterable(names, "names"))
    summary = LogSummary()
    records = GrowingArray()
    lengths: list[int] = []
    dtype: np.dtype[Any] = np.dtype([])

    def add_columns(columns: Episode | NDArray[np.void]) -> None:
        for name in dtype.names or ():
            if dtype[name].hasobject:
                summary.passed_over.add(name)
            elif names is None or name in names:
                if name not in summary.features:
                    summary.features[name] = Summary()
                summary.features[name].add(columns[name])

    def add_held() -> None:
        summary.episode_lengths.add(lengths)
        summary.episodes += len(lengths)
        summary.events += sum(lengths)
        lengths.clear()
        if records:
            add_columns(records.take())

    for episode in [episodes] if isinstance(episodes, Episode) else checked_iterable(episodes, "episodes"):
        if not isinstance(episode, Episode):
            raise DataError(f"expected an Episode, not {episode!r:.80}")
        is_like_the_last = episode.record_dtype == dtype
        if not is_like_the_last or records.size >= _JOINED_BYTES or len(lengths) >= _BATCH_VALUES:
            add_held()
            dtype = episode.record_dtype
        lengths.append(len(episode))
        if is_like_the_last and len(episode) * dtype.itemsize < _JOINED_BYTES:
            records.add(episode.to_records())
        else:
            add_columns(episode)
        if episode.rewards is not None:
            summary.rewards.add(episode.rewards)
            summary.reward_name = episode.reward_name
        if episode.foreign:
            summary.passed_over.update(episode.foreign.names)
    add_held()
    return summary


def _all_equal(events: NDArray[Any], first: NDArray[Any]) -> bool:
    if events.shape[1:] != first.shape:
        return False
    return bool(((events == first) | (np.isnan(events) & np.isnan(first))).all())
