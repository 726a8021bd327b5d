"""What `compare` finds."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Any

from tfutils.llvm.corpus.building.builds import Failure

LINKED_SIZE, ESTIMATED_SIZE, MEASURE = "linked size", "estimated linked size", "measure"


@dataclass(frozen=True)
class Change:
    """A size, or a measure, in the plain build and with a policy. A function that is absent has size 0."""

    plain: float
    policy: float
    module: str | None = None
    function: str | None = None

    @property
    def difference(self) -> float:
        return self.policy - self.plain

    @property
    def percent(self) -> float | None:
        """None for growth from nothing."""
        return 100 * self.difference / self.plain if self.plain else None if self.policy else 0.0

    def exceeds(self, percent: float) -> bool:
        return (math.inf if self.percent is None else self.percent) > percent

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "module": self.module,
            "function": self.function,
            "plain": self.plain,
            "policy": self.policy,
        }
        named = {key: value for key, value in fields.items() if value is not None}
        return named | {"difference": self.difference, "percent": self.percent}


@dataclass(frozen=True)
class Verdict:
    """A whole program's size, or measure, in one build. It has no `total` if that build failed."""

    name: str
    total: Change | None
    parts: dict[str, Change]  # code, constants, unwind and other

    def to_dict(self) -> dict[str, Any]:
        parts = {name: change.to_dict() for name, change in self.parts.items()}
        return {"name": self.name, "total": self.total and self.total.to_dict(), "parts": parts}


@dataclass(frozen=True)
class PolicyResult(Verdict):
    """`modules` has the worst regression first; `functions` has those that changed most, either way."""

    advisor: str
    decisions: int
    modules: list[Change]
    functions: list[Change]
    digest: str | None = None  # of a model's files

    @property
    def worse(self) -> int:
        return sum(item.difference > 0 for item in self.modules)

    @property
    def better(self) -> int:
        return sum(item.difference < 0 for item in self.modules)

    @property
    def unchanged(self) -> int:
        return len(self.modules) - self.worse - self.better

    @property
    def median_percent(self) -> float | None:
        percents = [item.percent for item in self.modules if item.percent is not None]
        return statistics.median(percents) if percents else None

    def to_dict(self) -> dict[str, Any]:
        plain = ("digest", "advisor", "decisions", "worse", "better", "unchanged", "median_percent")
        lists = {key: [item.to_dict() for item in getattr(self, key)] for key in ("modules", "functions")}
        return super().to_dict() | {key: getattr(self, key) for key in plain} | lists


@dataclass(frozen=True)
class Setup:
    """What was built, so that a figure can be had again."""

    compilers: list[str] = field(default_factory=list)  # each with its version
    flags: str = ""  # those that all modules share
    program: str | None = None
    link: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    """`baselines` are the flags that cost nothing. A module whose plain build fails is left out for all."""

    measure: str
    policies: list[PolicyResult]
    failures: list[Failure]
    baselines: list[Verdict] = field(default_factory=list)
    setup: Setup = field(default_factory=Setup)

    @property
    def is_estimate(self) -> bool:
        return self.measure == ESTIMATED_SIZE

    def to_dict(self) -> dict[str, Any]:
        return {
            "measure": self.measure,
            "estimate": self.is_estimate,
            **vars(self.setup),
            "policies": [policy.to_dict() for policy in self.policies],
            "baselines": [baseline.to_dict() for baseline in self.baselines],
            "failures": [vars(failure) for failure in self.failures],
        }
