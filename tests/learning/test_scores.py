import json
import re

import numpy as np
import pandas as pd
import pytest
from small_models import save_function

from tfutils import Episode, ModelEvaluator, TFUtilsError, read_log, write_log
from tfutils.cli.main import main
from tfutils.learning import score

# The policy decides 1, 0, 1, 0, 0, 1.
RECORDED, SAVED = [1, 1, 0, 0, 1, 1], [8, 3, -20, -1, -100, 0]


@pytest.fixture(scope="module")
def policy(root):
    return ModelEvaluator(root / "testdata/policy")


@pytest.fixture(scope="module")
def logged(root):
    (events,) = read_log(root / "testdata/events.jsonl")

    def make(decisions=RECORDED, rewards=None, context="", **more):
        return Episode({**events, "inlining_decision": decisions, **more}, rewards, context)

    return make


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """`echo(name, dtype)` is a model whose output of shape [1, 1] is its input."""

    def make(name, dtype):
        folder = tmp_path_factory.mktemp("echo")
        save_function(folder, lambda x: {name: x["x"] + 0}, {"x": (dtype, [None, 1])})
        return ModelEvaluator(folder, engine="tensorflow")

    return make


@pytest.mark.parametrize("shape", [(6,), (6, 1), (6, 1, 1)])
@pytest.mark.parametrize("dtype", ["i8", "u1", "f4", "?"])
def test_agreement_and_confusion_in_any_shape_and_type(policy, logged, shape, dtype):
    result = score(policy, logged(np.array(RECORDED, dtype).reshape(shape)))
    assert (result.agreement, result.error, result.reward) == (0.5, None, None)
    assert result.confusion == {(0, 0): 1, (0, 1): 1, (1, 0): 2, (1, 1): 2}


def test_the_worst_episodes_and_those_without_decisions(policy, logged):
    bare = logged().select(list(logged())[:-1])
    log = [logged([1, 0, 1, 0, 0, 1]), logged(context="b"), bare, logged([0, 1, 0, 1, 1, 0]), logged()[:2]]
    result = score(policy, iter(log))
    assert (result.events, result.episodes, result.unscored_events, result.disagreements) == (20, 4, 6, 10)
    assert [(item.episode, item.disagreements) for item in result.worst_episodes] == [(3, 6), (1, 3), (4, 1)]
    assert result.worst_episodes[0].confusion == {(0, 1): 3, (1, 0): 3}
    assert [item.context for item in score(policy, log, worst=2).worst_episodes] == ["", "b"]
    assert score(policy, log, worst=0).worst_episodes == []


def test_reward_won_and_lost(policy, logged):
    own = logged(rewards=SAVED, location=["a.c:1"] * 6)
    reward = score(policy, own).reward
    assert (reward.won, reward.lost, reward.net, reward.kept, reward.missed) == (120, 3, 117, 8, 1)
    one_each = [own[index : index + 1] for index in range(6)]
    assert score(policy, [*one_each, own]).reward == reward + reward
    assert score(policy, one_each, rewards="own").reward == reward
    assert score(policy, own, rewards="shared").reward is None
    collected = [logged(rewards=[0.25] * 6), logged(rewards=[0.5] * 6)[1:2], own.replace(rewards=[0.25] * 6)]
    final = own.replace(rewards=[0] * 5 + [0.25])
    assert score(policy, [*collected, final, own]).reward == reward
    alike = Episode.concatenate([own[:1]] * 12)
    assert score(policy, [alike, own]).reward.kept == reward.kept + 12 * 8
    unknown = score(policy, logged(rewards=[8, 3, np.nan, -1, -100, 0])).reward
    assert (unknown.events, unknown.won) == (5, 100)


def test_rewards_of_whole_episodes_are_not_won_or_lost(policy, logged):
    repeated = [logged(rewards=[value] * 6) for value in (0.25, -0.125, 7)]
    final = [logged(rewards=[0] * 5 + [value]) for value in (0.25, -0.125, 7)]
    shuffled = Episode.concatenate(repeated[:2])[np.random.default_rng(0).permutation(12)]
    llvm = logged(rewards=SAVED).replace(reward_name="delta_size")
    for log in (repeated, final, shuffled, Episode.concatenate(final[:2]), repeated[0][1:2], llvm):
        result = score(policy, log)
        assert result.reward is None and result.worst_episodes[0].reward is None
        assert "won" not in str(result)


