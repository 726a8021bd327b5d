"""Builds and links the programs under candidate policies, compiling only the modules that would change."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tfutils.learning.training.policy import TrainedPolicy
from tfutils.learning.training.snapshots import Program, Snapshot, Unit
from tfutils.llvm.corpus.building.builds import Failure, Outcome, Variant
from tfutils.llvm.corpus.building.links import LINK
from tfutils.llvm.corpus.building.runner import Runner
from tfutils.llvm.corpus.judging import Build, Judge
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.hosting.advisors import INLINER

# A candidate that asks this many times as often as the best policy does in any module is cut off.
_BLOW_UP = 10
_LEAST_BUDGET = 10_000


class Workshop:
    """`plain` has each program's plain build."""

    def __init__(self, runner: Runner, judges: Sequence[Judge], plain: Sequence[Build]) -> None:
        self.runner, self.judges, self.plain = runner, judges, plain
        self.failures: list[Failure] = []
        self.whole_build_seconds = 0.0
        self._users_budget = runner.settings.options.max_decisions

    def size(self, builds: Sequence[Build]) -> float:
        """The mean over the programs, with each plain build as 1."""
        return sum(build.value / plain.value for build, plain in zip(builds, self.plain, strict=True)) / len(
            builds
        )

    def weight(self, function: str) -> float:
        """What a byte of this function's program counts for, so that small programs matter as much."""
        return self.plain[0].value / self.plain[int(function.partition(":")[0])].value

    def worth(self, saved: Mapping[str, float]) -> float:
        return sum(self.weight(function) * count for function, count in saved.items())

    def build(self, policies: Sequence[TrainedPolicy], base: Snapshot | None = None) -> list[Snapshot | None]:
        """None for a policy under which something failed."""
        if base is not None and self._users_budget is None:
            most = max(unit.outcome.decisions for unit in base.units)
            self._limit(max(_BLOW_UP * most, _LEAST_BUDGET))
        variants = [Variant("a candidate", INLINER, policy) for policy in policies]
        began = time.monotonic()
        try:
            units = self._compiled(variants, base)
            builds = self._linked(units)
        finally:
            self._limit(self._users_budget)
        if base is None and policies:
            self.whole_build_seconds = (time.monotonic() - began) / len(policies)
        return [self._snapshot(variant.function, units[variant], builds[variant]) for variant in variants]

    def tidy(self, kept: Snapshot) -> None:
        """Deletes the objects of other candidates."""
        builds = [*self.plain, *(program.build for program in kept.programs)]
        self.runner.keep_objects({item.object for build in builds for item in build.modules.values()})

    def _compiled(
        self, variants: Sequence[Variant], base: Snapshot | None
    ) -> dict[Variant, list[dict[str, Unit]]]:
        units: dict[Variant, list[dict[str, Unit]]] = {item: [{} for _ in self.judges] for item in variants}
        places: dict[Module, dict[Variant, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, judge in enumerate(self.judges):
            for module in (item for item in judge.target.modules if item.name in self.plain[index].modules):
                for variant in variants:
                    same_network = base and base.policy.layers is variant.function.layers
                    old = base.programs[index].modules[module.name] if base and same_network else None
                    if old is None or old.would_change(variant.function):
                        places[module][variant].append(index)
                    else:
                        units[variant][index][module.name] = old
        for module, outcomes in self.runner.build(list(places), lambda module: list(places[module])):
            for variant, outcome in outcomes.items():
                if isinstance(outcome, Failure):
                    self.failures.append(outcome)
                    continue
                for index in places[module][variant]:
                    units[variant][index][module.name] = Unit(
                        f"{index}:", module.name, outcome, variant.function
                    )
        return units

    def _linked(self, units: dict[Variant, list[dict[str, Unit]]]) -> dict[Variant, list[Build]]:
        builds = {
            variant: [Build({name: unit.outcome for name, unit in some.items()}) for some in programs]
            for variant, programs in units.items()
        }
        for index, (judge, plain) in enumerate(zip(self.judges, self.plain, strict=True)):
            own = {variant: programs[index] for variant, programs in builds.items()}
            judge.link(
                {key: build for key, build in own.items() if len(build.modules) == len(plain.modules)}, False
            )
            self.failures += (failure for build in own.values() for failure in build.failures)
        return builds

    def _snapshot(
        self, policy: TrainedPolicy, units: list[dict[str, Unit]], builds: list[Build]
    ) -> Snapshot | None:
        programs = []
        for index, (judge, some, build) in enumerate(zip(self.judges, units, builds, strict=True)):
            if not isinstance(build.whole, Outcome):
                return None
            # In the order of the link, and not of their finishing.
            ordered = {item.name: some[item.name] for item in judge.target.modules if item.name in some}
            programs.append(Program(build, ordered, Unit(f"{index}:", LINK, build.whole, policy)))
        return Snapshot(policy, programs, self.size(builds))

    def _limit(self, decisions: int | None) -> None:
        settings = self.runner.settings
        self.runner.settings = replace(settings, options=replace(settings.options, max_decisions=decisions))
