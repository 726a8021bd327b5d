"""What a worker does: plan a module, or build it in some variants and measure each object."""

import contextlib
import pickle
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tfutils.errors import CompilerError, TFUtilsError
from tfutils.jit import cache
from tfutils.llvm.corpus.building.plans import Plan, level_of_bitcode, object_in, plan_for
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.corpus.measures import Measure, Measurement, measure_file
from tfutils.llvm.drivers import Driver
from tfutils.llvm.drivers.lto import BITCODE_MAGICS
from tfutils.llvm.drivers.quoting import program_words
from tfutils.llvm.hosting.advisors import Advisor
from tfutils.llvm.hosting.host import Hosted, HostOptions, host
from tfutils.llvm.hosting.policies import as_decider
from tfutils.llvm.linking.costs import Cost
from tfutils.llvm.linking.sizes import Size, size_of
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.logging import Episode

Models = Mapping[str, bytes | Path]  # pickled, by ticket

_KEPT_MODELS = 16  # by each thread
_thread = threading.local()


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to build. Without an `advisor` it is the compiler's own."""

    name: str | None = None  # None for the plain build
    advisor: Advisor | None = None
    function: Any = None  # the policy, unless it is the heuristic or a model
    ticket: str | None = None  # of a model
    seed: int = 0
    rollout: int = 0
    llvm_flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "the plain build" if self.name is None else f"the build with {self.name}"

    def run(self, command: Driver, name: str, options: HostOptions, models: Models) -> Hosted:
        assert self.advisor is not None
        # It depends on neither the order of the work nor where it runs.
        seed = int(cache.cache_key([str(self.seed), name, str(self.rollout)])[:15], 16)
        policy = self.function if self.ticket is None else _unpickled(self.ticket, models)
        return host(command, as_decider(policy, seed, options.include_default), self.advisor, options)


PLAIN = Variant()


@dataclass(frozen=True)
class Settings:
    """What all the builds of one job share."""

    options: HostOptions
    measure: Measure | None = None  # of each object, in place of its size
    keeps_objects: bool = False
    itemises: bool = False  # whether a link also finds what each function costs

    def __post_init__(self) -> None:
        if self.measure is not None and not callable(self.measure):
            object.__setattr__(self, "measure", program_words(self.measure, "the measure"))


@dataclass(frozen=True)
class Outcome:
    measurement: Measurement | None  # None for the size of bitcode
    size: Size | None
    decisions: int = 0
    episodes: list[Episode] = field(default_factory=list)
    object: bytes | Path | None = None  # the runner moves the bytes into a file
    costs: list[Cost] | None = None


@dataclass(frozen=True)
class Failure:
    """Why a module has no result. `message` includes what the compiler printed."""

    module: str
    message: str
    policy: str | None = None  # None if the plain build failed

    def __str__(self) -> str:
        return f"{self.module}: {self.message}"


def attempt[T](work: Callable[[], T], subject: str, variant: Variant) -> T | Failure:
    try:
        return work()
    except (TFUtilsError, OSError) as error:
        return Failure(subject, f"in {variant}, {error}", variant.name)
    except Exception:  # from a user's policy or measure
        return Failure(subject, f"in {variant}:\n{traceback.format_exc().rstrip()}", variant.name)


def plan_module(module: Module, settings: Settings) -> Plan | Failure:
    with Supervisor() as scratch:
        options = settings.options
        return attempt(
            lambda: plan_for(module, options.call_sites, scratch, options.timeout), module.name, PLAIN
        )


def parse_module(plan: Plan, settings: Settings) -> None:
    with Supervisor() as scratch, contextlib.suppress(CompilerError):  # its build will report that
        plan.command(scratch, settings.options.timeout)


def bitcode_level(module: Module) -> str | None:
    with Supervisor() as scratch, contextlib.suppress(CompilerError):
        return level_of_bitcode(module, scratch)
    return None


def splits_soundly(plan: Plan, settings: Settings) -> bool | None:
    """Whether building from bitcode gives the command's own object. None if the module does not build."""
    timeout = settings.options.timeout
    with Supervisor() as scratch:
        try:
            if plan.module.command.stops_at_bitcode():  # bitcode differs in the names of values
                command = plan.module.command.adding(["-fno-lto"])
                plan = plan_for(plan.module._replace(command=command), plan.locates_calls, scratch, timeout)
            real, split = (
                _build(each, PLAIN, replace(settings, measure=None, keeps_objects=True), {}, scratch)
                for each in (plan.whole(), plan)
            )
        except CompilerError:
            return None
        return real.object == split.object or (real.size == split.size and plan.renumbers(scratch, timeout))


def build_module(
    plan: Plan | Failure, variants: Sequence[Variant], settings: Settings, models: Models
) -> list[Outcome | Failure]:
    if isinstance(plan, Failure):
        return [plan] * len(variants)
    with Supervisor() as scratch:

        def build(variant: Variant) -> Outcome | Failure:
            return attempt(
                lambda: _build(plan, variant, settings, models, scratch), plan.module.name, variant
            )

        outcomes: list[Outcome | Failure] = []
        for variant in variants:
            outcomes.append(outcome := build(variant))
            if isinstance(outcome, Failure):
                # A policy is not blamed for a module that does not build at all.
                plain = outcome if variant.name is None else build(PLAIN)
                if isinstance(plain, Failure):
                    return [plain] * len(variants)
        return outcomes


def measured(path: Path, compiler: str, settings: Settings, scratch: Supervisor) -> Outcome:
    with open(path, "rb") as file:
        size = None if file.read(4) in BITCODE_MAGICS else size_of(path, compiler, scratch.run_words)
    if settings.measure is None:
        return Outcome(size.total if size else None, size)
    return Outcome(measure_file(path, settings.measure, scratch, settings.options.timeout), size)


def _build(plan: Plan, variant: Variant, settings: Settings, models: Models, scratch: Supervisor) -> Outcome:
    path, hosted, timeout = object_in(scratch), Hosted(0, []), settings.options.timeout
    path.unlink(missing_ok=True)
    if variant.advisor is not None and plan.module.command.generates_code():
        command = plan.command(scratch, timeout).with_llvm_flags(variant.llvm_flags)
        hosted = variant.run(command, plan.module.name, settings.options, models)
    else:
        key = cache.cache_key(
            [plan.key, "object", str(not plan.stage), str(plan.locates_calls), *variant.llvm_flags]
        )
        if (kept := cache.load(key)) is not None:
            path.write_bytes(kept)
        else:
            scratch.run(plan.command(scratch, timeout).with_llvm_flags(variant.llvm_flags), timeout)
            if plan.is_current():
                cache.store(key, path.read_bytes())
    if settings.measure is not None and plan.renumbers(scratch, timeout):
        # The size is the same, but a user's measure may look at any byte.
        return _build(plan.whole(), variant, settings, models, scratch)
    return replace(
        measured(path, plan.module.command.program[-1], settings, scratch),
        decisions=hosted.decisions,
        episodes=hosted.episodes,
        object=path.read_bytes() if settings.keeps_objects else None,
    )


def _unpickled(ticket: str, models: Models) -> Any:
    """This thread's evaluator. One that has failed is replaced, or it would fail the next module too."""
    kept: dict[str, Any] = _thread.__dict__.setdefault("models", {})
    if ticket not in kept or not kept[ticket].is_valid:
        sent = models[ticket]
        kept[ticket] = pickle.loads(sent.read_bytes() if isinstance(sent, Path) else sent)
        if len(kept) > _KEPT_MODELS:
            del kept[next(iter(kept))]
    return kept[ticket]
