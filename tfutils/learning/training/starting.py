"""Training starts from the best of the heuristic, the free thresholds, the built-in policy and --from."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tfutils.errors import CompilerError, ModelError
from tfutils.learning.training.network import fitted, logits, random_layers
from tfutils.learning.training.policy import POLICY_FILE, TrainedPolicy, keys_of
from tfutils.learning.training.snapshots import Snapshot, feature_rows
from tfutils.learning.training.workshop import Workshop
from tfutils.llvm.corpus.building.builds import PLAIN, Outcome, Variant
from tfutils.llvm.corpus.building.runner import NOTHING_ASKED
from tfutils.llvm.corpus.judging import THRESHOLDS, Build, Judge
from tfutils.llvm.corpus.target import Target
from tfutils.llvm.hosting.advisors import INLINER
from tfutils.logging import Episode
from tfutils.model import ModelEvaluator
from tfutils.model.folder import load_files

BUILT_IN = "builtin:cxx-size"
_SAMPLE = 64  # modules of a program, on which thresholds are ranked and the heuristic is watched
_IMITATION_STEPS = 1500

type Model = TrainedPolicy | ModelEvaluator
type FreeBuilds = dict[Variant, Build]  # of one program: the plain build, and the best threshold's


def starting_models(
    start_from: str | os.PathLike[str] | ModelEvaluator | None, targets: Sequence[Target]
) -> dict[str, Model]:
    """By name. The built-in policy is not tried on C."""
    is_c = all(module.source.endswith(".c") for target in targets for module in target.modules)
    models: dict[str, Model] = {}
    for given in filter(None, [start_from, None if is_c else BUILT_IN]):
        name = str(given.path if isinstance(given, ModelEvaluator) else given)
        files = given.files if isinstance(given, ModelEvaluator) else load_files(given)
        if POLICY_FILE not in files:
            models[name] = given if isinstance(given, ModelEvaluator) else ModelEvaluator(given)
            continue
        try:
            models[name] = TrainedPolicy.from_bytes(files[POLICY_FILE])
        except (ValueError, EOFError, IndexError) as error:
            raise ModelError(f"{name}: {POLICY_FILE} is damaged: {error}") from None
    return models


def free_builds(judge: Judge, plain: Build) -> FreeBuilds:
    sampled = _sampled(judge, plain, THRESHOLDS)
    best = min(THRESHOLDS, key=lambda variant: sampled[variant].value)
    is_whole = len(plain.modules) <= _SAMPLE
    return {PLAIN: plain, best: sampled[best] if is_whole else judge.build([best], False)[best]}


def best_start(
    workshop: Workshop, free: Sequence[FreeBuilds], models: Mapping[str, Model], seed: int
) -> tuple[str, Snapshot]:
    """Gives its name too. What `train` did not make itself is imitated, so that it can take exceptions."""
    random = np.random.default_rng(seed)
    policies = {name: _policy_of(name, model, workshop, random) for name, model in models.items()}
    starts = dict(zip(policies, workshop.build(list(policies.values())), strict=True))
    best = [min(builds, key=lambda variant: builds[variant].value) for builds in free]
    size = workshop.size([builds[variant] for builds, variant in zip(free, best, strict=True)])
    if not any(start and start.size < size for start in starts.values()):
        name = " and ".join(dict.fromkeys(variant.name or "the heuristic" for variant in best))
        hosted = [replace(variant, name=name, advisor=INLINER) for variant in best]
        [starts[name]] = workshop.build([_imitation(workshop, hosted, random)])
    built = [(name, start) for name, start in starts.items() if start]
    if not built:
        raise CompilerError(f"no policy could be built: {workshop.failures[0]}")
    return min(built, key=lambda pair: pair[1].size)


def _policy_of(name: str, model: Model, workshop: Workshop, random: np.random.Generator) -> TrainedPolicy:
    if isinstance(model, TrainedPolicy):
        return model
    variant = workshop.runner.variant(name, model, INLINER.name, int(random.integers(1 << 32)))
    return _imitation(workshop, [variant] * len(workshop.judges), random)


def _imitation(workshop: Workshop, variants: Sequence[Variant], random: np.random.Generator) -> TrainedPolicy:
    episodes: list[Episode] = []
    for judge, plain, variant in zip(workshop.judges, workshop.plain, variants, strict=True):
        build = _sampled(judge, plain, [variant])[variant]
        if build.whole is None:
            raise CompilerError(f"cannot start from {variant.name}: {build.failures[0]}")
        episodes += (episode for item in (*build.modules.values(), build.whole) for episode in item.episodes)
    if not episodes:
        raise CompilerError(NOTHING_ASKED)
    features = feature_rows(episodes)
    decisions = np.concatenate([episode[INLINER.decision].ravel() != 0 for episode in episodes])
    # Targets short of certainty keep the weights small.
    layers = fitted(
        random_layers(random),
        features,
        0.02 + 0.96 * decisions,
        np.ones(len(features)),
        _IMITATION_STEPS,
        random,
    )
    missed = (logits(layers, features) > 0) != decisions
    return TrainedPolicy(
        layers, dict(zip(keys_of(features[missed])[:, -1].tolist(), decisions[missed].tolist(), strict=True))
    )


def _sampled(judge: Judge, plain: Build, variants: Sequence[Variant]) -> dict[Variant, Build]:
    """The modules outside the sample stay as in the plain build."""
    modules = [module for module in judge.target.modules if module.name in plain.modules]
    builds = {variant: Build(dict(plain.modules)) for variant in variants}
    for module, outcomes in judge.runner.build(modules[:: -(-len(modules) // _SAMPLE)], variants):
        for variant, outcome in outcomes.items():
            if isinstance(outcome, Outcome):
                builds[variant].modules[module.name] = outcome
            else:
                builds[variant].failures.append(outcome)
    judge.link({variant: build for variant, build in builds.items() if not build.failures}, False)
    return builds
