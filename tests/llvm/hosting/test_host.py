import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from compiling import host_with_tensorflow, write_script, write_source

from tfutils import ModelEvaluator, read_log, write_log
from tfutils.errors import CompilerError, DataError, SpecError
from tfutils.llvm import CommandFailedError, IllegalReplyError, Replay, advisor_features, run

POLICIES = {
    "inliner": lambda features: features["callee_basic_block_count"] > 1,
    "eviction": lambda features: features["mask"].argmax(),
    "priority": lambda features: 1000 / (1 + features["li_size"]),
}


def compiling(compiler, output="a.o", level="-Oz"):
    return [compiler, level, "-c", "a.c", "-o", output]


def same_files(first, second):
    return Path(first).read_bytes() == Path(second).read_bytes()


@pytest.mark.parametrize(
    ("advisor", "model"), [("inliner", "public/llvm12-inliner"), ("eviction", "policies/eviction")]
)
def test_the_object_equals_that_of_a_host_using_tensorflow(tf, shared, any_clang, cli, advisor, model):
    write_source(Path("a.c"), salt=9)
    level = "-Oz" if advisor == "inliner" else "-O2"
    expected = host_with_tensorflow(tf, shared / model, advisor, compiling(any_clang, "peer.o", level))
    done = cli("run", "--model", shared / model, "--log", "a.log", "--", *compiling(any_clang, level=level))
    assert (done.returncode, done.stderr) == (0, "")
    assert same_files("a.o", "peer.o")
    name = "inlining_decision" if advisor == "inliner" else "index_to_evict"
    assert np.concatenate([episode[name].ravel() for episode in read_log("a.log")]).tolist() == expected
    assert len(set(expected)) > 1


@pytest.mark.parametrize("advisor", POLICIES)
@pytest.mark.parametrize("format", ["log", "tfrecord", "jsonl", "csv"])
def test_a_policy_changes_the_object_and_its_log_repeats_it(any_clang, advisor, format):
    subprocess.run(compiling(any_clang, "plain.o", "-O2"), check=True)
    episodes = run(compiling(any_clang, level="-O2"), POLICIES[advisor], advisor=advisor)
    assert not same_files("a.o", "plain.o")
    assert "crowded_1" in [episode.context for episode in episodes] or advisor == "inliner"
    write_log(f"a.{format}", episodes)
    run(compiling(any_clang, "again.o", "-O2"), Replay(f"a.{format}"))
    assert same_files("a.o", "again.o")


@pytest.mark.parametrize("version", [19, 22])
def test_opt_and_llc(tool, version):
    unoptimised = ["-Oz", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "a.c"]
    subprocess.run([tool(f"clang-{version}"), *unoptimised], check=True)
    [episode] = run([tool(f"opt-{version}"), "-passes=default<Oz>", "a.ll", "-o", "a.bc"])
    assert set(episode["inlining_decision"].ravel()) == {0, 1}
    for advisor in ("eviction", "priority"):
        episodes = run([tool(f"llc-{version}"), "a.bc"], POLICIES[advisor], advisor=advisor)
        assert "crowded_1" in [episode.context for episode in episodes]


def test_the_heuristic_is_recorded_rightly_on_both_versions(tool):
    for compiler in (tool("clang-19"), tool("clang-22")):
        subprocess.run(compiling(compiler, "plain.o"), check=True)
        [episode] = run(compiling(compiler))
        assert same_files("a.o", "plain.o")
        # `scale` has a loop, and is refused; `twice` has one block, and is inlined.
        blocks = episode["callee_basic_block_count"].ravel()
        assert blocks.tolist() == [4, 1, 1, 4, 4]
        assert episode["inlining_default"].ravel().tolist() == [0, 1, 1, 0, 0]
        assert episode["inlining_decision"].ravel().tolist() == [0, 1, 1, 0, 0]
        assert list(episode)[-2:] == ["inlining_default", "inlining_decision"]


def test_the_heuristic_is_logged_beside_a_policy(any_clang):
    [episode] = run(
        compiling(any_clang), lambda _: {"inlining_decision": 0, "value": 0.5}, include_default=True
    )
    assert episode["callee_basic_block_count"].ravel().tolist() == [4, 1, 1, 4, 4]
    assert episode["inlining_default"].ravel().tolist() == [0, 1, 1, 0, 0]
    assert not episode["inlining_decision"].any()
    assert episode["value"].tolist() == [0.5] * 5


def test_a_function_can_read_the_heuristic_without_meeting_it(tool):
    listed = []
    [episode] = run(
        compiling(tool("clang-22")), lambda features: listed.extend(features) or features["inlining_default"]
    )
    assert episode["inlining_decision"].ravel().tolist() == [0, 1, 1, 0, 0]
    assert "inlining_default" not in [*listed, *episode] and "node_count" in listed
    with pytest.raises(DataError, match="LLVM 21 or later"):
        run(compiling(tool("clang-19")), lambda features: features["inlining_default"])


def test_logits_on_port_0_are_logged_and_seeds_repeat(clang, sampling_policy):
    write_source(Path("a.c"), salt=40)
    model = ModelEvaluator(sampling_policy)
    assert [spec.spec.port for spec in model.output_specs] == [1, 0]
    first, again, other = (run(compiling(clang), model, seed=seed)[0] for seed in (1, 1, 2))
    users = first["callee_users"].astype(np.float32)
    np.testing.assert_array_equal(first["logits"], np.stack([users / 64, -users / 64], axis=2))
    assert first["inlining_decision"].tolist() == again["inlining_decision"].tolist()
    assert first["inlining_decision"].tolist() != other["inlining_decision"].tolist()


