import json

import numpy as np
import pytest
from google.protobuf import text_format
from small_models import save_function

from tfutils import Episode, ModelEvaluator, read_log, write_log

DECISIONS = [1, 0, 1, 0, 0, 1]


@pytest.fixture
def policy(root):
    return root / "testdata/policy"


@pytest.fixture
def events(root):
    return root / "testdata/events.jsonl"


def lists(tf, text):
    example = text_format.Parse(text, tf.train.SequenceExample())
    return {
        key: [value for each in listed.feature for value in getattr(each, each.WhichOneof("kind")).value]
        for key, listed in example.feature_lists.feature_list.items()
    }


def test_llvms_real_policy_on_a_real_log(cli, shared, tf):
    model, log = shared / "public/llvm12-inliner", shared / "logs/inliner.log"
    done = cli("eval", model, log)
    assert done.stderr == "Evaluated 9,062 event(s) in 1 episode(s) on the native engine.\n"
    (episode,) = read_log(log)
    expected = ModelEvaluator(model, engine="tensorflow").evaluate_batch(episode) | episode.columns
    assert lists(tf, done.stdout) == {name: column.ravel().tolist() for name, column in expected.items()}


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_features_outputs_and_reward(cli, tf, policy, events, engine):
    done = cli("eval", policy, "-", "--engine", engine, input=events.read_text())
    assert done.stderr == f"Evaluated 6 event(s) in 1 episode(s) on the {engine} engine.\n"
    rows = list(map(json.loads, events.read_text().splitlines()))
    assert lists(tf, done.stdout) == {key: [row[key] for row in rows] for key in rows[0]} | {
        "inlining_decision": DECISIONS
    }


def test_recorded_decisions_are_kept(cli, policy, events, tmp_path):
    output = tmp_path / "out.log"
    for source in (events, output, output):
        assert cli("eval", policy, source, "-o", output).returncode == 0
    (episode,) = read_log(output)
    for name in ("inlining_decision", "recorded_inlining_decision", "recorded_2_inlining_decision"):
        assert episode[name].ravel().tolist() == DECISIONS


@pytest.mark.parametrize(
    "name", ["a.pbtxt", "a.pb", "a.tfrecord.gz", "a.log", "a.jsonl", "a.csv", "a.parquet"]
)
def test_every_format_in_and_out(cli, policy, events, tmp_path, name):
    write_log(tmp_path / name, read_log(events))
    assert cli("eval", policy, tmp_path / name, "-o", tmp_path / f"out-{name}").returncode == 0
    (episode,) = read_log(tmp_path / f"out-{name}")
    assert episode["inlining_decision"].ravel().tolist() == DECISIONS
    assert episode.rewards.ravel()[0] == 1.5


def test_columns_keep_their_shapes_and_types_and_a_reward_can_be_an_input(cli, tmp_path):
    inputs = dict.fromkeys(["x", "reward"], ("float32", [None, 1]))
    save_function(tmp_path / "model", lambda x: {"y": x["x"] + x["reward"]}, inputs)
    (tmp_path / "events.jsonl").write_text('{"x": 1, "id": 200, "reward": 5}')
    (tmp_path / "id.json").write_text('[{"name": "id", "type": "uint8_t", "shape": [1]}]')
    cli("eval", "model", "events.jsonl", "--specs", "id.json", "-o", "out.log", cwd=tmp_path, check=True)
    (episode,) = read_log(tmp_path / "out.log")
    assert {name: column.tolist() for name, column in episode.items()} == {
        "x": [[1]],
        "id": [[200]],
        "y": [[[6]]],
    }
    assert (episode["id"].dtype, episode.rewards.item()) == (np.uint8, 5)


def test_several_episodes(cli, tf, policy, events, tmp_path):
    (episode,) = read_log(events)
    log = tmp_path / "two.log"
    write_log(log, [episode.replace(context=name) for name in ("f", 'g"')])
    text = cli("eval", policy, log).stdout
    first, second = text.split("---\n")
    assert first.startswith('# context: "f"\n')
    assert second.startswith('# context: "g\\""\n')
    assert lists(tf, first) == lists(tf, second)
    with pytest.raises(text_format.ParseError):
        lists(tf, text)

    refused = cli("eval", policy, log, "-o", tmp_path / "one.pbtxt")
    assert refused.returncode == 1
    assert "folder" in refused.stderr.lower()
    assert not (tmp_path / "one.pbtxt").exists()
    assert cli("eval", policy, log, "-o", f"{tmp_path}/each/").returncode == 0
    assert len(list((tmp_path / "each").iterdir())) == 2


def test_several_logs_get_one_type_for_a_column_and_the_output_is_no_input(cli, policy, tmp_path):
    header = "callee_users,callee_basic_block_count,nr_ctant_params,extra"
    (tmp_path / "a.csv").write_text(f"{header}\n1,1,2,3\n")
    (tmp_path / "b.csv").write_text(f"{header}\n9,50,0,0.5\n")
    for inputs in (["a.csv", "b.csv"], ["."]):
        cli("eval", policy, *inputs, "-o", "all.tfrecord", cwd=tmp_path, check=True)
        episodes = list(read_log(tmp_path / "all.tfrecord"))
        assert [(each["inlining_decision"].item(), each["extra"].item()) for each in episodes] == [
            (1, 3),
            (0, 0.5),
        ]
        assert episodes[0]["extra"].dtype == episodes[1]["extra"].dtype
    (tmp_path / "c.csv").write_text(f"{header.replace('users', 'usres')}\n9,50,0,0.5\n")
    error = cli("eval", policy, "a.csv", "c.csv", cwd=tmp_path).stderr
    assert "c.csv: episode 0: " in error
    assert "Did you mean 'callee_users', not 'callee_usres'?" in error


def test_a_seed_repeats_a_sampling_policy(cli, shared):
    words = "eval", shared / "policies/eviction-sampling", shared / "logs/eviction.log", "--format", "log"
    first, again, other = (cli(*words, "--seed", seed, text=False).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_errors_are_one_message(cli, policy, events, tmp_path):
    write_log(tmp_path / "short.log", [Episode({"callee_users": np.ones(2, np.int64)})])
    (tmp_path / "half.jsonl").write_text(
        events.read_text().replace('"callee_users": 3', '"callee_users": 0.5')
    )
    for words, cause in [
        ((policy, tmp_path / "absent.log"), "absent.log"),
        ((tmp_path, events), "not a SavedModel"),
        ((policy, tmp_path / "short.log"), "needs 'callee_basic_block_count', 'nr_ctant_params'"),
        ((policy, tmp_path / "half.jsonl"), "callee_users"),
        ((policy, events, "--signature", "acton"), "Did you mean 'action'"),
        ((policy, events, "--input-spec", events), "not valid JSON"),
    ]:
        done = cli("eval", *words)
        assert (done.returncode, done.stdout) == (1, "")
        (line,) = done.stderr.splitlines()
        assert line.startswith("tfutils eval: error: ")
        assert cause in line
