"""A trial compiles one module, plainly or with a policy, and measures the object. It runs on any worker."""

import os
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfutils.errors import SpecError, TFUtilsError
from tfutils.jit.cache import cache_key
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.corpus.measures import Measure, Measurement, function_sizes, measure_object
from tfutils.llvm.corpus.packed_model import PackedModel
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.drivers.quoting import program_words
from tfutils.llvm.hosting import host
from tfutils.llvm.hosting.advisors import Advisor
from tfutils.llvm.hosting.policies import Decider, Observation, Policy, as_decider, loaded
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.logging import Episode


@dataclass(frozen=True)
class Contender:
    """A policy that is ready to be sent to workers."""

    policy: PackedModel | Callable[[Observation], Any] | None
    advisor: Advisor

    @classmethod
    def of(cls, policy: Policy, advisor: str | None) -> "Contender":
        ready = loaded(policy)
        chosen = as_decider(ready).advisor(advisor)
        if isinstance(ready, Decider):
            raise SpecError("a replay answers one compilation, not a corpus")
        return cls(ready if ready is None or callable(ready) else PackedModel.of(ready), chosen)


@dataclass
class Settings:
    """What all the trials of one run share."""

    measure: Measure | None = None
    timeout: float | None = None
    max_decisions: int | None = None
    keeps_episodes: bool = False
    lists_functions: bool = False

    def __post_init__(self) -> None:
        host.check_limits(self.timeout, self.max_decisions)
        if self.measure is not None and not callable(self.measure):
            self.measure = program_words(self.measure, "the measure")


@dataclass(frozen=True)
class Outcome:
    measurement: Measurement
    decisions: int
    episodes: list[Episode]
    functions: dict[str, int]
    headers: list[str]  # that the plain build included


@dataclass(frozen=True)
class Failure:
    """Why a module has no result. `message` includes what the compiler printed."""

    module: str
    message: str

    def __str__(self) -> str:
        return f"{self.module}: {self.message}"


def seed_of(seed: int, module: Module, rollout: int) -> int:
    """Depends on neither the order of the work nor where it runs."""
    return int(cache_key([str(seed), module.name, str(rollout)])[:15], 16)


def run_trial(
    module: Module, settings: Settings, contender: Contender | None, seed: int
) -> Outcome | Failure:
    """With no contender, this is the plain build."""
    stage = "the plain build" if contender is None else "the build with the policy"
    try:
        with Supervisor() as scratch:
            path = Path(scratch.folder, "module.o")
            command = module.command.writing_object(path)
            episodes, headers = [], []
            if contender is None and settings.keeps_episodes:
                headers = _build_listing_headers(command, scratch, settings.timeout)
            elif contender is None:
                scratch.run(command, settings.timeout)
            else:
                policy = contender.policy
                episodes = host.run(
                    command,
                    policy.unpacked() if isinstance(policy, PackedModel) else policy,
                    advisor=contender.advisor.name,
                    seed=seed,
                    timeout=settings.timeout,
                    max_decisions=settings.max_decisions,
                    include_default=settings.keeps_episodes,  # ml-compiler-opt's parser asks for that column
                    capture=True,
                )
            stage = f"measuring {stage}"
            return Outcome(
                measure_object(path, settings.measure, command, scratch, settings.timeout),
                sum(map(len, episodes)),
                episodes if settings.keeps_episodes else [],
                function_sizes(path, command, scratch) if settings.lists_functions else {},
                headers,
            )
    except (TFUtilsError, OSError) as error:
        return Failure(module.name, f"in {stage}, {error}")
    except Exception:  # from a user's policy or measure
        return Failure(module.name, f"in {stage}:\n{traceback.format_exc().rstrip()}")


def _build_listing_headers(command: Command, scratch: Supervisor, timeout: float | None) -> list[str]:
    """Gives the headers that were included. Clang is asked through its environment, so the flags stay."""
    listing = Path(scratch.folder, "headers")
    listing.touch()
    asking = {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": str(listing)}
    scratch.run(command, timeout, os.environ | asking)
    names = {os.fsdecode(re.sub(rb"\\(.)", rb"\1", line)) for line in listing.read_bytes().splitlines()}
    return sorted(os.path.join(command.path("."), name) for name in names)  # `..` may follow a link