def test_a_feature_that_the_compiler_lacks_is_named(tf, clang, save_model):
    model = save_model(lambda moon: {"out": moon + 1}, {"moon": tf.int64}, {"inlining_decision": "out"})
    with pytest.raises(DataError, match="needs 'moon'"):
        run(compiling(clang), model)
    assert sorted(os.listdir()) == ["a.c"]
    with pytest.raises(SpecError, match="eviction advisor asks for 'index_to_evict'"):
        run(compiling(clang), model, advisor="eviction")


def test_a_model_that_needs_the_default_never_gets_a_spoilt_one(tf, tool, save_model):
    inputs, logged = {"inlining_default": tf.int64}, {"inlining_decision": "out"}
    model = ModelEvaluator(save_model(lambda inlining_default: {"out": 1 - inlining_default}, inputs, logged))
    [episode] = run(compiling(tool("clang-22")), model)
    assert (episode["inlining_decision"] != episode["inlining_default"]).all()
    with pytest.raises(CompilerError, match="LLVM 21 or later"):
        run(compiling(tool("clang-19")), model)


@pytest.mark.parametrize(
    ("advisor", "policy", "message"),
    [
        ("eviction", lambda features: features["mask"].argmin(), "'crowded_1', event 0.*mask allows"),
        ("eviction", lambda _: -1, "index_to_evict is -1"),
        ("eviction", lambda _: 33, "index_to_evict is 33"),
        ("priority", lambda _: float("nan"), "'one_1', event 0.*priority is nan"),
        ("priority", lambda _: -1, "priority is -1"),
        ("priority", lambda _: 2.0**32 - 1, "below 2"),
        ("inliner", lambda _: 0.5, "not an integer"),
        ("inliner", lambda _: 2**64, "out of range"),
        ("inliner", lambda _: None, "not None"),
        ("inliner", lambda _: [0, 1], "needs 1 element"),
    ],
)
def test_illegal_replies_never_reach_the_compiler(clang, advisor, policy, message):
    with pytest.raises(IllegalReplyError, match=message):
        run(compiling(clang, level="-O2"), policy, advisor=advisor)
    assert os.listdir() == ["a.c"]


def test_the_budget_stops_a_runaway_policy(any_clang):
    with pytest.raises(CompilerError, match=r"'crowded_1', event 20: the budget of 20 decisions"):
        run(compiling(any_clang, level="-O2"), POLICIES["eviction"], advisor="eviction", max_decisions=20)


def test_the_timeout_stops_a_compiler(clang):
    with pytest.raises(CompilerError, match=r"timeout of 0\.2 s"):
        run(
            [write_script(Path("clang").absolute(), 'trap "" TERM; sleep 60'), "-O2", "a.c"],
            lambda _: 0,
            timeout=0.2,
        )
    with pytest.raises(CompilerError, match="timeout"):
        run(compiling(clang), lambda _: time.sleep(0.3) or 0, timeout=0.5)


def test_a_policys_own_exception_passes_through(clang):
    with pytest.raises(ZeroDivisionError):
        run(compiling(clang), lambda _: 1 // 0)
    with pytest.raises(DataError, match=r"event 0.*Did you mean 'node_count'"):
        run(compiling(clang), lambda features: features["node_cont"])


def test_a_failure_carries_the_compilers_words(clang):
    Path("a.c").write_text("int f( {")
    with pytest.raises(CommandFailedError, match=r"status 1:\na.c:1:8: error"):
        run(compiling(clang), capture=True)


@pytest.mark.parametrize("script", ['echo "Unknown command line argument" >&2; exit 1', "exit 0"])
def test_a_compiler_without_the_mode_is_told_what_is_needed(script):
    with pytest.raises(CompilerError, match=r"no interactive inliner advisor.*LLVM 17 or later"):
        run(compiling(write_script(Path("clang-16").absolute(), script)), lambda _: 0, capture=True)


def test_replay_refuses_the_log_of_another_compilation(clang, shared):
    [episode] = run(compiling(clang))
    decisions = episode.select(["inlining_decision"])
    with pytest.raises(DataError, match="5 of its decisions were never asked for"):
        run(compiling(clang), Replay([decisions, decisions]))
    write_source(Path("a.c"), salt=2)
    with pytest.raises(DataError, match="event 0: the log is of another compilation: 'node_count'"):
        run(compiling(clang), Replay([episode]))
    with pytest.raises(DataError, match="event 5: the log to replay has no more decisions"):
        run(compiling(clang), Replay([decisions]))
    with pytest.raises(DataError, match="has no decisions"):
        Replay(shared / "logs" / "priority.log")


def test_advisor_features(any_clang):
    assert [spec.name for spec in advisor_features(any_clang, "priority")] == ["li_size", "stage", "weight"]
    assert advisor_features(["env", any_clang], "eviction")[0].shape == (1, 33)
    assert len(advisor_features(any_clang, "inliner")) == 38


def test_nothing_leaks(clang):
    run(compiling(clang))
    descriptors, cores = os.listdir("/proc/self/fd"), os.sched_getaffinity(0)
    write_source(Path("a.c"), salt=400)
    held = []
    run(compiling(clang), lambda _: time.sleep(0.001) or held.append(len(os.sched_getaffinity(0))) or 0)
    assert 1 in held
    assert (os.listdir("/proc/self/fd"), os.sched_getaffinity(0)) == (descriptors, cores)
