from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tfutils import ModelEvaluator
from tfutils.learning.training import workshop as workshop_module
from tfutils.learning.training.moves import all_changes, exceptions_of, possible_moves
from tfutils.learning.training.policy import POLICY_FILE, TrainedPolicy
from tfutils.learning.training.search import deal, measure
from tfutils.learning.training.workshop import Workshop
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.corpus.building.builds import PLAIN, Settings
from tfutils.llvm.corpus.building.runner import Runner
from tfutils.llvm.corpus.judging import Judge
from tfutils.llvm.corpus.target import load_target
from tfutils.llvm.hosting.host import HostOptions


@pytest.fixture(scope="module")
def workshop(sources, build):
    target = load_target(sources, Adapter(build["compiler"], build["flags"], ()), build["link"], None)
    settings = Settings(HostOptions(record=True, call_sites=True), keeps_objects=True, itemises=True)
    with Runner(settings, executor=ThreadPoolExecutor(2)) as runner:
        judge = Judge(runner, target, None)
        yield Workshop(runner, [judge], [judge.build([PLAIN])[PLAIN]])


@pytest.fixture(scope="module")
def base(workshop):
    policy = TrainedPolicy.from_bytes(ModelEvaluator("builtin:cxx-size").files[POLICY_FILE])
    return workshop.build([policy])[0]


@pytest.fixture(scope="module")
def trial(base):
    moves = possible_moves(base, all_changes(base))
    return deal(moves, [-len(move.footprint) for move in moves], 1, 99)[0]


def test_a_move_is_credited_with_what_it_saves_alone(workshop, base, trial):
    [together] = measure(workshop, base, [trial])
    alone = workshop.build([base.policy.excepting(exceptions_of([move])) for move in trial], base)
    saved = [base.programs[0].build.value - each.programs[0].build.value for each in alone]
    assert len(trial) >= 3 and max(map(abs, saved)) > 40
    # Padding is not credited.
    assert [credit.bytes for credit in together] == pytest.approx(saved, abs=20)


def test_only_the_modules_that_change_are_compiled(workshop, base, trial):
    policy = base.policy.excepting(exceptions_of([min(trial, key=lambda move: len(move.sites))]))
    [partly], [wholly] = workshop.build([policy], base), workshop.build([policy])
    assert 0 < len(set(partly.units) & set(base.units)) < len(base.programs[0].modules)
    assert (partly.size, partly.costs) == (wholly.size, wholly.costs)


def test_a_candidate_that_blows_up_is_cut_off(workshop, base, trial, monkeypatch):
    monkeypatch.setattr(workshop_module, "_BLOW_UP", 0)
    monkeypatch.setattr(workshop_module, "_LEAST_BUDGET", 3)
    assert measure(workshop, base, [trial]) == []
    assert "budget of 3 decisions" in workshop.failures[-1].message
    assert workshop.runner.settings.options.max_decisions is None


def test_the_lean_policy_decides_the_same(workshop, base, trial):
    [built] = workshop.build([base.policy.excepting(exceptions_of(trial) | {3: True})], base)
    lean = built.lean_policy()
    assert 3 not in lean.exceptions and not any(unit.would_change(lean) for unit in built.units)
    assert any(unit.would_change(replace(lean, exceptions={})) for unit in built.units)
