"""Spreads trials over any `concurrent.futures` executor: local processes, or a Dask cluster."""

import contextlib
import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Executor, Future, wait
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from tfutils.errors import CompilerError, DataError, SpecError
from tfutils.llvm.corpus.executors import local_executor
from tfutils.llvm.corpus.loading import Module
from tfutils.llvm.corpus.trials import Contender, Failure, Outcome, Settings, run_trial, seed_of
from tfutils.llvm.hosting.probe import advisor_header

T = TypeVar("T")

NOTHING_ASKED = (
    "no module asked for a decision. Are they built with optimisation? If not, add a flag such as -Oz"
)

_REMOTE_BACKLOG = 256  # trials in flight, where the number of workers is unknown


def run_modules(
    modules: Sequence[Module],
    contenders: Sequence[Contender],
    settings: Settings,
    conclude: Callable[[Module, Outcome, list[Outcome]], T],
    *,
    seed: int,
    rollouts: int = 1,
    jobs: int | None,
    executor: Executor | None,
    progress: bool,
) -> tuple[dict[str, T], list[Failure]]:
    """Builds each module once plainly, and `rollouts` times with each contender.

    Gives what `conclude(module, plain, others)` returned, by name, and the failures, in the corpus's order.
    """
    from tqdm import tqdm

    if jobs is not None and jobs < 1:
        raise SpecError(f"jobs is {jobs}; allowed: from 1 up")
    plans = [(None, 0), *((contender, rollout) for contender in contenders for rollout in range(rollouts))]
    longest_first = sorted(modules, key=_source_size, reverse=True)  # or one core would finish alone
    trials = (
        ((module, index), partial(run_trial, module, settings, contender, seed_of(seed, module, rollout)))
        for module in longest_first
        for index, (contender, rollout) in enumerate(plans)
    )
    unfinished: dict[str, dict[int, Any]] = {}
    results: dict[str, T | Failure] = {}
    with contextlib.ExitStack() as stack:
        if executor is None:
            _check_compilers(modules, contenders)
            executor, jobs = stack.enter_context(local_executor(jobs, len(modules) * len(plans)))
        bar = stack.enter_context(tqdm(total=len(modules), unit="module", disable=None if progress else True))
        completed = _as_completed(executor, trials, 2 * jobs + 2 if jobs else _REMOTE_BACKLOG)
        for (module, index), outcome in stack.enter_context(contextlib.closing(completed)):
            outcomes = unfinished.setdefault(module.name, {})
            outcomes[index] = Failure(module.name, outcome) if isinstance(outcome, str) else outcome
            if len(outcomes) == len(plans):
                del unfinished[module.name]
                results[module.name] = _conclusion(
                    module, [outcomes[at] for at in sorted(outcomes)], conclude
                )
                if progress and isinstance(results[module.name], Failure):
                    bar.write(f"failed: {results[module.name]}", file=sys.stderr)
                bar.update()
    ordered = {module.name: results[module.name] for module in modules}
    failures = [result for result in ordered.values() if isinstance(result, Failure)]
    return {name: result for name, result in ordered.items() if not isinstance(result, Failure)}, failures


def _conclusion(
    module: Module, outcomes: list[Any], conclude: Callable[[Module, Outcome, list[Outcome]], T]
) -> T | Failure:
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            return outcome
    try:
        return conclude(module, outcomes[0], outcomes[1:])
    except DataError as error:
        return Failure(module.name, str(error))


def _as_completed(
    executor: Executor, tasks: Iterator[tuple[T, Callable[[], Any]]], backlog: int
) -> Generator[tuple[T, Any], None, None]:
    """Each task's key with its result; or with a message, if the executor gave up on that task alone."""
    pending: dict[Future[Any], T] = {}
    try:
        while True:
            pending |= {executor.submit(task): key for key, task in islice(tasks, backlog - len(pending))}
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                if isinstance(error := future.exception(), BrokenExecutor | CancelledError):
                    raise error
                yield pending.pop(future), f"{type(error).__name__}: {error}" if error else future.result()
    except (BrokenExecutor, CancelledError) as error:
        raise CompilerError(f"the workers were lost ({type(error).__name__}) {error}".strip()) from None
    finally:
        for future in pending:
            future.cancel()


def _check_compilers(modules: Sequence[Module], contenders: Sequence[Contender]) -> None:
    """One message, rather than one for each module, if no compiler of the corpus can be used."""
    commands = list({module.command.program: module.command for module in modules}.values())
    for advisor in {contender.advisor for contender in contenders}:
        for command in commands:
            try:
                advisor_header(command, advisor)
                break
            except CompilerError as error:
                if command is commands[-1]:
                    raise CompilerError(f"{error}\nChoose another compiler with --compiler") from None


def _source_size(module: Module) -> int:
    return os.path.getsize(module.source) if os.path.isfile(module.source) else 0