@pytest.mark.parametrize(("low", "high"), [(0, 33), (-2, 3), (60, 70)])
def test_many_choices_as_pandas_counts_them(echo, low, high):
    x, recorded = np.random.default_rng(0).integers(low, high, (2, 3000))
    episode = Episode({"x": x, "index_to_evict": recorded}, x)
    result = score(echo("index_to_evict", "int64"), episode)
    assert result.confusion == pd.DataFrame({"a": recorded, "b": x}).value_counts().to_dict()
    assert result.agreement == np.mean(x == recorded) and result.reward is None
    assert "commonest" in str(result) and len(str(result).splitlines()) == 15


def test_priorities_have_an_error(echo):
    model = echo("priority", "float32")
    near = Episode({"x": np.float32([0.1, 5, 1]), "priority": [0.1, 2, 5]})
    far = Episode({"x": np.float32([np.nan]), "priority": [1.0]})
    result = score(model, [near, far])
    assert (result.agreement, result.confusion) == (0.25, None)
    assert vars(result.error) == pytest.approx(
        {"mean_absolute": 7 / 3, "root_mean_square": (25 / 3) ** 0.5, "max_absolute": 4, "not_finite": 1}
    )
    worst = json.loads(json.dumps(result.to_dict(), allow_nan=False))["worst_episodes"]
    assert [item["error"]["max_absolute"] for item in worst] == [None, 4]
    assert "without 1 event(s) that are not finite" in str(result)


def test_what_cannot_be_scored_is_named(policy, logged, echo):
    probability = echo("inlining_decision", "float32")
    for model, log, options, message in [
        (policy, logged(), {"recorded": "inlining_decison"}, "Did you mean 'inlining_decision'"),
        (policy, [], {}, "no events"),
        (policy, logged([0.5] * 6), {}, "episode 0: the recorded 'inlining_decision'.*0.5"),
        (policy, logged([[1, 0]] * 6), {}, r"of shape \[2\]"),
        (policy, logged(["yes"] * 6), {}, "is text"),
        (policy, logged(), {"rewards": "own"}, "one reward for each"),
        (policy, logged(), {"rewards": True}, "allowed: auto"),
        (policy, logged(), {"worst": -1}, "worst is -1"),
        (policy, [{"a": 1}], {}, "or else Episodes"),
        (probability, Episode({"x": [0.75], "inlining_decision": [1]}), {}, "the model's.*0.75"),
    ]:
        with pytest.raises(TFUtilsError, match=message):
            score(model, log, **options)


def test_eval_gives_the_score_beside_the_log_or_as_json(policy, logged, tmp_path, capfd):
    log, output = tmp_path / "a.csv", tmp_path / "b.log"
    write_log(log, [logged(rewards=SAVED, context=name, inlining_default=[1] * 6) for name in ("f", "\x1bg")])
    expected = score(policy.path, log)

    def run(*words):
        return main(["eval", str(policy.path), *map(str, words)]), *capfd.readouterr()

    status, text, notes = run(log, "--format", "jsonl")
    assert status == 0 and len(list(map(json.loads, text.splitlines()))) == 12
    assert notes.split("\n", 1)[1] == f"{expected}\n" and "\x1b" not in notes
    assert "50.00%" in notes and "won 240 of a possible 242, lost 6, net +234" in notes
    assert json.loads(run(log, "--json")[1]) == expected.to_dict()
    report = json.loads(run(log, "--json", "--recorded", "inlining_default", "-o", output)[1])
    assert report["confusion"] == [{"recorded": 1, "model": model, "events": 6} for model in (0, 1)]
    assert len(list(read_log(output))) == 2
    assert run(log, "--json", "-o", "-")[:2] == (1, "")

    write_log(log, logged([0.5] * 6))
    status, _, notes = run(log, "-o", output)
    assert status == 0 and "Not scored: " in notes
    assert run(log, "--json")[:2] == (1, "")


def test_the_manual(root, tmp_path, monkeypatch, capfd):
    (tmp_path / "testdata").symlink_to(root / "testdata")
    monkeypatch.chdir(tmp_path)
    commands, program = re.findall(r"```\w+\n(.*?)```", (root / "docs/scores.md").read_text(), re.DOTALL)
    assert [main(line.split()[1:]) for line in commands.splitlines()] == [0, 0]
    assert json.loads(capfd.readouterr().out)["agreement"] == 1
    exec(program, {})
