"""Builds a target in several variants, links each, and sets it against the plain build."""

import heapq
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfutils.errors import CompilerError
from tfutils.llvm.corpus.building.builds import PLAIN, Failure, Outcome, Variant
from tfutils.llvm.corpus.building.links import link_program
from tfutils.llvm.corpus.building.runner import Runner
from tfutils.llvm.corpus.measures import Measure, total
from tfutils.llvm.corpus.target import Target
from tfutils.llvm.corpus.verdicts import (
    ESTIMATED_SIZE,
    LINKED_SIZE,
    MEASURE,
    Change,
    PolicyResult,
    Setup,
    Verdict,
)
from tfutils.llvm.drivers.lld import link_changes
from tfutils.llvm.drivers.lto import lto_kinds
from tfutils.llvm.linking.demangling import demangled
from tfutils.llvm.process.command import Command
from tfutils.notices import say_once

KEPT_FUNCTIONS = 50
THRESHOLDS = [
    Variant(f"-mllvm {flag}", llvm_flags=(flag,))
    for value in (0, 15, 25, 45)
    for flag in [f"-inline-threshold={value}"]
]


@dataclass
class Build:
    """A target in one variant. `whole` is absent if it could not be linked."""

    modules: dict[str, Outcome] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    whole: Outcome | None = None

    @property
    def value(self) -> float:
        return (
            float("inf")
            if self.whole is None or self.whole.measurement is None
            else total(self.whole.measurement)
        )


