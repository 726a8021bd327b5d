import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tfutils import Episode, ModelEvaluator, TensorSpec, export_policy, write_log
from tfutils.errors import DataError, FileError, ModelError, SpecError
from tfutils.learning import export
from tfutils.model import validate_model

NAMES = ["callee_users", "cost_estimate"]
EVENTS = {"callee_users": np.arange(40) % 7, "cost_estimate": np.arange(40) * 3 - 50}
MATRIX = np.stack([EVENTS[name] for name in NAMES], axis=1).astype(np.float32)
FILES = ["model.tflite", "output_spec.json", "saved_model.pb"]


def few_users(features):
    return features["callee_users"] < 3


def export_rule(folder, rule=few_users, **options):
    return export_policy(
        rule, folder, **{"features": NAMES, "inputs": "named", "output": "decision"} | options
    )


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_llvm_would(folder, events):
    """LiteRT's decisions, with tensors found by the names that LLVM looks for."""
    spec = json.loads((folder / "output_spec.json").read_text())[0]["tensor_spec"]
    interpreter = Interpreter(str(folder / "model.tflite"))
    interpreter.allocate_tensors()
    (output,) = interpreter.get_output_details()
    assert output["name"] == f"{spec['name']}:{spec['port']}"
    sent = {f"action_{name}:0": column for name, column in events.items()}
    decisions = []
    for event in range(len(next(iter(events.values())))):
        for tensor in interpreter.get_input_details():
            interpreter.set_tensor(tensor["index"], sent[tensor["name"]][event : event + 1])
        interpreter.invoke()
        decisions.append(interpreter.get_tensor(output["index"]).item())
    return decisions


def assert_decides(folder, advisor, events, expected):
    assert len(set(expected)) > 1
    assert validate_model(folder, advisor) == []
    model = ModelEvaluator(folder, engine="native")
    (decisions,) = model.evaluate_batch(events).values()
    assert decisions.ravel().tolist() == list(expected) == as_llvm_would(folder, events)
    for name in model.needed_inputs:
        model.inputs[name] = events[name][-1]
    assert model.evaluate()[0].item() == expected[-1]


@pytest.mark.parametrize(
    ("units", "activation", "output"),
    [(1, "sigmoid", "probability"), (2, "softmax", "probability"), (1, None, "logits"), (2, None, "logits")],
)
def test_a_keras_classifier(tf, tmp_path, units, activation, output):
    layers = tf.keras.layers
    scale, last = layers.Normalization(mean=[3, 0], variance=[4, 900]), layers.Dense(units, activation)
    model = tf.keras.Sequential(
        [tf.keras.Input([2]), scale, layers.BatchNormalization(), layers.Dropout(0.5), last]
    )
    last.set_weights([np.float32([[0, 1], [0, -2]])[:, -units:], np.float32([0, 0.1])[-units:]])
    export_policy(model, tmp_path / "p", NAMES, inputs="matrix", output=output)
    assert_decides(tmp_path / "p", "inliner", EVENTS, (MATRIX[:, 0] - 3) / 2 - MATRIX[:, 1] / 15 + 0.1 > 0)


def test_a_keras_model_with_named_inputs(tf, tmp_path):
    inputs = {name: tf.keras.Input([1], name=name) for name in NAMES}
    model = tf.keras.Model(inputs, tf.keras.layers.Subtract()([inputs[name] for name in NAMES]))
    export_policy(model, tmp_path, NAMES[::-1], inputs="named", output="logits")
    assert_decides(tmp_path, "inliner", EVENTS, MATRIX[:, 0] > MATRIX[:, 1])


def test_control_flow(tf, tmp_path):
    def rule(features):
        users = features["callee_users"]
        return tf.cond(tf.reduce_min(users) >= 0, lambda: users < 3, lambda: users > 3)

    assert as_llvm_would(export_rule(tmp_path, rule), EVENTS) == list(EVENTS["callee_users"] < 3)


def test_a_traced_function_with_variables_loads_in_tensorflow(tf, tmp_path):
    limit = tf.Variable(3, dtype=tf.int64)
    rule = tf.function(lambda features: features["callee_users"] < limit)
    export_rule(tmp_path, rule, spec_extras={"size_increase_threshold": 10})
    assert_decides(tmp_path, "inliner", EVENTS, EVENTS["callee_users"] < 3)
    action = tf.saved_model.load(str(tmp_path)).signatures["action"]
    answer = action(**{name: tf.constant([2], tf.int64) for name in NAMES})
    assert answer["inlining_decision"].numpy().tolist() == [1]
    assert json.loads((tmp_path / "output_spec.json").read_text())[0]["size_increase_threshold"] == 10


