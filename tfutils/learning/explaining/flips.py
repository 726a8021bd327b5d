"""The smallest change to one feature that gives an event another decision."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.learning.explaining.outcomes import Array, share_below
from tfutils.learning.explaining.subject import Subject, evenly, plain

_PROBES = 64  # values tried at once, of each kind
_NARROWINGS = 4


@dataclass(frozen=True)
class Flip:
    name: str
    element: int | None  # in a feature of several, such as an eviction's column
    value: float
    new_value: float
    distance: float  # the share of the log's values that the change passes
    decision: float


def flips(subject: Subject, event: int, decision: Any) -> list[Flip]:
    """Each feature's smallest within the range that it has in the log, the smallest first."""
    search = _Search(subject, event, decision)
    found = (min(search.of_feature(name), key=_size, default=None) for name in subject.features)
    return sorted(filter(None, found), key=_size)


def _size(flip: Flip) -> tuple[float, float]:
    return flip.distance, abs(flip.new_value - flip.value)


class _Search:
    def __init__(self, subject: Subject, event: int, decision: Any) -> None:
        self._subject, self._event, self._decision = subject, event, decision
        self._mask = None if subject.mask is None else subject.mask[event : event + 1]
        self._median = np.median(subject.decisions)

    def of_feature(self, name: str) -> Iterator[Flip]:
        subject = self._subject
        own = subject.columns[name][self._event : self._event + 1].ravel()
        if own.dtype == object or not len(seen := subject.real_values(name)):
            return
        is_whole = own.dtype.kind != "f" or not (seen % 1).any()
        logged = np.concatenate([evenly(seen, _PROBES), _between(seen[0], seen[-1], is_whole)])
        is_masked = self._mask is not None and subject.is_per_candidate(name)
        for element in np.flatnonzero(self._mask) if is_masked else range(own.size):  # type: ignore[arg-type]
            value = own[element]
            near = float(value) + np.arange(-_PROBES // 2, _PROBES // 2 + 1) if is_whole else logged
            probes = np.union1d(logged, near[(seen[0] <= near) & (near <= seen[-1])]).astype(own.dtype)
            sides = (probes[probes < value][::-1], probes[~(probes <= value)])  # from a NaN, all are above
            for side in sides:
                if found := self._nearest(name, element, value, side, is_whole):
                    distance = abs(share_below(seen, found[0]) - share_below(seen, value))
                    where = int(element) if own.size > 1 else None
                    yield Flip(name, where, plain(value), plain(found[0]), float(distance), found[1].item())

    def _nearest(self, name: str, element: Any, value: Any, probes: Array, is_whole: bool) -> Any:
        """The first of the probes that flips, moved as near `value` as it still does, and its decision."""
        found = None
        for _ in range(_NARROWINGS):
            if not len(probes):
                break
            column = self._subject.columns[name][[self._event] * len(probes)]
            column.reshape(len(probes), -1)[:, element] = probes
            decisions = self._subject.usual_decisions(self._event, {name: column}, len(probes))
            if not len(hits := np.flatnonzero(self._flipped(decisions))):
                break
            found = probes[hits[0]], decisions[hits[0]]
            value = probes[hits[0] - 1] if hits[0] else value
            if not np.isfinite(value):
                break
            probes = _between(value, found[0], is_whole)
            probes = probes[(probes != value) & (probes != found[0])]
            probes = np.append(probes, found[0]) if len(probes) else probes
        return found

    def _flipped(self, decisions: Array) -> Array:
        outcome = self._subject.outcome
        if outcome.is_choice:
            return np.asarray((decisions != self._decision) & outcome.is_legal(decisions, self._mask))
        # Nearly any change moves a priority a little.
        return np.asarray((decisions > self._median) != (self._decision > self._median))


def _between(start: Any, end: Any, is_whole: bool) -> Array:
    """Evenly spaced and distinct values, from `start` to `end` and of their type."""
    values = np.linspace(float(start), float(end), _PROBES)
    return np.unique((values.round() if is_whole else values).astype(end.dtype))[:: 1 if start <= end else -1]
