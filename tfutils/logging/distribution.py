"""Streaming estimates of a distribution, in memory that does not follow the amount of data."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EXACT_VALUES = 1 << 16

Tally = tuple[NDArray[np.float64], NDArray[np.int64]]
"""Distinct values in ascending order, and how often each occurs."""


class Moments:
    """Count, mean and population standard deviation of the finite values; element i is in channel i % n."""

    def __init__(self, channels: int = 1) -> None:
        self.count = np.zeros(channels)
        self._mean = np.zeros(channels)
        self._std = np.zeros(channels)

    @property
    def mean(self) -> NDArray[np.float64]:
        return np.where(self.count > 0, self._mean, np.nan)

    @property
    def std(self) -> NDArray[np.float64]:
        return np.where(self.count > 0, self._std, np.nan)

    def add(self, array: ArrayLike, repeats: NDArray[Any] | None = None) -> None:
        values = np.asarray(array, np.float64).reshape(-1, len(self.count))
        if not values.size:
            return
        finite = np.isfinite(values)
        weights = finite if repeats is None else finite * repeats.reshape(values.shape)
        count = weights.sum(axis=0)
        weights = weights / np.maximum(count, 1)
        # Scaling keeps squares in range. Measuring from one of the values makes a constant's std exactly 0.
        values = np.where(finite, values, 0)
        exponent = np.frexp(np.abs(values).max(axis=0))[1]
        values = np.ldexp(values, -exponent)
        origin = values[finite.argmax(axis=0), np.arange(len(count))]
        offset = (weights * (values - origin)).sum(axis=0)
        std = np.sqrt((weights * (values - origin - offset) ** 2).sum(axis=0))
        self._merge(count, np.ldexp(origin + offset, exponent), np.ldexp(std, exponent))

    def _merge(self, count: NDArray[Any], mean: NDArray[Any], std: NDArray[Any]) -> None:
        self.count = self.count + count
        new = count / np.maximum(self.count, 1)
        half_gap = mean / 2 - self._mean / 2
        within = np.hypot(self._std * np.sqrt(1 - new), std * np.sqrt(new))
        self._std = np.hypot(within, half_gap * (2 * np.sqrt(new * (1 - new))))
        self._mean = self._mean + half_gap * new + half_gap * new


class QuantileSketch:
    """Exact while at most `capacity` values differ.

    A tally that outgrows that is thinned to evenly spaced ranks and moves up a level, like the carry of a
    binary counter. Each level shifts ranks by at most 1 / capacity, and n values need log2(n / capacity) + 1.
    """

    def __init__(self, capacity: int = EXACT_VALUES) -> None:
        self._capacity = capacity
        self._levels: dict[int, Tally] = {}

    @property
    def is_exact(self) -> bool:
        return not any(self._levels)

    def add(self, tally: Tally) -> None:
        level = 0
        while True:
            tally = _merged([tally, self._levels.pop(level)] if level in self._levels else [tally])
            if len(tally[0]) <= self._capacity:
                self._levels[level] = tally
                return
            tally = _thinned(tally, self._capacity)
            level += 1

    def tally(self) -> Tally:
        return _merged([(np.empty(0), np.empty(0, np.int64)), *self._levels.values()])

    def quantiles(self, fractions: ArrayLike) -> NDArray[np.float64]:
        """Interpolates between neighbouring ranks, as `np.quantile` does. NaN if there are no values."""
        values, counts = self.tally()
        if not len(values):
            return np.full(np.shape(fractions), np.nan)
        ends = np.cumsum(counts)
        ranks = np.asarray(fractions, np.float64) * (ends[-1] - 1)
        below, above = (values[np.searchsorted(ends, side(ranks), "right")] for side in (np.floor, np.ceil))
        half_step = (above / 2 - below / 2) * (ranks % 1)  # the whole gap could overflow
        return np.asarray(np.minimum(below + half_step + half_step, above))


def _merged(tallies: list[Tally]) -> Tally:
    values, counts = (np.concatenate(parts) for parts in zip(*tallies, strict=True))
    order = np.argsort(values, kind="stable")  # merges the sorted runs in linear time
    values = values[order]
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first], np.add.reduceat(counts[order], np.flatnonzero(is_first))


def _thinned(tally: Tally, capacity: int) -> Tally:
    values, counts = tally
    ends = np.cumsum(counts)
    kept = np.searchsorted(ends, np.linspace(1, ends[-1], capacity))  # the least and the greatest stay
    kept = kept[np.diff(kept, prepend=-1) > 0]
    return values[kept], np.diff(ends[kept], prepend=0)