def test_eviction_obeys_the_mask_whatever_the_scores(tmp_path):
    density = np.zeros((5, 33), np.float32)
    density[0, [2, 9]], density[1], density[2], density[3, 30], density[4, 4] = (
        (9, 5), np.nan, -np.inf, np.inf, np.nan,
    )  # fmt: skip
    mask = np.zeros((5, 33), np.int64)
    mask[:, [4, 9, 30]] = 1
    events = {"use_def_density": density, "progress": np.ones(5, np.float32), "mask": mask}
    export_policy(
        lambda matrix: matrix[:, :, 0] * matrix[:, :, 1],
        tmp_path,
        ["use_def_density", "progress"],
        "eviction",
        inputs="matrix",
        output="scores",
        check_on=events,
    )
    assert_decides(tmp_path, "eviction", events, [9, 4, 4, 30, 9])


def test_priorities_are_always_legal(tmp_path):
    events = {"weight": np.float32([1.5, -1, np.nan, np.inf, 1e20])}
    export_policy(
        lambda f: f["weight"] * 2, tmp_path, ["weight"], "priority", inputs="named", output="priority"
    )
    assert_decides(tmp_path, "priority", events, [3, 0, 0, 2**32 - 256, 2**32 - 256])


def test_infinity_is_named_where_runtimes_differ_on_it(tf, tmp_path):
    events = {"weight": np.float32([1, 2, np.inf, np.nan])}
    hidden, last = tf.keras.layers.Dense(2, "relu"), tf.keras.layers.Dense(1)
    options = {"inputs": "matrix", "output": "priority", "check_on": events}
    model = tf.keras.Sequential([tf.keras.Input([1]), hidden, last])
    model.set_weights([np.ones((1, 2)), np.ones(2), np.float32([[1], [-0.5]]), np.zeros(1)])
    with pytest.raises(ModelError, match="infinity or NaN in weight"):
        export_policy(model, tmp_path, ["weight"], "priority", **options)
    where = tf.keras.ops.where
    export_policy(lambda x: model(where(abs(x) < 1e30, x, 0)), tmp_path, ["weight"], "priority", **options)
    assert_decides(tmp_path, "priority", events, [1, 1.5, 0.5, 0.5])


def test_a_feature_that_only_some_compilers_send(tmp_path):
    features = ["callee_users", TensorSpec("callee_embedding", "float", [3])]
    export_policy(
        lambda matrix: matrix[:, 3] - matrix[:, 0], tmp_path, features, inputs="matrix", output="logits"
    )
    events = {"callee_users": np.int64([1, 1]), "callee_embedding": np.float32([[0, 0, 2], [2, 2, 0]])}
    assert as_llvm_would(tmp_path, events) == [1, 0]


def test_another_process_writes_the_same_bytes_and_says_nothing(tf, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = """if True:
        import os, tensorflow, tfutils
        weights = tensorflow.Variable([[1.0], [-2.0]])
        os.write(2, b"exporting")
        tfutils.export_policy(lambda x: x @ weights, FOLDER, NAMES, inputs="matrix", output="logits")
    """.replace("NAMES", repr(NAMES))
    exec(script, {"FOLDER": tmp_path / "here"})
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path / "cold"))
    done = subprocess.run(
        [sys.executable, "-c", script.replace("FOLDER", "'a/b'")], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr.partition(b"exporting")[2]) == (0, b"", b"")
    assert contents(tmp_path / "here") == contents(tmp_path / "a/b")


