"""Why one event got its decision."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.learning.explaining.events import readable
from tfutils.learning.explaining.flips import Flip, flips
from tfutils.learning.explaining.shapley import shapley
from tfutils.learning.explaining.subject import Subject


@dataclass(frozen=True)
class Contribution:
    name: str
    value: Any  # a list for a feature of several elements
    shapley: float
    error: float  # its standard error


@dataclass(frozen=True)
class EventExplanation:
    index: int
    context: str
    caller: str | None
    callee: str | None
    location: str | None
    other_events: list[int]  # that match the same call
    decision: float
    recorded: float | None
    legal: list[int] | None  # the columns that the mask allows
    width: int | None  # of the mask
    base: float
    level: float  # the base plus all the Shapley values
    is_exact: bool
    evaluations: int
    contributions: list[Contribution]  # the largest first
    flips: list[Flip]


def explain_event(
    subject: Subject, matches: list[int], samples: int, random: np.random.Generator
) -> EventExplanation:
    """Of the first of the `matches`."""
    event, mask = matches[0], subject.mask
    episode, position = subject.events.place(event)
    decision = subject.usual_decisions(event, {}, 1).item()
    found = shapley(subject, event, decision, samples, random)

    def value(column: Any) -> Any:
        elements = column.reshape(len(column), -1)[0].tolist()
        return elements[0] if len(elements) == 1 else elements

    contributions = [
        Contribution(name, value(subject.columns[name][event:][:1]), found.values[name], found.errors[name])
        for name in subject.features
    ]
    caller, callee, location = (column[event] for column in subject.events.sites.values())
    name = subject.advisor.decision
    is_recorded = name in episode and episode[name].dtype != object and episode[name][position].size == 1
    return EventExplanation(
        index=event,
        context=episode.context,
        caller=readable(caller) or None,
        callee=readable(callee) or None,
        location=os.fsdecode(location) or None,
        other_events=matches[1:],
        decision=decision,
        recorded=episode[name][position].item() if is_recorded else None,
        legal=None if mask is None else np.flatnonzero(mask[event]).tolist(),
        width=None if mask is None else mask.shape[1],
        base=found.base,
        level=round(found.base + sum(found.values.values()), 9) + 0.0,
        is_exact=found.is_exact,
        evaluations=found.evaluations,
        contributions=sorted(contributions, key=lambda each: -abs(each.shapley)),
        flips=flips(subject, event, decision),
    )
