"""The runner lives as long as a job. It owns the workers, and builds modules under policies on them."""

import contextlib
import hashlib
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import cloudpickle
from tqdm import tqdm

from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.corpus.building import builds
from tfutils.llvm.corpus.building.builds import Failure, Models, Outcome, Settings, Variant
from tfutils.llvm.corpus.building.executors import local_executor
from tfutils.llvm.corpus.building.plans import Plan
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.drivers import level_flag
from tfutils.llvm.hosting.host import check_count
from tfutils.llvm.hosting.policies import Decider, Policy, as_decider, loaded
from tfutils.llvm.hosting.probe import advisor_header
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.notices import say_once

Task = tuple[Any, ...]  # a function and its arguments

NOTHING_ASKED = (
    "no module asked for a decision. Are they built with optimisation? If not, add a flag such as -Oz"
)

_REMOTE_BACKLOG = 256  # tasks in flight, where the number of workers is unknown
_FAILURES_TO_GIVE_UP = 3  # of a policy that has not yet got through any module that asked it


class Runner:
    """`executor` is any `concurrent.futures.Executor`. Without one, the runner starts `jobs` processes."""

    def __init__(
        self,
        settings: Settings,
        *,
        jobs: int | None = None,
        executor: Executor | None = None,
        progress: bool = False,
    ) -> None:
        if jobs is not None:
            check_count(jobs, "jobs")
        self.settings, self._progress = settings, progress
        self._stack = contextlib.ExitStack()
        self.scratch = self._stack.enter_context(Supervisor())
        self._is_local = executor is None
        if executor is None:
            executor, jobs = self._stack.enter_context(local_executor(jobs))
        self._executor, self._jobs = executor, jobs
        self._plans: dict[Module, Plan | Failure] = {}
        self._sound_splits: dict[frozenset[str], bool] = {}
        self._models: dict[str, Path] = {}
        self._sent_models: dict[str, Any] = {}
        self.stopped: set[Variant] = set()  # those that failed wherever they were asked

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def variant(self, name: str, policy: Policy, advisor: str | None, seed: int) -> Variant:
        """A model is sent to each worker once. A function is sent with each task, so it starts afresh."""
        ready: Any = loaded(policy)
        if isinstance(ready, Decider):
            raise SpecError("a replay answers one compilation, not a corpus")
        variant = Variant(name, as_decider(ready).advisor(advisor), seed=seed)
        if not hasattr(ready, "output_specs"):
            return replace(variant, function=ready)
        ready.reset()
        ticket, payload = os.urandom(16).hex(), cloudpickle.dumps(ready)
        self._models[ticket] = Path(self.scratch.folder, ticket)
        self._models[ticket].write_bytes(payload)
        share = getattr(self._executor, "share", bytes)
        self._sent_models[ticket] = self._models[ticket] if self._is_local else share(payload)
        return replace(variant, ticket=ticket)

    def check_compilers(self, modules: Sequence[Module], variants: Iterable[Variant]) -> None:
        """One message, rather than one for each module, if no compiler of the corpus can be used."""
        commands = list({module.command.program: module.command for module in modules}.values())
        for advisor in {variant.advisor for variant in variants if variant.advisor and self._is_local}:
            for command in commands:
                try:
                    advisor_header(command, advisor)
                    break
                except CompilerError as error:
                    if command is commands[-1]:
                        raise CompilerError(f"{error}\nChoose another compiler with --compiler") from None

    def check_levels(self, modules: Sequence[Module], flags: Sequence[str]) -> None:
        """Says if `flags` name a level that bitcode will ignore."""
        asked = level_flag(flags)
        tasks = ((item, (builds.bitcode_level, item)) for item in modules if item.is_bitcode)
        expected = {asked if asked in ("-O0", "-Os", "-Oz") else "-O2", None}
        others = Counter(level for _, level in self._results(tasks if asked else ()) if level not in expected)
        for level, count in others.items():
            say_once(
                f"{asked} does not change the level of bitcode, which is in its functions' attributes: "
                f"{count} module(s) were made {'for speed' if level == '-O2' else f'at {level}'}, and stay so"
            )

    def plans(self, modules: Sequence[Module]) -> dict[Module, Plan | Failure]:
        new = [module for module in modules if module not in self._plans]
        tasks = ((module, (builds.plan_module, module, self.settings)) for module in new)
        for module, plan in self._results(tasks):
            self._plans[module] = Failure(module.name, str(plan)) if isinstance(plan, Exception) else plan
        return {module: self._plans[module] for module in modules}

    def checked_plan(self, module: Module) -> Plan:
        """Of a module that has been built."""
        plan = self._plans[module]
        assert isinstance(plan, Plan)
        return plan if self._sound_splits.get(plan.flag_names) else plan.whole()

    def build(
        self, modules: Sequence[Module], variants: Sequence[Variant] | Callable[[Module], Sequence[Variant]]
    ) -> Iterator[tuple[Module, dict[Variant, Outcome | Failure]]]:
        """Gives each module as it is finished. A variant that has been `stopped` is left out."""
        plans = self.plans(modules)
        self._try_splits([plan for plan in plans.values() if isinstance(plan, Plan)])
        # A few modules with many variants must still fill the workers.
        portions = -(-2 * (self._jobs or _REMOTE_BACKLOG) // max(len(modules), 1))
        finished: dict[Module, dict[Variant, Outcome | Failure]] = defaultdict(dict)
        unfinished: Counter[Module] = Counter()
        failures: Counter[Variant] = Counter()
        working: set[Variant] = set()

        def tasks() -> Iterator[tuple[tuple[Module, Sequence[Variant]], Task]]:
            for module in sorted(modules, key=_source_size, reverse=True):  # or one core would finish alone
                wanted = [
                    item
                    for item in (variants(module) if callable(variants) else variants)
                    if item not in self.stopped
                ]
                plan = plans[module] if isinstance(plans[module], Failure) else self.checked_plan(module)
                unfinished[module] = count = max(min(portions, len(wanted)), 1)
                for some in (wanted[start::count] for start in range(count)):
                    models = {item.ticket: self._sent_models[item.ticket] for item in some if item.ticket}
                    yield (module, some), (builds.build_module, plan, some, self.settings, models)

        with tqdm(
            total=len(modules), unit="module", leave=False, disable=None if self._progress else True
        ) as bar:
            for (module, some), outcomes in self._results(tasks()):
                if isinstance(outcomes, Exception):
                    outcomes = [Failure(module.name, str(outcomes), variant.name) for variant in some]
                for variant, outcome in zip(some, outcomes, strict=True):
                    finished[module][variant] = self._filed(outcome)
                    if isinstance(outcome, Outcome) and outcome.decisions:
                        working.add(variant)
                    elif isinstance(outcome, Failure) and outcome.policy is not None and variant.advisor:
                        failures[variant] += 1
                        if failures[variant] >= _FAILURES_TO_GIVE_UP and variant not in working:
                            self.stopped.add(variant)
                unfinished[module] -= 1
                if not unfinished[module]:
                    bar.update()
                    yield module, finished.pop(module, {})

    def here[T](self, work: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """`work(*call, models)` for each call, on this machine, where the objects and the libraries are."""
        models: Models = self._models
        if not self._is_local:
            return [work(*call, models) for call in calls]
        results = dict(self._results((index, (work, *call, models)) for index, call in enumerate(calls)))
        for result in results.values():
            if isinstance(result, Exception):
                raise result
        return [results[index] for index in range(len(calls))]

    def keep_objects(self, paths: Container[object]) -> None:
        """Deletes the others."""
        for path in Path(self.scratch.folder).glob("*.o"):
            if path not in paths:
                path.unlink()

    def report(self, failure: Failure) -> None:
        if self._progress:
            tqdm.write(f"failed: {failure}", file=sys.stderr)

    def _try_splits(self, plans: Iterable[Plan]) -> None:
        """For each set of flags, one module is built both ways. If they differ, all get the real command."""
        untried = defaultdict(list)
        for plan in sorted(plans, key=lambda plan: _source_size(plan.module)):
            if plan.stage and plan.flag_names not in self._sound_splits:
                untried[plan.flag_names].append(plan)
        # Meanwhile, idle workers parse the largest modules.
        largest = [plan for group in untried.values() for plan in group[1:][-1:]][: (self._jobs or 1) - 1]
        parsing = [self._executor.submit(builds.parse_module, plan, self.settings) for plan in largest]
        while untried:
            # A small module is quick, but the smallest may be empty.
            samples = {names: group.pop(len(group) // 4) for names, group in untried.items()}
            tasks = ((names, (builds.splits_soundly, plan, self.settings)) for names, plan in samples.items())
            for names, is_sound in self._results(tasks):
                if is_sound is not None or not untried[names] or names in self._sound_splits:
                    del untried[names]
                self._sound_splits[names] = is_sound is True
        wait(parsing)

    def _filed(self, outcome: Outcome | Failure) -> Outcome | Failure:
        if not (isinstance(outcome, Outcome) and isinstance(outcome.object, bytes)):
            return outcome
        path = Path(self.scratch.folder, f"{hashlib.sha256(outcome.object).hexdigest()}.o")
        if not path.exists():
            path.write_bytes(outcome.object)
        return replace(outcome, object=path)

    def _results[T](self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        """Each task's key with its result; or with an error, if the executor gave up on that task alone."""
        pending: dict[Future[Any], T] = {}
        tasks, backlog = iter(tasks), self._jobs + 2 if self._jobs else _REMOTE_BACKLOG
        try:
            while True:
                pending |= {
                    self._executor.submit(*task): key for key, task in islice(tasks, backlog - len(pending))
                }
                if not pending:
                    return
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    if isinstance(error := future.exception(), BrokenExecutor | CancelledError):
                        raise error
                    result = CompilerError(f"{type(error).__name__}: {error}") if error else future.result()
                    yield pending.pop(future), result
        except (BrokenExecutor, CancelledError) as error:
            raise CompilerError(f"the workers were lost ({type(error).__name__}) {error}".strip()) from None
        finally:
            for future in pending:
                future.cancel()


def _source_size(module: Module) -> int:
    return os.path.getsize(module.source) if os.path.isfile(module.source) else 0