def test_overwriting_replaces_only_a_model(tmp_path):
    for name in ("saved_model.pb", "fingerprint.pb", "variables/variables.index", "notes/mine.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    with pytest.raises(FileError, match="overwrite=True"):
        export_rule(tmp_path)
    export_rule(tmp_path, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == sorted([*FILES, "notes"])
    assert (tmp_path / "notes/mine.txt").exists()


def test_assets_beside_no_model_are_not_a_models(tmp_path):
    (tmp_path / "assets").mkdir()
    export_rule(tmp_path, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["assets", *FILES]
    with pytest.raises(FileError, match="not a folder"):
        export_rule(tmp_path / "model.tflite", overwrite=True)


def test_an_interrupted_overwrite_keeps_the_old_model(tmp_path, monkeypatch):
    before, rename = contents(export_rule(tmp_path)), Path.rename

    def interrupted(source, target):
        rename(source, target)
        if source.parts[-2:] == ("new", "model.tflite"):
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export_rule(tmp_path, lambda features: ~few_users(features), overwrite=True)
    assert contents(tmp_path) == before


def test_a_wrong_conversion_is_found_on_a_logs_events(tmp_path, monkeypatch):
    other = export_rule(tmp_path / "other", lambda features: features["callee_users"] < 4) / "model.tflite"
    monkeypatch.setattr(export, "tflite_bytes", lambda folder: other.read_bytes())
    write_log(tmp_path / "a.log", [Episode(EVENTS), Episode(EVENTS)])
    with pytest.raises(ModelError, match=r"model\.tflite disagrees with the model on 12 of 80 events"):
        export_rule(tmp_path / "p", check_on=tmp_path / "a.log")
    assert sorted(os.listdir(tmp_path)) == ["a.log", "other"]


@pytest.mark.parametrize(
    ("model", "output", "message"),
    [
        (lambda tf, x: x[:, 0] - tf.reduce_mean(x[:, 0]), "logits", "SavedModel disagrees"),
        (lambda tf, x: x[:, 0] - 3, "probability", 'no probability; is output "logits"'),
        (lambda tf, x: tf.sigmoid(x[:, 0]), "decision", r"only \[0, 1\] are allowed"),
        (lambda tf, x: x * np.nan, "logits", "only NaN"),
        (lambda tf, x: tf.tile(x, [1, 2]), "logits", r"shape \[512, 4\]"),
        (lambda tf, x: tf.reduce_sum(x), "logits", r"shape \[\]"),
        (lambda tf, x: (x, x), "logits", "2 tensors"),
        (lambda tf, x: x["callee_users"], "logits", "failed on one float32 tensor"),
        (lambda tf, x: x.numpy(), "logits", "failed to become a graph"),
        (lambda tf, x: x + tf.random.uniform([1]), "logits", "RandomUniform"),
        (lambda tf, x: tf.math.igamma(x + 1, x), "logits", "no builtin for Igamma"),
    ],
)
def test_a_model_that_cannot_be_a_policy(tf, tmp_path, model, output, message):
    with pytest.raises(ModelError, match=message):
        export_policy(lambda x: model(tf, x), tmp_path / "a/b", NAMES, inputs="matrix", output=output)
    assert not os.listdir(tmp_path)


def test_a_probability_given_as_logits_is_pointed_out(tf, tmp_path, caplog):
    export_policy(lambda x: tf.sigmoid(x[:, 0]), tmp_path, NAMES, inputs="matrix", output="logits")
    assert 'is output "probability"' in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": None}, "say what the model gives the inliner advisor: 'probability'"),
        ({"output": "scores"}, "output is 'scores'"),
        ({"inputs": None}, "say what the model takes"),
        ({"inputs": "matrix", "features": None}, "names of its columns"),
        ({"advisor": "inline"}, "Did you mean 'inliner'"),
        ({"features": ["calee_users"]}, "Did you mean 'callee_users'"),
        ({"features": ["inlining_default"]}, "LLVM does not give it"),
        ({"features": NAMES * 2}, "more than once"),
        ({"features": set(NAMES)}, "no order"),
        ({"features": "callee_users"}, "a list of features"),
        ({"features": []}, "empty"),
        ({"rule": "model.keras"}, "FILE.py:FUNCTION"),
        ({"spec_extras": {"logging_name": "x"}}, "keys other than"),
        ({"check_on": {"callee_users": [1]}}, "lacks 'cost_estimate'"),
        ({"check_on": {"callee_users": [1], "cost_estimate": [1, 2]}}, "differ in length"),
        ({"check_on": {"callee_users": [1.5], "cost_estimate": [1]}}, "not an integer"),
        ({"check_on": MATRIX}, "columns by name"),
        ({"check_on": []}, "no events"),
    ],
)
def test_bad_arguments(tmp_path, options, message):
    with pytest.raises((SpecError, DataError), match=message):
        export_rule(tmp_path, **options)
