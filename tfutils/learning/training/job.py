"""`train`: from a build to a model that makes its program smaller."""

import contextlib
import math
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

from tfutils.errors import CompilerError, SpecError, checked_path
from tfutils.jit.cache import cache_key
from tfutils.learning.export import export_policy
from tfutils.learning.exporting.staging import check_destination, staged_model
from tfutils.learning.training.network import FEATURES
from tfutils.learning.training.policy import POLICY_FILE, TrainedPolicy
from tfutils.learning.training.progress import Progress, Rounds, forget_progress, saved_progress
from tfutils.learning.training.results import PAGE, Training, usage
from tfutils.learning.training.search import Search
from tfutils.learning.training.snapshots import Snapshot
from tfutils.learning.training.starting import FreeBuilds, Model, best_start, free_builds, starting_models
from tfutils.learning.training.workshop import Workshop
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.corpus.building.builds import PLAIN, Settings, Variant
from tfutils.llvm.corpus.building.runner import NOTHING_ASKED, Runner
from tfutils.llvm.corpus.judging import Build, Judge
from tfutils.llvm.corpus.loading import Corpus
from tfutils.llvm.corpus.measures import Measure
from tfutils.llvm.corpus.target import load_targets
from tfutils.llvm.corpus.verdicts import Comparison, Verdict
from tfutils.llvm.drivers.quoting import Words
from tfutils.llvm.hosting.advisors import GROWTH_LIMIT, INLINER
from tfutils.llvm.hosting.host import HostOptions
from tfutils.llvm.hosting.launcher import check_writable
from tfutils.logging import write_log
from tfutils.model import ModelEvaluator

_MINUTES = 5
_CHECKED_EVENTS = 2000


class _NoGainError(Exception):
    """Leaves the folder as it was."""


