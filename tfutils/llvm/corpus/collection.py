"""`collect`: training data from a corpus."""

import contextlib
import os
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from tfutils.errors import CompilerError, DataError, SpecError
from tfutils.jit.cache import cache_key
from tfutils.llvm.corpus.checkpoints import Parts, stamp
from tfutils.llvm.corpus.loading import Corpus, Module, load_corpus
from tfutils.llvm.corpus.measures import Measure, Measurement, require_measure, reward, total
from tfutils.llvm.corpus.packed_model import PackedModel
from tfutils.llvm.corpus.trials import Contender, Failure, Outcome, Settings
from tfutils.llvm.corpus.workers import NOTHING_ASKED, run_modules
from tfutils.llvm.drivers.commands import is_source_name
from tfutils.llvm.drivers.quoting import Word, Words
from tfutils.llvm.hosting.advisors import INLINER
from tfutils.llvm.hosting.policies import Policy
from tfutils.logging import Episode, LogWriter
from tfutils.logging.formats import format_of_path


@dataclass(frozen=True)
class Collection:
    """What the output holds. `resumed` of the `modules` were taken over from an earlier run."""

    modules: int
    resumed: int
    episodes: int
    events: int
    failures: list[Failure]


def collect(
    corpus: Corpus,
    output: Word,
    policy: Policy = None,
    *,
    advisor: str | None = None,
    compiler: Words | None = None,
    flags: Words = (),
    measure: Measure | None = None,
    rollouts: int = 1,
    seed: int = 0,
    timeout: float | None = None,
    max_decisions: int | None = None,
    format: str | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Collection:
    """Compiles each module plainly and with the policy, and writes episodes with ml-compiler-opt's reward.

    A module that fails is left out and listed in the result. Calling again finishes what is missing.
    """
    modules = load_corpus(corpus, compiler, flags)
    contender = Contender.of(policy, advisor)
    settings = Settings(measure, timeout, max_decisions, keeps_episodes=True)
    _check_plan(contender, measure, rollouts)
    output = os.fspath(output)
    format = format or (None if format_of_path(output) else "tfrecord")
    _check_output(output, format, contender.advisor is not INLINER or len(modules) * rollouts > 1)
    recipe = _recipe(contender, settings, rollouts, seed)
    keys = {module.name: _module_key(recipe, module) for module in modules}

    def save(module: Module, plain: Outcome, others: list[Outcome]) -> None:
        is_per_function = contender.advisor is not INLINER
        episodes = [
            _rewarded(episode, module, rollout if rollouts > 1 else None, outcome, plain, is_per_function)
            for rollout, outcome in enumerate(others)
            for episode in outcome.episodes
        ]
        parts.save(keys[module.name], episodes, plain.headers)

    with Parts(output, format, recipe, overwrite) as parts:
        missing = [module for module in modules if keys[module.name] not in parts.events]
        _, failures = run_modules(
            missing,
            [contender],
            settings,
            save,
            seed=seed,
            rollouts=rollouts,
            jobs=jobs,
            executor=executor,
            progress=progress,
        )
        finished = [key for key in keys.values() if key in parts.events]
        events = sum(parts.events[key] for key in finished)
        episodes = parts.merge(finished) if events else 0
        if not failures:
            parts.remove()
            if not events:
                raise CompilerError(NOTHING_ASKED)
    return Collection(len(finished), len(modules) - len(missing), episodes, events, failures)


def _check_plan(contender: Contender, measure: Measure | None, rollouts: int) -> None:
    require_measure(contender.advisor, measure)
    if rollouts < 1:
        raise SpecError(f"rollouts is {rollouts}; allowed: from 1 up")
    policy = contender.policy
    if rollouts > 1 and (policy is None or (isinstance(policy, PackedModel) and not policy.is_sampling)):
        raise SpecError(f"the policy draws nothing at random, so {rollouts} rollouts would all be the same")


def _check_output(output: str, format: str | None, has_several_episodes: bool) -> None:
    """An output that cannot be written should be found out before the work, not after it."""
    if output == "-" or (os.path.exists(output) and not (os.path.isfile(output) or os.path.isdir(output))):
        raise SpecError("the output must be a file or a folder, so that a run can resume")
    if is_source_name(output):
        raise SpecError(f"the output {output} is named like a source file; try a name such as data.tfrecord")
    # It is abandoned, so what it is given never appears.
    with contextlib.suppress(_Rehearsed), LogWriter(output, format, atomic=True) as writer:
        for _ in range(1 + has_several_episodes):
            writer.write(Episode({"decision": [0]}))
        raise _Rehearsed


class _Rehearsed(Exception):
    pass


def _rewarded(
    episode: Episode,
    module: Module,
    rollout: int | None,
    outcome: Outcome,
    plain: Outcome,
    is_per_function: bool,
) -> Episode:
    def value(measurement: Measurement) -> float:
        if not (is_per_function and isinstance(measurement, dict)):
            return total(measurement)
        if episode.context not in measurement:
            raise DataError(
                f"the measure gives no value for {episode.context!r}; it has {list(measurement)!r:.200}"
            )
        return measurement[episode.context]

    context = ":".join(filter(None, [module.name, episode.context])) + (
        "" if rollout is None else f"#{rollout}"
    )
    rewards = np.full(
        (len(episode), 1), reward(value(outcome.measurement), value(plain.measurement)), np.float32
    )
    # LLVM's log format, in which the episode waits, has no bool.
    columns = {
        name: column.view(np.uint8) if column.dtype == bool else column for name, column in episode.items()
    }
    return episode.replace(columns=columns, rewards=rewards, context=context)


def _recipe(contender: Contender, settings: Settings, rollouts: int, seed: int) -> str:
    """A hash of what decides the episodes, apart from the module."""
    import cloudpickle

    policy: object = contender.policy
    if isinstance(policy, PackedModel):
        options = policy.options | {"seed": None}
        featurizer = options.pop("featurizer")
        policy = (policy.digest, repr(options), featurizer and (featurizer.cache_key() or featurizer))
    scripts = [stamp(word) for word in settings.measure[:2]] if isinstance(settings.measure, list) else []
    try:
        functions = cloudpickle.dumps((policy, settings.measure))
    except Exception:  # fine for threads; but nothing then shows that a later run has the same functions
        functions = os.urandom(16)
    return cache_key([functions, repr((contender.advisor.name, rollouts, seed)), *scripts])


def _module_key(recipe: str, module: Module) -> str:
    command = module.command
    stamps = [stamp(module.source), stamp(command.program[-1])]
    return cache_key([recipe, module.name, command.directory or "", *stamps, *command.words])[:32]
