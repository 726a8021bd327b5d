"""An explanation for people: the blocks of its text, and of its page."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tfutils.learning.explaining.disagreement import Disagreement
from tfutils.learning.explaining.events import brief
from tfutils.learning.explaining.importance import Curve, Importance
from tfutils.learning.explaining.meanings import meaning_of
from tfutils.learning.explaining.one_event import Contribution, EventExplanation
from tfutils.learning.explaining.outcomes import OUTCOMES, Outcome
from tfutils.llvm.linking.demangling import demangled
from tfutils.pages import Block, Heading, Table, bar_plot, plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tfutils.learning.explaining.explanation import Explanation

_TOP, _TOP_FLIPS = 10, 5
_CURVE_MARGINS = {"left": 0.17, "right": 0.95, "top": 0.95, "bottom": 0.22}


def report_blocks(explanation: Explanation, is_page: bool) -> Iterator[Block]:
    """What was asked for comes first."""
    outcome = OUTCOMES[explanation.advisor]
    opening = f"{explanation.events:,} {explanation.advisor} event(s). "
    opening += f"The policy {outcome.summary.format(explanation.mean)}."
    if explanation.is_sampling:
        opening += " It draws its decisions, so an event is always compared with itself under the same draw."
    if explanation.is_stateful:
        opening += " It keeps state, so each episode is replayed in order, and later effects count too."
    yield opening
    if explanation.illegal:
        yield f"{explanation.illegal:,} of its decisions are illegal, and would stop a build."
    if explanation.event:
        yield from _event(explanation.event, explanation, is_page)
    if explanation.against:
        yield from _against(explanation.against, explanation.events)
    yield from _features(explanation.features, outcome, is_page)


def _features(features: list[Importance], outcome: Outcome, is_page: bool) -> Iterator[Block]:
    yield Heading("Which features matter")
    active = [each for each in features if each.changed or each.mean_change]
    if not active:
        yield "Shuffling a feature among these events changes no decision."
        return
    masked = " Masks stay, and values move only between legal candidates." if outcome.has_mask else ""
    yield f"The share of decisions that change when one feature is shuffled among the events.{masked}"
    shown = active if is_page else active[:_TOP]
    if is_page:
        sizes = {each.name: each.mean_change or 100 * each.changed for each in active[:_TOP]}
        yield bar_plot("Decisions changed, %" if outcome.is_choice else "Mean change of the priority", sizes)
    figures = ["Changed"] if outcome.is_choice else ["Changed", "Mean change"]
    rows = [
        [
            each.name,
            *[_share(each.changed), _number(each.mean_change)][: len(figures)],
            each.unit or "",
            each.meaning or "",
        ]
        for each in shown
    ]
    yield Table(["Feature", *figures, "Unit", "Meaning"], rows, (0, len(figures) + 1, len(figures) + 2))
    idle = [each.name for each in features[len(active) :]]
    rest = [f"{len(active) - len(shown)} more matter less."] if len(shown) < len(active) else []
    rest += [f"These change nothing: {', '.join(idle)}."] if idle else []
    if rest:
        yield " ".join(rest)
    if curved := [each for each in features if each.curves]:
        yield Heading("How the decision varies")
        yield "The mean decision when the events are given one value of a feature, and keep all else."
        if is_page:
            for each in curved:
                yield plot(each.name, partial(_draw_curves, each, outcome), (3.9, 2.4), _CURVE_MARGINS)
        else:
            rows = [
                [each.name, curve.label, _points(curve, outcome)] for each in curved for curve in each.curves
            ]
            yield Table(["Feature", "Figure", "At each value"], rows, (0, 1, 2))


def _event(event: EventExplanation, explanation: Explanation, is_page: bool) -> Iterator[Block]:
    outcome = OUTCOMES[explanation.advisor]
    words = partial(outcome.words, width=event.width)
    usually = "usually " if explanation.is_sampling else ""
    yield Heading(f"Event {event.index}: {usually}{words(event.decision)}")
    facts = [f"Its episode is {brief(demangled(event.context))}."] if event.context else []
    if event.callee:
        place = f" at {event.location}" if event.location else ""
        facts.append(f"{brief(event.caller or '')} calls {brief(event.callee)}{place}.")
    if event.other_events:
        others = ", ".join(map(str, event.other_events[:_TOP])) + (", ..." * (len(event.other_events) > _TOP))
        facts.append(f"{len(event.other_events):,} more event(s) match: {others}.")
    if event.legal is not None:
        facts.append(f"The mask allows columns {', '.join(map(str, event.legal))}.")
    if event.recorded is not None:
        facts.append(f"The log records: {words(event.recorded)}.")
    if facts:
        yield " ".join(facts)
    method = "exact" if event.is_exact else f"estimated from {event.evaluations:,} evaluations"
    yield (
        f"The {outcome.quantity} is {_mean(event.base, outcome)} with the features of the log's events, and "
        f"{_mean(event.level, outcome)} with this event's. Shapley values ({method}) divide the difference "
        f"among the features. A positive one favours {outcome.towards}."
    )
    scale, unit = (100, "points") if outcome.is_choice else (1, "priority")
    active = [each for each in event.contributions if each.shapley]
    if is_page and active:
        yield bar_plot(f"Shapley values, {unit}", {each.name: scale * each.shapley for each in active[:_TOP]})
    rows = [
        [
            each.name,
            _value(each, event),
            f"{100 * each.shapley:+.1f}" if outcome.is_choice else _number(each.shapley, "+"),
            f"{100 * each.error:.1f}" if outcome.is_choice else _number(each.error),
            meaning_of(explanation.advisor, each.name)[0] or "",
        ]
        for each in (active if is_page else active[:_TOP])
    ]
    if rows:
        yield Table(["Feature", "Value", f"Shapley, {unit}", "+/-", "Meaning"], rows, (0, 4))
    change = "flips it" if outcome.is_choice else "takes it across the log's median priority"
    if not event.flips:
        yield f"No change to one feature, within its range in the log, was found that {change}."
        return
    yield f"The smallest change to one feature that {change}, by the share of logged values that it passes:"
    rows = [
        [
            flip.name + ("" if flip.element is None else f"[{flip.element}]"),
            str(flip.value),
            str(flip.new_value),
            _share(flip.distance),
            words(flip.decision),
        ]
        for flip in event.flips[: _TOP if is_page else _TOP_FLIPS]
    ]
    yield Table(["Feature", "From", "To", "Passes", "Gives"], rows, (0, 4))


def _against(against: Disagreement, events: int) -> Iterator[Block]:
    yield Heading("Against the second policy")
    if not against.disagreements:
        yield f"They agree on all {events:,} event(s)."
        return
    kinds = "; ".join(f"in {count:,} {kind}" for kind, count in against.kinds.items() if count)
    yield (
        f"They disagree on {against.disagreements:,} event(s), or {_share(against.share)}: {kinds}. "
        f"The earliest: {', '.join(map(str, against.first_events))}."
    )
    if against.rules:
        yield f"These rules describe {against.covered:,} of them."
        rows = []
        for rule in against.rules:
            tests = [f"{each.name} {each.operator} {each.value}" for each in rule.conditions] or ["always"]
            rows.append([tests[0], rule.kind, f"{rule.disagreements:,} of {rule.events:,}"])
            rows += [[f"... and {test}", "", ""] for test in tests[1:]]
        yield Table(["When", "Then", "True of"], rows, (0, 1))
    else:
        yield "They are too few or too scattered for a short rule to describe."
    if against.callees:
        yield "The callees that they disagree on most:"
        rows = [[f"{each.disagreements:,}", f"{each.events:,}", brief(each.name)] for each in against.callees]
        yield Table(["Disagreements", "Calls", "Callee"], rows, (2,))


def _number(value: Any, sign: str = "") -> str:
    if not isinstance(value, int | float):
        return repr(value)[:40]
    if isinstance(value, int) or 1e4 <= abs(value) < 1e12:
        return f"{round(value):{sign}}"
    return f"{value:{sign}.4g}"


def _share(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _mean(mean: float, outcome: Outcome) -> str:
    return f"{mean:.0%}" if outcome.is_choice else _number(mean)


def _value(feature: Contribution, event: EventExplanation) -> str:
    if not isinstance(feature.value, list):
        return _number(feature.value)
    if len(feature.value) == event.width and event.decision in range(len(feature.value)):
        return f"[{event.decision}] {_number(feature.value[int(event.decision)])}"
    return f"{len(feature.value)} values"


def _points(curve: Curve, outcome: Outcome) -> str:
    """The ends, and both sides of the largest steps."""
    steps = np.abs(np.diff(curve.means))
    largest = [at for at in np.argsort(-steps, kind="stable")[:2] if steps[at]]
    picks = sorted({0, len(steps), *largest, *(at + 1 for at in largest)})
    labels = [_number(curve.values[at]) for at in picks]
    if len(set(labels)) < len(labels):
        labels = [f"{curve.values[at]:.8g}" for at in picks]
    means = (_mean(curve.means[at], outcome) for at in picks)
    return "  ".join(f"{label}: {mean}" for label, mean in zip(labels, means, strict=True))


def _draw_curves(feature: Importance, outcome: Outcome, axes: Axes) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

    for curve in feature.curves:
        axes.plot(curve.values, curve.means, marker=".", label=curve.label)
    values = np.unique([value for curve in feature.curves for value in curve.values]).astype(float)
    are_whole = not (values % 1).any()
    label = feature.unit or ""
    if are_whole and np.median(np.abs(values)) < np.abs(values).max() / 4:  # a long tail
        axes.set_xscale(
            "symlog", linthresh=max(1, 10 ** np.floor(np.log10(np.abs(values[values != 0]).min())))
        )
        axes.xaxis.get_major_locator().set_params(numticks=6)  # type: ignore[call-arg]
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        label += " (log scale)"
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=are_whole))
    axes.set_xlabel(label)
    if outcome.is_choice:
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(frameon=False, fontsize=8)
