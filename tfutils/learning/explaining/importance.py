"""Which features matter over a whole log, and how the decision varies with the top ones."""

from dataclasses import dataclass, replace

import numpy as np

from tfutils.learning.explaining.meanings import meaning_of
from tfutils.learning.explaining.outcomes import Array
from tfutils.learning.explaining.subject import Subject, evenly, random_candidates, spread

SHUFFLED_ROWS = 4096, 32768  # a short log is shuffled several times, and a long one is sampled
CURVED_FEATURES, CURVE_ROWS, CURVE_POINTS = 6, 1024, 30


@dataclass(frozen=True)
class Curve:
    """The mean decision when every event is given each of the `values`."""

    label: str
    values: list[float]
    means: list[float]


@dataclass(frozen=True)
class Importance:
    name: str
    changed: float  # the share of decisions
    mean_change: float | None  # of a priority
    meaning: str | None
    unit: str | None
    curves: tuple[Curve, ...] = ()


def importances(subject: Subject, random: np.random.Generator) -> list[Importance]:
    """The most important first."""
    total, outcome = len(subject.events), subject.outcome
    count = int(np.clip(total * -(-SHUFFLED_ROWS[0] // total), *SHUFFLED_ROWS))
    events = np.sort(spread(total, count, random))
    if subject.is_stateful:
        events = np.arange(min(total, SHUFFLED_ROWS[0]))
    rows = subject.rows(events)
    borrowed = subject.borrower(events, spread(total, len(events), random), random)
    before = subject.decide(rows)

    def importance(name: str) -> Importance:
        after = before if name in subject.unread else subject.decide(rows | {name: borrowed(name)})
        size = None if outcome.is_choice else float(np.abs(after - before).mean())
        changed = float(outcome.differ(before, after).mean())
        return Importance(name, changed, size, *meaning_of(subject.advisor.name, name))

    ranked = sorted(
        map(importance, subject.features + subject.unread),
        key=lambda each: (each.mean_change or 0, each.changed),
        reverse=True,
    )
    if subject.is_stateful:  # a curve takes events out of their order
        return ranked
    events = spread(total, CURVE_ROWS if subject.is_sampling else min(total, CURVE_ROWS), random)
    for rank, each in enumerate(ranked[:CURVED_FEATURES]):
        if each.changed or each.mean_change:
            ranked[rank] = replace(each, curves=_curves(subject, each.name, events, random))
    return ranked


def _curves(subject: Subject, name: str, events: Array, random: np.random.Generator) -> tuple[Curve, ...]:
    """Partial dependence."""
    column, mask = subject.columns[name].reshape(len(subject.events), -1), subject.mask
    if column.dtype == object or not (column.shape[1] == 1 or subject.is_per_candidate(name)):
        return ()

    def curve(label: str, events: Array, cells: Array | int, choice: Array | int, seen: Array) -> Curve:
        rows = subject.rows(events)
        values = evenly(np.sort(seen[np.isfinite(seen)]), CURVE_POINTS) if len(events) else np.empty(0)
        means = []
        for value in values:
            rows[name].reshape(len(events), -1)[np.arange(len(events)), cells] = value
            means.append(float(subject.outcome.level(subject.decide(rows), choice).mean()))
        return Curve(label, values.tolist(), means)

    if mask is None:
        curves = [curve(subject.outcome.quantity, events, 0, 1, column)]
    elif not subject.is_per_candidate(name):
        curves = [curve("nothing is evicted", events, 0, mask.shape[1] - 1, column)]
    else:
        last, others = mask.shape[1] - 1, mask[:, :-1]
        evicting, declining = events[others[events].any(axis=1)], events[mask[events, last]]
        picks = random_candidates(mask[evicting], random, 1)[:, 0]
        curves = [
            curve("set for a candidate: it is evicted", evicting, picks, picks, column[:, :-1][others]),
            curve("set for the last column: nothing is", declining, last, last, column[mask[:, last], last]),
        ]
    return tuple(each for each in curves if len(each.values) > 1)
