"""`tfutils run` with no log, from the second job on."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from compiling import TFUTILS

from tfutils import ModelEvaluator
from tfutils.llvm import run

HEAVY = {"numpy", "llvmlite.binding", "dataclasses", "logging"}


def launch(model, *command):
    """The status, the messages and the heavy modules that were imported."""
    words = [sys.executable, "-Ximporttime", *TFUTILS[1:], "run", "--model", model, *command]
    done = subprocess.run(words, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    return done.returncode, [line for line in lines if not line.startswith("import time:")], imported & HEAVY


@pytest.fixture(scope="module")
def models(tf, save_model):
    def saved(decision, action, feature="callee_users"):
        return save_model(lambda **x: {"out": action(x[feature])}, {feature: tf.int64}, {decision: "out"})

    return {
        "never": saved("inlining_decision", lambda users: users * 0),
        "failing": saved("inlining_decision", lambda users: tf.gather(tf.constant([1], tf.int64), users)),
        "illegal": saved("priority", lambda size: -1 - tf.cast(size, tf.float32), "li_size"),
    }


def test_later_jobs_load_little_and_make_the_same_object(any_clang, policy):
    command = [any_clang, "-Oz", "-c", "a.c"]
    run(command, policy)
    expected = Path("a.o").read_bytes()
    for _ in range(2):
        Path("a.o").unlink()
        outcome = launch(policy, "--", *command)
        assert Path("a.o").read_bytes() == expected
    assert outcome == (0, [], set())


def test_eviction_is_answered_in_the_same_way(clang, shared):
    model, command = shared / "policies/eviction/model.tflite", [clang, "-O2", "-c", "a.c"]
    assert run(command, model)
    expected = Path("a.o").read_bytes()
    launch(model, "--", *command)
    Path("a.o").unlink()
    assert launch(model, "--", *command) == (0, [], set())
    assert Path("a.o").read_bytes() == expected


def test_a_changed_model_or_setting_is_not_taken_for_the_old_one(clang, policy, models):
    command, objects = [clang, "-Oz", "-c", "a.c"], []
    for source in (policy, models["never"]):
        run(command, source)
        objects.append(Path("a.o").read_bytes())
        shutil.rmtree("model", ignore_errors=True)
        shutil.copytree(source, "model")
        assert launch("model", "--", *command)[0] == 0 and Path("a.o").read_bytes() == objects[-1]
    assert objects[0] != objects[1]
    settings = Path("model/output_spec.json")
    settings.write_text(json.dumps([json.loads(settings.read_text())[0] | {"language": "c++"}]))
    run(["clang++-22", "-w", *command[1:]], "model")  # compiles it here, where TensorFlow is loaded
    for _ in range(2):
        assert "only for C++" in launch("model", "--", *command)[1][0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("failing", [], "event 0: the model failed while running"),
        ("illegal", [], "illegal reply: the priority is -"),
        ("never", ["--max-decisions=2"], "the budget of 2 decisions is spent"),
        ("never", ["--timeout=0"], "a positive number"),
        ("never", ["--advisor=eviction"], "the eviction advisor asks for"),
    ],
)
def test_every_check_still_holds(clang, models, name, options, message):
    ModelEvaluator(models[name])
    first, second = (launch(models[name], *options, "--", clang, "-Oz", "-c", "a.c")[:2] for _ in range(2))
    assert first == second and first[0] == 1 and message in first[1][0]
    assert not Path("a.o").exists()
