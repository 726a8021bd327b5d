"""Where two policies disagree: a few rules, each grown greedily over what the earlier ones left."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.learning.explaining.events import readable
from tfutils.learning.explaining.outcomes import Array, Flags
from tfutils.learning.explaining.subject import Columns, Subject, evenly, plain

MOST_RULES, MOST_CONDITIONS, MOST_CALLEES = 6, 3, 10
_THRESHOLDS = 512
_LEAST_GAIN = 1.02  # that a further condition must bring
_LEAST_SHARE = 0.02  # of the disagreements, that a further rule must add
_FEWEST = 10  # disagreements in a rule: three conditions can fence in fewer by chance


@dataclass(frozen=True)
class Condition:
    name: str
    operator: str  # "<=" or ">"
    value: float


@dataclass(frozen=True)
class Rule:
    conditions: list[Condition]
    kind: str
    events: int  # that meet the conditions
    disagreements: int  # of this kind, among them


@dataclass(frozen=True)
class Callee:
    name: str
    symbol: str
    events: int
    disagreements: int


@dataclass(frozen=True)
class Disagreement:
    disagreements: int
    share: float
    kinds: dict[str, int]
    rules: list[Rule]
    covered: int  # the disagreements that some rule of their kind describes
    callees: list[Callee]
    first_events: list[int]


def disagreement(first: Subject, second: Subject) -> Disagreement:
    events, last = first.events, 0 if first.mask is None else first.mask.shape[1] - 1
    kinds = first.outcome.disagreements(first.decisions, second.decisions, events.starts, last)
    differs = np.any(list(kinds.values()), axis=0)
    count = int(differs.sum())
    terms = [_Term(name, values) for name, values in (_scalars(first) | _scalars(second)).items()]
    found = [each for kind, flags in kinds.items() for each in _rules(terms, kind, flags, count)]
    found = sorted(found, key=lambda each: -each[1].sum())[:MOST_RULES]
    callees = events.sites["callee"]
    asked = Counter(callees)
    return Disagreement(
        count,
        count / len(events),
        {kind: int(flags.sum()) for kind, flags in kinds.items()},
        [rule for rule, _ in found],
        int(sum(added.sum() for _, added in found)),
        [
            Callee(readable(name), os.fsdecode(name), asked[name], times)
            for name, times in Counter(filter(None, callees[differs])).most_common(MOST_CALLEES)
        ],
        np.flatnonzero(differs)[:10].tolist(),
    )


def _scalars(subject: Subject) -> Columns:
    """What a rule may speak of."""
    scalars, mask = {}, subject.mask
    if mask is not None:
        scalars["candidates"] = mask[:, :-1].sum(axis=1)
    for name in subject.features:
        column = subject.columns[name].reshape(len(subject.events), -1)
        if column.dtype == object:
            continue
        if column.shape[1] == 1:
            scalars[name] = column[:, 0].astype(np.int8) if column.dtype == bool else column[:, 0]
        elif mask is not None and subject.is_per_candidate(name):
            others = np.where(mask[:, :-1], column[:, :-1], np.nan)
            scalars[f"{name}[{mask.shape[1] - 1}]"] = column[:, -1]
            scalars[f"min({name})"] = np.fmin.reduce(others, axis=1)
            scalars[f"max({name})"] = np.fmax.reduce(others, axis=1)
    return scalars


class _Term:
    """A scalar, binned by its thresholds. A NaN has a bin of its own, and meets no condition."""

    def __init__(self, name: str, values: Array) -> None:
        self.name, self.values = name, values
        self.thresholds = evenly(np.sort(values[np.isfinite(values)]), _THRESHOLDS)
        self._bins = self.thresholds.searchsorted(values).astype(np.int16)
        self._bins[np.isnan(values)] = len(self.thresholds) + 1

    def counts(self, events: Array) -> Array:
        """How many of the events are at most each threshold, and then how many are above each."""
        below = np.bincount(self._bins[events], minlength=len(self.thresholds) + 2).cumsum()
        return np.concatenate([below[:-2], below[-2] - below[:-2]])

    def condition(self, index: int) -> tuple[Condition, Flags]:
        """The one at this index of `counts`."""
        is_above, at = divmod(index, len(self.thresholds))
        value = self.thresholds[at]
        meets = self.values > value if is_above else self.values <= value
        return Condition(self.name, ">" if is_above else "<=", self._roundest(value)), meets

    def _roundest(self, threshold: Any) -> Any:
        """A number of few digits that divides the events as the threshold does."""
        if self.values.dtype.kind == "f":
            above = self.values[self.values > threshold].min(initial=np.inf)
            for digits in range(9):
                rounded = float(np.ceil(float(threshold) * 10**digits)) / 10**digits
                if threshold <= rounded < above:
                    return rounded
        return plain(threshold)


def _rules(terms: list[_Term], kind: str, differs: Flags, in_all: int) -> Iterator[tuple[Rule, Flags]]:
    """Each rule, with the disagreements that it adds."""
    left = np.ones(len(differs), bool)
    for _ in range(MOST_RULES):
        if not (differs & left).any():
            return
        conditions, meets = _grown(terms, differs, left)
        added = differs & left & meets
        if added.sum() < max(_LEAST_SHARE * in_all, _FEWEST):
            return
        # With no condition, a rule is worth stating only if it is nearly always right.
        if not conditions and differs.mean() < 1 / _LEAST_GAIN:
            return
        yield Rule(conditions, kind, int(meets.sum()), int((differs & meets).sum())), added
        left &= ~meets


def _grown(terms: list[_Term], differs: Flags, left: Flags) -> tuple[list[Condition], Flags]:
    """A rule's score is the disagreements that it finds, times the square of how often it is right."""

    def score(hits: Array, events: Array) -> Array:
        return np.asarray((hits >= _FEWEST) * hits * (hits / np.maximum(events, 1)) ** 2)

    def meeting(conditions: list[tuple[Condition, Flags]]) -> Flags:
        return np.asarray(np.all([np.ones_like(left), *(meets for _, meets in conditions)], axis=0))

    def extended(conditions: list[tuple[Condition, Flags]]) -> list[tuple[Condition, Flags]]:
        """With the best further condition, if one is worth having."""
        events = np.flatnonzero(meeting(conditions) & left)
        hits = events[differs[events]]
        best, bar = [], score(np.array(len(hits)), np.array(len(events))) * _LEAST_GAIN
        for term in terms:
            scores = score(term.counts(hits), term.counts(events))
            if len(scores) and scores.max() > bar:
                best, bar = [term.condition(int(scores.argmax()))], scores.max()
        return conditions + best

    chosen: list[tuple[Condition, Flags]] = []
    for _ in range(MOST_CONDITIONS):
        chosen = extended(chosen)
    for _ in range(2 * MOST_CONDITIONS):  # the oldest was chosen blind to the others, so it is chosen again
        chosen = extended(chosen[len(chosen) > 1 :])
    return sorted((condition for condition, _ in chosen), key=lambda each: each.name), meeting(chosen)
