"""`compare`: what each policy does to a corpus, against the plain build with the same flags."""

import heapq
import os
import statistics
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.corpus.loading import Corpus, Module, load_corpus
from tfutils.llvm.corpus.measures import Measure, total
from tfutils.llvm.corpus.trials import Contender, Failure, Outcome, Settings
from tfutils.llvm.corpus.workers import NOTHING_ASKED, run_modules
from tfutils.llvm.drivers.quoting import Words
from tfutils.llvm.hosting.policies import Policy

KEPT_FUNCTIONS = 50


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
class PolicyResult:
    """`modules` has the worst regression first; `functions` has those that changed most, either way."""

    name: str
    advisor: str
    decisions: int
    modules: list[Change]
    functions: list[Change]

    @property
    def total(self) -> Change:
        return Change(sum(item.plain for item in self.modules), sum(item.policy for item in self.modules))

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
        plain = ("name", "advisor", "decisions", "worse", "better", "unchanged", "median_percent")
        return {key: getattr(self, key) for key in plain} | {
            "total": self.total.to_dict(),
            "modules": [item.to_dict() for item in self.modules],
            "functions": [item.to_dict() for item in self.functions],
        }


@dataclass(frozen=True)
class Comparison:
    """A module that failed in any build is left out for every policy, so that the totals compare."""

    measure: str
    policies: list[PolicyResult]
    failures: list[Failure]

    def to_dict(self) -> dict[str, Any]:
        return {
            "measure": self.measure,
            "policies": [policy.to_dict() for policy in self.policies],
            "failures": [vars(failure) for failure in self.failures],
        }


def compare(
    corpus: Corpus,
    policies: Mapping[str, Policy] | Iterable[Policy] | Policy,
    *,
    advisor: str | None = None,
    compiler: Words | None = None,
    flags: Words = (),
    measure: Measure | None = None,
    seed: int = 0,
    timeout: float | None = None,
    max_decisions: int | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Comparison:
    """Compares text size, or another `measure`. `policies` is one, several, or a mapping that names them."""
    modules = load_corpus(corpus, compiler, flags)
    named = _named(policies)
    contenders = [Contender.of(policy, advisor) for _, policy in named]
    by_module, failures = run_modules(
        modules,
        contenders,
        Settings(measure, timeout, max_decisions, lists_functions=measure is None),
        _changes,
        seed=seed,
        jobs=jobs,
        executor=executor,
        progress=progress,
    )
    results = []
    for index, ((name, _), contender) in enumerate(zip(named, contenders, strict=True)):
        rows = [row[index] for row in by_module.values()]
        results.append(
            PolicyResult(
                name,
                contender.advisor.name,
                sum(decisions for decisions, _, _ in rows),
                sorted((change for _, change, _ in rows), key=lambda change: -change.difference),
                _largest(change for _, _, functions in rows for change in functions),
            )
        )
    if not failures and not any(result.decisions for result in results):
        raise CompilerError(NOTHING_ASKED)
    return Comparison("text size" if measure is None else "measure", results, failures)


def _named(policies: Any) -> list[tuple[str, Policy]]:
    if isinstance(policies, Mapping):
        named = list(policies.items())
    else:
        several = isinstance(policies, Iterable) and not isinstance(policies, str)
        named = [(_name(policy), policy) for policy in (policies if several else [policies])]
    if not named:
        raise SpecError("there is no policy to compare")
    return named


def _name(policy: Any) -> str:
    if isinstance(policy, str | os.PathLike):
        return str(policy)
    if policy is None:
        return "heuristic"
    return str(getattr(policy, "path", None) or getattr(policy, "__name__", type(policy).__name__))


def _changes(module: Module, plain: Outcome, others: list[Outcome]) -> list[tuple[int, Change, list[Change]]]:
    def by_function(outcome: Outcome) -> Mapping[str, float]:
        return outcome.measurement if isinstance(outcome.measurement, dict) else outcome.functions

    rows = []
    for outcome in others:
        before, after = by_function(plain), by_function(outcome)
        names = sorted(before.keys() | after.keys())
        functions = (Change(before.get(name, 0), after.get(name, 0), module.name, name) for name in names)
        change = Change(total(plain.measurement), total(outcome.measurement), module.name)
        rows.append((outcome.decisions, change, _largest(functions)))
    return rows


def _largest(changes: Iterable[Change]) -> list[Change]:
    changed = (change for change in changes if change.difference)
    return heapq.nlargest(KEPT_FUNCTIONS, changed, key=lambda change: abs(change.difference))