class Judge:
    """With a link, `measure` is of the linked file. Without, the runner's own is of each object."""

    def __init__(self, runner: Runner, target: Target, measure: Measure | None) -> None:
        self.runner, self.target = runner, target
        self._measure = measure
        self.measure_name = (
            MEASURE if measure is not None else LINKED_SIZE if target.steps else ESTIMATED_SIZE
        )

    def build(self, variants: Sequence[Variant], reports: bool = True) -> dict[Variant, Build]:
        """The first variant is the one that the others are set against."""
        builds = {variant: Build() for variant in variants}
        for module, outcomes in self.runner.build(self.target.modules, variants):
            for variant, outcome in outcomes.items():
                if isinstance(outcome, Outcome):
                    builds[variant].modules[module.name] = outcome
                elif outcome.policy == variant.name:
                    builds[variant].failures.append(outcome)
                    if reports and not variant.llvm_flags:
                        self.runner.report(outcome)
        # Without a link, a module that does not build at all is left out. No other gap is allowed.
        needed = (
            {module.name for module in self.target.modules}
            if self.target.steps
            else builds[variants[0]].modules.keys()
        )
        whole = {
            variant: build for variant, build in builds.items() if needed and needed <= build.modules.keys()
        }
        for build in whole.values():
            build.modules = {name: outcome for name, outcome in build.modules.items() if name in needed}
        self.link(whole, reports)
        return builds

    def link(self, builds: Mapping[Variant, Build], reports: bool = True) -> None:
        if self.runner.settings.measure is not None:
            for build in builds.values():
                build.whole = Outcome(
                    sum(total(item.measurement or 0) for item in build.modules.values()), None
                )
            return
        settings = replace(self.runner.settings, measure=self._measure)
        calls = [(self.target, self.objects(build), variant, settings) for variant, build in builds.items()]
        for build, outcome in zip(builds.values(), self.runner.here(link_program, calls), strict=True):
            if isinstance(outcome, Outcome):
                build.whole = outcome
            else:
                build.failures.append(outcome)
                if reports:
                    self.runner.report(outcome)

    def objects(self, build: Build) -> dict[str, Path]:
        found = ((module.output, build.modules.get(module.name)) for module in self.target.modules)
        return {name: item.object for name, item in found if item and isinstance(item.object, Path)}

    def baselines(self, builds: Mapping[Variant, Build]) -> list[Verdict]:
        """`-Os`, `-Oz` and the best threshold. `builds` has the plain build, and some THRESHOLDS."""
        plain, found = builds[PLAIN], {}
        modules = [module for module in self.target.modules if module.name in plain.modules]
        # Bitcode keeps the level that it was made at.
        for level in [] if any(item.is_bitcode for item in modules) else ["-Os", "-Oz"]:
            if all(module.command.level == level for module in modules):
                found[level] = plain
                continue
            target = replace(self.target, modules=modules).adding([level])
            found[level] = Judge(self.runner, target, self._measure).build([PLAIN], False)[PLAIN]
        best = min(
            (variant for variant in THRESHOLDS if variant in builds),
            key=lambda variant: builds[variant].value,
        )
        found[str(best.name)] = builds[best]
        return [
            verdict(name, plain, build)
            if build.modules.keys() == plain.modules.keys()
            else Verdict(name, None, {})
            for name, build in found.items()
        ]

    def result(self, variant: Variant, plain: Build, build: Build, digest: str | None) -> PolicyResult:
        pairs = {
            name: (plain.modules[name], item) for name, item in build.modules.items() if name in plain.modules
        }
        modules = [
            Change(total(before.measurement), total(after.measurement), module.name)
            for module in self.target.modules
            for before, after in [pairs.get(module.name, (None, None))]
            if before and after and before.measurement is not None and after.measurement is not None
        ]
        if plain.whole and build.whole and (self.target.steps or not modules):
            changes = list(function_changes(plain.whole, build.whole, None))
        else:
            changes = [change for name in sorted(pairs) for change in function_changes(*pairs[name], name)]
        largest = heapq.nlargest(KEPT_FUNCTIONS, changes, key=lambda change: abs(change.difference))
        assert variant.advisor is not None
        return PolicyResult(
            **vars(verdict(str(variant.name), plain, build)),
            advisor=variant.advisor.name,
            decisions=sum(item.decisions for item in [*build.modules.values(), build.whole] if item),
            modules=sorted(modules, key=lambda change: -change.difference),
            functions=[replace(item, function=demangled(str(item.function))) for item in largest],
            digest=digest,
        )

    def setup(self, plain: Build, variants: Iterable[Variant]) -> Setup:
        commands = [module.command for module in self.target.modules]
        kinds = lto_kinds(map(str, self.objects(plain).values()))
        notes = {
            note for item in variants if item.advisor for note in link_changes(kinds, item.advisor.inlines)
        }
        for note in sorted(notes):
            say_once(note)
        shared = set(commands[0].arguments).intersection(*(command.arguments for command in commands))
        link = self.target.steps[-1].words if self.target.steps else ()
        return Setup(
            [_versioned(command) for command in {item.program: item for item in commands}.values()],
            shlex.join(
                word
                for item in commands[0].arguments
                if item in shared and item[0][:1] == "-"
                for word in item
            ),
            self.target.program,
            shlex.join(link).replace("'{objects}'", "{objects}").replace("'{output}'", "{output}") or None,
            sorted(notes),
        )


def verdict(name: str, plain: Build, build: Build) -> Verdict:
    if plain.whole is None or build.whole is None:
        return Verdict(name, None, {})
    before, after = (
        item.whole.size.parts if item.whole and item.whole.size else {} for item in (plain, build)
    )
    parts = {part: Change(before[part], after[part]) for part in before if part in after}
    return Verdict(name, Change(plain.value, build.value), parts)


def function_values(outcome: Outcome) -> Mapping[str, float]:
    if isinstance(outcome.measurement, dict):
        return outcome.measurement
    return outcome.size.functions if outcome.size and outcome.measurement == outcome.size.total else {}


def function_changes(plain: Outcome, other: Outcome, module: str | None) -> Iterable[Change]:
    before, after = function_values(plain), function_values(other)
    changes = (
        Change(before.get(name, 0), after.get(name, 0), module, name) for name in sorted({*before, *after})
    )
    return (change for change in changes if change.difference)


def _versioned(command: Command) -> str:
    name = shlex.join(command.program)
    try:
        lines = Command([*command.program, "--version"], command.directory).answer().splitlines()
    except CompilerError:  # it may be on the workers alone
        return name
    return next((f"{name} ({line.strip()})" for line in lines if "version" in line), name)
