"""`collect`: training data from a corpus."""

import contextlib
import os
import re
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np

from tfutils.errors import CompilerError, DataError, SpecError, checked_path
from tfutils.jit.cache import cache_key
from tfutils.llvm.corpus.building.builds import PLAIN, Failure, Outcome, Settings, Variant
from tfutils.llvm.corpus.building.fingerprints import content_hash, named_files, stamp
from tfutils.llvm.corpus.building.plans import Plan
from tfutils.llvm.corpus.building.runner import NOTHING_ASKED, Runner
from tfutils.llvm.corpus.checkpoints import Checkpoints
from tfutils.llvm.corpus.loading import Corpus, Module, load_corpus
from tfutils.llvm.corpus.measures import Measure, require_measure, reward, total
from tfutils.llvm.drivers.clang import is_source_name
from tfutils.llvm.drivers.quoting import Words, as_words
from tfutils.llvm.hosting.host import HostOptions, check_count
from tfutils.llvm.hosting.launcher import check_writable
from tfutils.llvm.hosting.policies import Policy, loaded
from tfutils.llvm.hosting.python.files import users_modules
from tfutils.llvm.hosting.python.policy import PythonPolicy
from tfutils.llvm.process.command import Word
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
    drop_flags: Words = (),
    measure: Measure | None = None,
    call_sites: bool = False,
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
    modules, policy = load_corpus(corpus, compiler, flags, drop_flags), loaded(policy)
    # ml-compiler-opt's parser asks for the heuristic's column.
    options = HostOptions(timeout, max_decisions, record=True, include_default=True, call_sites=call_sites)
    settings = Settings(options, measure)
    output = checked_path(output)
    format = format or (None if format_of_path(output) else "tfrecord")
    with Runner(settings, jobs=jobs, executor=executor, progress=progress) as runner:
        variant = runner.variant("the policy", policy, advisor, seed)
        assert variant.advisor is not None
        require_measure(variant.advisor, measure)
        _check_rollouts(policy, rollouts)
        _check_output(output, format, not variant.advisor.inlines or len(modules) * rollouts > 1, call_sites)
        runner.check_compilers(modules, [variant])
        runner.check_levels(modules, as_words(flags, "the flags"))
        variants = [replace(variant, rollout=rollout) for rollout in range(rollouts)]
        recipe = _recipe(policy, settings, (variant.advisor.name, rollouts, seed, call_sites))
        with Checkpoints(output, format, recipe, overwrite) as checkpoints:
            return _collect(runner, modules, variants, recipe, checkpoints)


def _collect(
    runner: Runner, modules: list[Module], variants: list[Variant], recipe: str, checkpoints: Checkpoints
) -> Collection:
    keys = {
        module: cache_key([recipe, module.name, plan.key])[:32]
        for module, plan in runner.plans(modules).items()
        if isinstance(plan, Plan)
    }
    missing = [module for module in modules if keys.get(module) not in checkpoints.events]
    failed: dict[Module, Failure] = {}
    for module, outcomes in runner.build(missing, [PLAIN, *variants]):
        failure = next((item for item in outcomes.values() if isinstance(item, Failure)), None)
        if failure is None and len(outcomes) <= len(variants):
            failed[module] = Failure(module.name, "not built, as the policy failed wherever it was asked")
            continue
        if failure is None:
            try:
                checkpoints.save(keys[module], list(_rewarded(module, variants, outcomes)))
                continue
            except DataError as error:
                failure = Failure(module.name, str(error))
        failed[module] = failure
        runner.report(failure)
    finished = [key for key in keys.values() if key in checkpoints.events]
    events = sum(checkpoints.events[key] for key in finished)
    episodes = checkpoints.merge(finished) if events else 0
    if not failed:
        checkpoints.remove()
        if not events:
            raise CompilerError(NOTHING_ASKED)
    failures = [failed[module] for module in modules if module in failed]
    return Collection(len(finished), len(modules) - len(missing), episodes, events, failures)


def _check_rollouts(policy: Policy, rollouts: int) -> None:
    check_count(rollouts, "rollouts")
    if rollouts > 1 and (policy is None or not getattr(policy, "is_sampling", True)):
        raise SpecError(f"the policy draws nothing at random, so {rollouts} rollouts would all be the same")


def _check_output(output: str, format: str | None, has_several_episodes: bool, call_sites: bool) -> None:
    """An output that cannot be written should be found out before the work, not after it."""
    if output == "-" or (os.path.exists(output) and not (os.path.isfile(output) or os.path.isdir(output))):
        raise SpecError("the output must be a file or a folder, so that a run can resume")
    if is_source_name(output):
        raise SpecError(f"the output {output} is named like a source file; try a name such as data.tfrecord")
    check_writable(output, format, call_sites)
    # It is abandoned, so what it is given never appears.
    with contextlib.suppress(_Rehearsed), LogWriter(output, format, atomic=True) as writer:
        for _ in range(1 + has_several_episodes):
            writer.write(Episode({"decision": [0]}))
        raise _Rehearsed


class _Rehearsed(Exception):
    pass


def _rewarded(module: Module, variants: list[Variant], outcomes: dict[Variant, Any]) -> Iterator[Episode]:
    is_per_function = not (variants[0].advisor and variants[0].advisor.inlines)

    def value(outcome: Outcome, function: str) -> float:
        measurement = outcome.measurement
        if measurement is None:
            raise DataError(
                "under LTO a module is bitcode, with no size of its own to reward. `compare` judges such a "
                "build as it is; to collect without LTO, add the flag -fno-lto"
            )
        if not (is_per_function and isinstance(measurement, dict)):
            return total(measurement)
        if function not in measurement:
            raise DataError(f"the measure gives no value for {function!r}; it has {list(measurement)!r:.200}")
        return measurement[function]

    for variant in variants:
        for episode in outcomes[variant].episodes:
            context = f"{module.name}:{episode.context}" if is_per_function else module.name
            earned = reward(
                value(outcomes[variant], episode.context), value(outcomes[PLAIN], episode.context)
            )
            # LLVM's log format has no bool, and every format gets the same episodes.
            columns = {
                name: item.view(np.uint8) if item.dtype == bool else item for name, item in episode.items()
            }
            yield episode.replace(
                columns=columns,
                rewards=np.full((len(episode), 1), earned, np.float32),
                context=f"{context}#{variant.rollout}" if len(variants) > 1 else context,
            )


def _recipe(policy: Any, settings: Settings, others: object) -> str:
    """A hash of what decides the episodes, apart from the module."""
    if isinstance(policy, PythonPolicy):
        policy = policy.digest
    elif hasattr(policy, "digest"):
        options = policy.options | {"seed": None}
        featurizer = options.pop("featurizer")
        policy = (policy.digest, repr(options), featurizer and (featurizer.cache_key() or featurizer))
    words = settings.measure if isinstance(settings.measure, list) else []
    # A word may be a script for a shell, as in `sh -c "python3 m.py"`.
    files = list(
        named_files(
            [*words, *(part for word in words for part in re.split(r"""[\s;|&<>()'"]+""", word))], None
        )
    )
    if callable(policy) or callable(settings.measure):  # a pickle has only the names of what they import
        files += users_modules()
    try:
        functions = cloudpickle.dumps((policy, settings.measure))
    except Exception:  # fine for threads; but nothing then shows that a later run has the same functions
        functions = os.urandom(16)
    return cache_key([functions, repr(others), *map(stamp, words[:1]), *map(content_hash, files)])