def train(
    corpus: Corpus,
    output: str | os.PathLike[str],
    *,
    compiler: Words | None = None,
    flags: Words = (),
    drop_flags: Words = (),
    link: Words | None = None,
    program: str | Sequence[str] | None = None,
    measure: Measure | None = None,
    minutes: float | None = None,
    rounds: int | None = None,
    seed: int = 0,
    start_from: str | os.PathLike[str] | ModelEvaluator | None = None,
    data: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    timeout: float | None = None,
    max_decisions: int | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Training:
    """Trains an inlining policy for about five `minutes`, or for so many `rounds`, and writes it to `output`.

    If nothing beats the plain build, `output` is not written and the result's `policy` is None.
    """
    began, folder = time.monotonic(), Path(checked_path(output))
    _check_limits(minutes, rounds, seed)
    _check_outputs(folder, data, overwrite)
    adapter = Adapter(compiler, flags, drop_flags)
    names = [program] if isinstance(program, str) else program or []
    targets = [item.keeping_names() for item in load_targets(corpus, adapter, link, names, measure is None)]
    models = starting_models(start_from, targets)
    has_links = {bool(target.steps) for target in targets}
    if measure is not None and len(has_links) > 1:
        raise SpecError("a measure needs a link for every program, or for none")
    options = HostOptions(timeout, max_decisions, record=True, call_sites=True)
    settings = Settings(options, None if True in has_links else measure, keeps_objects=True, itemises=True)

    with Runner(settings, jobs=jobs, executor=executor, progress=progress) as runner:
        judges = [Judge(runner, target, measure) for target in targets]
        workshop = Workshop(runner, judges, [_plain_build(judge, adapter, measure) for judge in judges])
        free = [free_builds(judge, plain) for judge, plain in zip(judges, workshop.plain, strict=True)]
        baselines = [judge.baselines(builds) for judge, builds in zip(judges, free, strict=True)]
        sources = [
            runner.checked_plan(item).key
            for judge, plain in zip(judges, workshop.plain, strict=True)
            for item in judge.target.modules
            if item.name in plain.modules
        ]
        digests = [model.digest for model in models.values()]
        key = cache_key(
            ["train", os.path.abspath(folder), repr((minutes, rounds, seed, data)), *digests, *sources]
        )
        state, best = _resumed(workshop, key) or _started(workshop, free, models, seed, data is not None)
        began -= state.curve[-1].seconds if state.curve else 0
        best = Rounds(workshop, state, key, began, progress).run(best, rounds, minutes or _MINUTES)
        if data is not None:
            write_log(data, state.data or [])
        comparisons, has_gained = _publish(workshop, best, baselines, folder, overwrite)

    for comparison in comparisons:
        comparison.setup.notes.extend(adapter.notes)
    training = Training(
        folder if has_gained else None,
        comparisons,
        state.start,
        state.curve,
        state.moves,
        time.monotonic() - began,
        state.is_interrupted,
        usage(folder, targets, best.hosts_links) if has_gained else {},
    )
    if has_gained:
        training.write_html(folder / PAGE)
    forget_progress(key)
    return training


def export(
    policy: TrainedPolicy, folder: Path, seen: Snapshot, extras: Mapping[str, str] | None = None
) -> None:
    """The export is checked on decisions of a build."""
    rows = [
        row for unit in seen.units for row in unit.features[:: max(len(seen.sites) // _CHECKED_EVENTS, 1)]
    ]
    export_policy(
        policy.tensorflow_logits,
        folder,
        FEATURES,
        inputs="named",
        output="logits",
        overwrite=True,
        check_on=dict(zip(FEATURES, map(list, zip(*rows, strict=True)), strict=True)),
        spec_extras={GROWTH_LIMIT: policy.growth_limit, **(extras or {})},
    )
    (folder / POLICY_FILE).parent.mkdir()
    (folder / POLICY_FILE).write_bytes(policy.to_bytes())
    (folder / "saved_model.pb").touch()  # or a reader would wait for the graph that goes with the new file


def _check_limits(minutes: object, rounds: object, seed: object) -> None:
    if minutes is not None and rounds is not None:
        raise SpecError("--minutes and --rounds each limit the run; choose one")
    if minutes is not None and not (isinstance(minutes, Real) and 0 < float(minutes) < math.inf):
        raise SpecError(f"minutes is {minutes!r}; allowed: a positive number")
    for name, count in (("rounds", 0 if rounds is None else rounds), ("the seed", seed)):
        if not isinstance(count, Integral) or int(count) < 0:
            raise SpecError(f"{name} is {count!r}; allowed: an integer from 0 up")


def _check_outputs(folder: Path, data: str | os.PathLike[str] | None, overwrite: bool) -> None:
    """Before the work, not after it."""
    taken = [folder] if folder.is_dir() and any(folder.iterdir()) else []
    if data is not None:
        check_writable(checked_path(data), None, call_sites=True)
        taken += [Path(data)] if os.path.lexists(data) else []
    if taken and not overwrite:
        raise SpecError(f"{taken[0]} exists; pass --overwrite to replace it")
    check_destination(folder, overwrite)
    if not os.access(
        next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists()), os.W_OK
    ):
        raise SpecError(f"{folder} cannot be written")


def _plain_build(judge: Judge, adapter: Adapter, measure: Measure | None) -> Build:
    modules = judge.target.modules
    judge.runner.check_compilers(modules, [Variant(advisor=INLINER)])
    judge.runner.check_levels(modules, adapter.flags)
    if not any(module.command.may_ask() for module in modules):
        raise CompilerError(NOTHING_ASKED)
    plain = judge.build([PLAIN])[PLAIN]
    if plain.whole is None:
        raise CompilerError(f"the plain build fails, so there is nothing to train on: {plain.failures[0]}")
    measured = [plain.whole] if plain.whole.size else plain.modules.values()
    if measure is not None and not any(isinstance(outcome.measurement, dict) for outcome in measured):
        raise SpecError(
            "the measure gives one number, so training cannot credit single decisions. "
            "Have it print a line of `FUNCTION VALUE` for each function, by its mangled name"
        )
    if not plain.value:
        raise SpecError("the plain build measures 0, so there is nothing to save")
    return plain


def _resumed(workshop: Workshop, key: str) -> tuple[Progress, Snapshot] | None:
    if (state := saved_progress(key)) is None:
        return None
    [best] = workshop.build([TrainedPolicy.from_bytes(state.policy)])
    # If not, the link or the measure has changed.
    return (state, best) if best and 100 * (best.size - 1) == state.curve[-1].percent else None


def _started(
    workshop: Workshop, free: list[FreeBuilds], models: dict[str, Model], seed: int, keeps_data: bool
) -> tuple[Progress, Snapshot]:
    name, best = best_start(workshop, free, models, seed)
    if not any(unit.keys for unit in best.units):
        raise CompilerError(NOTHING_ASKED)
    return Progress(name, Search(seed), data=[] if keeps_data else None), best


def _publish(
    workshop: Workshop, best: Snapshot, baselines: list[list[Verdict]], folder: Path, overwrite: bool
) -> tuple[list[Comparison], bool]:
    """Exports the policy, builds the export as `run` would, and keeps it if that beats the plain build."""
    runner, comparisons = workshop.runner, []
    runner.settings = replace(
        runner.settings, options=replace(runner.settings.options, record=False, call_sites=False)
    )
    with contextlib.suppress(_NoGainError), staged_model(folder, overwrite) as staged:
        export(best.lean_policy(), staged, best)
        model = ModelEvaluator(staged)
        variant = runner.variant(str(folder), model, INLINER.name, 0)
        builds = [judge.build([variant])[variant] for judge in workshop.judges]
        for judge, plain, build, free in zip(workshop.judges, workshop.plain, builds, baselines, strict=True):
            if build.whole is None:
                raise CompilerError(f"the exported model does not build: {build.failures[0]}")
            result = judge.result(variant, plain, build, model.digest)
            comparisons.append(
                Comparison(judge.measure_name, [result], plain.failures, free, judge.setup(plain, [variant]))
            )
        if not (has_gained := workshop.size(builds) < 1):
            raise _NoGainError
    return comparisons, has_gained
