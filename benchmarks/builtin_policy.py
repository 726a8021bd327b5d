"""Trains `builtin:cxx-size` on Debian's sources of the TRAINING programs. It takes about five minutes.

The network is fitted to a rule that was tuned on ninja. `train`'s search then adds the exceptions that help
in several programs at once, which are mostly about the standard library.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import projects
from project_table import TRAINING

from tfutils.learning.training.job import export
from tfutils.learning.training.moves import callee_changes
from tfutils.learning.training.network import FEATURES, fitted, random_layers
from tfutils.learning.training.policy import TrainedPolicy
from tfutils.learning.training.search import Search
from tfutils.learning.training.snapshots import feature_rows
from tfutils.learning.training.workshop import Workshop
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.corpus.building.builds import PLAIN, Settings, Variant
from tfutils.llvm.corpus.building.runner import Runner
from tfutils.llvm.corpus.judging import Judge
from tfutils.llvm.corpus.target import load_target
from tfutils.llvm.hosting.advisors import INLINER
from tfutils.llvm.hosting.host import HostOptions
from tfutils.model.folder import BUILTIN

FEWEST_PROGRAMS, STEPS = 3, 12_000


def rule(cost, users, is_elsewhere):
    """Inlines what is cheap, and an inline function whose extra copies cost less than its tables do."""
    extra_copies = users - 2
    return np.where(is_elsewhere, cost < 5, (cost < 10) | ((cost < 400) & (cost * extra_copies < 60)))


RULE_FEATURES = ("cost_estimate", "callee_users", "is_callee_avail_external")


def shared_changes(base):
    changes = callee_changes(base, level=0)
    for keys, inlines in dict.fromkeys(((key,), way) for some, way in changes for key in some):
        if len({site.unit.prefix for site in base.flipped_by(keys, inlines)}) >= FEWEST_PROGRAMS:
            yield keys, inlines


def imitated_rule(workshop):
    variant = Variant(
        "the rule", INLINER, lambda call: int(rule(*(call[name].item() for name in RULE_FEATURES)))
    )
    outcomes = [
        item for judge in workshop.judges for item in judge.build([variant])[variant].modules.values()
    ]
    features = np.unique(feature_rows([episode for item in outcomes for episode in item.episodes]), axis=0)
    decisions = rule(*(features[:, FEATURES.index(name)] for name in RULE_FEATURES))
    random = np.random.default_rng(0)
    targets, weights = 0.05 + 0.9 * decisions, np.ones(len(features))
    return TrainedPolicy(fitted(random_layers(random), features, targets, weights, STEPS, random))


def show(label, best, workshop):
    pairs = zip(TRAINING, best.programs, workshop.plain, strict=True)
    sizes = ", ".join(f"{name} {item.build.value / plain.value - 1:+.1%}" for name, item, plain in pairs)
    print(
        f"{label}: {best.size - 1:+.2%}, with {len(best.policy.exceptions)} exceptions; {sizes}", flush=True
    )


def main(scratch):
    settings = Settings(HostOptions(record=True, call_sites=True), keeps_objects=True, itemises=True)
    with Runner(settings, progress=True) as runner:
        judges = []
        for name in TRAINING:
            folder, program = (
                projects.prepare(name, Path(scratch, name)),
                projects.link_keywords(name)["program"],
            )
            judges.append(Judge(runner, load_target(folder, Adapter(None, (), ()), None, program), None))
        workshop = Workshop(runner, judges, [judge.build([PLAIN])[PLAIN] for judge in judges])
        [best] = workshop.build([imitated_rule(workshop)])
        show("the network", best, workshop)
        best, measured = Search(0, shared_changes).round(
            workshop, best, sys.maxsize
        )  # a second gains nothing
        show(f"after {len(measured)} moves", best, workshop)
    shutil.rmtree(Path(BUILTIN, "cxx-size"), ignore_errors=True)
    export(best.lean_policy(), Path(BUILTIN, "cxx-size"), best, {"language": "c++"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1] if sys.argv[1:] else temporary)
