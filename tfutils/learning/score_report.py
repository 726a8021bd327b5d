"""What `score` finds, as values, as JSON and as text."""

import math
from dataclasses import asdict, dataclass
from typing import Any

_SHOWN_PAIRS = 10


@dataclass(frozen=True)
class Error:
    """Of the events where both numbers are finite; `not_finite` counts the others."""

    mean_absolute: float
    root_mean_square: float
    max_absolute: float
    not_finite: int


@dataclass(frozen=True)
class Reward:
    """What the model's decisions would earn beside the recorded ones. Each sum is at least zero."""

    events: int = 0
    won: float = 0.0  # it differs, where the recorded decision was the worse
    lost: float = 0.0  # it differs, where that was the better
    kept: float = 0.0  # it agrees with the better
    missed: float = 0.0  # it agrees with the worse

    @property
    def net(self) -> float:
        return self.won - self.lost

    def __add__(self, other: Reward) -> Reward:
        return Reward(*(ours + vars(other)[name] for name, ours in vars(self).items()))


@dataclass(frozen=True)
class _Figures:
    events: int
    disagreements: int
    confusion: dict[tuple[int, int], int] | None  # events by (recorded, model's); None for numbers
    error: Error | None  # None for choices
    reward: Reward | None  # None unless the events have rewards of their own

    @property
    def agreement(self) -> float:
        return (self.events - self.disagreements) / self.events

    def to_dict(self) -> dict[str, Any]:
        """For strict JSON."""
        pairs = (self.confusion or {}).items()
        confusion = [{"recorded": old, "model": new, "events": count} for (old, new), count in pairs]
        return {
            "agreement": self.agreement,
            **vars(self),
            "confusion": confusion or None,
            "error": self.error and _finite(asdict(self.error)),
            "reward": self.reward and _finite(asdict(self.reward) | {"net": self.reward.net}),
        }


@dataclass(frozen=True)
class EpisodeScore(_Figures):
    episode: int  # its position among all that were given, from 0
    context: str


@dataclass(frozen=True)
class Score(_Figures):
    decision: str
    recorded: str
    episodes: int
    unscored_events: int  # in episodes without the recorded column
    is_sampling: bool
    worst_episodes: list[EpisodeScore]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"worst_episodes": [item.to_dict() for item in self.worst_episodes]}

    def __str__(self) -> str:
        lines = [
            f"Agreement with the recorded {self.recorded!r}: {_percent(self)} "
            f"({self.disagreements:,} of {self.events:,} event(s) differ)"
        ]
        if self.unscored_events:
            lines.append(f"{self.unscored_events:,} more event(s) have no recorded decision.")
        if self.is_sampling:
            lines.append("The model draws its decisions, so these figures depend on the seed.")
        if error := self.error:
            lines.append(
                f"Error: mean absolute {error.mean_absolute:,.6g}, root mean square "
                f"{error.root_mean_square:,.6g}, largest {error.max_absolute:,.6g}"
                + f", without {error.not_finite:,} event(s) that are not finite"
                * bool(error.not_finite)
            )
        if reward := self.reward:
            lines.append(
                f"Reward beside the recorded decisions, on {reward.events:,} event(s): "
                f"won {reward.won:,.10g} of a possible {reward.won + reward.missed:,.10g}, "
                f"lost {reward.lost:,.10g}, net {reward.net:+,.10g}"
            )
        if self.confusion:
            lines += ["", *_confusion_lines(self.confusion)]
        if self.worst_episodes and self.episodes > 1:
            lines += ["", "The worst episodes:", _table([_episode_row(item) for item in self.worst_episodes])]
        return "\n".join(lines)


def _finite(numbers: dict[str, float]) -> dict[str, float | None]:
    return {name: value if math.isfinite(value) else None for name, value in numbers.items()}


def _percent(figures: _Figures) -> str:
    """Only full agreement shows as 100%."""
    return f"{min(figures.agreement, 0.9999) if figures.disagreements else 1:.2%}"


def _commonest_mistakes(confusion: dict[tuple[int, int], int]) -> list[tuple[int, int]]:
    return sorted((pair for pair in confusion if pair[0] != pair[1]), key=lambda pair: -confusion[pair])


def _confusion_lines(confusion: dict[tuple[int, int], int]) -> list[str]:
    pairs, heading = list(confusion), []
    if len(pairs) > _SHOWN_PAIRS:
        pairs = _commonest_mistakes(confusion)[:_SHOWN_PAIRS]
        heading = ["The commonest disagreements:"]
    rows = [
        {"recorded": str(old), "model": str(new), "events": f"{confusion[old, new]:,}"} for old, new in pairs
    ]
    return [*heading, _table(rows)] if rows else []


def _episode_row(item: EpisodeScore) -> dict[str, str]:
    row = {"episode": str(item.episode), "events": f"{item.events:,}", "agreement": _percent(item)}
    if item.error:
        row |= {
            "mean error": f"{item.error.mean_absolute:,.6g}",
            "largest": f"{item.error.max_absolute:,.6g}",
        }
    if confusion := item.confusion:
        mistakes = (
            f"{old}->{new}: {confusion[old, new]:,}" for old, new in _commonest_mistakes(confusion)[:2]
        )
        row |= {"differ": f"{item.disagreements:,}", "recorded->model": ", ".join(mistakes)}
    if item.reward:
        row |= {"won": f"{item.reward.won:,.10g}", "lost": f"{item.reward.lost:,.10g}"}
    return row | {"context": item.context if item.context.isprintable() else ascii(item.context)}


def _table(rows: list[dict[str, str]]) -> str:
    from tabulate import tabulate

    headers = [*max(rows, key=len)]
    return tabulate(
        [[row.get(header, "") for header in headers] for row in rows],
        headers,
        disable_numparse=True,
        colalign=["left" if header == "context" else "right" for header in headers],
    )
