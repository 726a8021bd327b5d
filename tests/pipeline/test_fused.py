"""A featurizer compiled with the model gives what it gives on plain arrays."""

import json
import math
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from small_models import save_function

from tfutils import ModelEvaluator, TensorSpec, read_log
from tfutils.pipeline import (
    Cast,
    Feature,
    Featurizer,
    Normalize,
    Quantiles,
    Reshape,
    StepFeaturizer,
    load_featurizer,
    save_featurizer,
)

every_engine = pytest.mark.parametrize("engine", ["native", "tensorflow"])

FLOATS = np.float32([[0, -0.5, 1, 2.5, 300.7, -129], [math.nan, math.inf, -math.inf, 2**31, 2**63, -(2**63)]])
INTEGERS = np.int64([[0, -1, 1, 2, 300, -129], [2**24 + 1, 2**40 - 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**32]])
BOUNDARIES = [0, 0, 1, 2.5, 2.5, 2**24, 2**40]
STEPS = [
    [Normalize(3, 7)],
    [Normalize([1, 2, 3], [4, 5, 6])],
    [Reshape([3, 2]), Normalize([1, 2**40], [0.5, 3])],
    [Quantiles(BOUNDARIES)],
    [Quantiles(BOUNDARIES, sqrt=False, log=True), Reshape([-1])],
    *([Cast(name)] for name in ("bool", "float", "double", "int8", "uint16", "int32", "int64", "uint64")),
]


def open_model(folder, engine, featurizer=None):
    model = ModelEvaluator(folder, engine=engine, featurizer=featurizer)
    assert model.engine == engine
    return model


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    inputs = {"x": ("float32", [None, 2])}
    return save_function(tmp_path_factory.mktemp("doubler"), lambda inputs: {"y": inputs["x"] * 2}, inputs)


@every_engine
@pytest.mark.parametrize("batch_size", [1, None])
def test_every_step_at_the_edges_of_its_types(tf, tmp_path, engine, batch_size):
    raw = {"float": FLOATS, "double": FLOATS.astype(np.float64), "integer": INTEGERS}
    featurizer = StepFeaturizer(
        Feature(TensorSpec(name, column.dtype, [6]), steps, f"{name}_{index}")
        for name, column in raw.items()
        for index, steps in enumerate(STEPS)
    )
    expected = featurizer.process_batch(raw)
    inputs = {name: (column.dtype, [batch_size, *column.shape[1:]]) for name, column in expected.items()}
    model = open_model(save_function(tmp_path, lambda same: same, inputs), engine, featurizer)
    for name, column in model.predict(raw).items():
        column = column.reshape(expected[name].shape)
        if column.dtype.kind == "f":
            np.testing.assert_allclose(column, expected[name], 1e-5, 1e-6, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(column, expected[name], err_msg=name, strict=True)


@every_engine
def test_a_real_logs_features_joined_into_a_networks_input(tf, shared, tmp_path, engine):
    (episode,) = read_log(shared / "logs/inliner.log")
    featurizer = StepFeaturizer(
        Feature(spec, [Quantiles.fit(episode, spec.name), Reshape([4]), Normalize(0.5, 2)], "x")
        for spec in episode.specs
    )
    weights = np.random.default_rng(0).normal(size=(4 * len(episode.specs), 3)).astype(np.float32)
    inputs = {"x": ("float32", [1, len(weights)])}
    folder = save_function(tmp_path, lambda inputs: {"y": tf.tanh(inputs["x"] @ weights / 10)}, inputs)
    events = {name: column[::40] for name, column in episode.items()}
    unfused = open_model(folder, engine).evaluate_batch(featurizer.process_batch(events))["y"]
    fused = open_model(folder, engine, featurizer)
    assert unfused.std() > 0.1
    np.testing.assert_allclose(fused.predict(events)["y"], unfused, atol=1e-5)
    for name, column in events.items():
        fused.inputs[name] = column[7]
    np.testing.assert_allclose(fused.evaluate()["y"], unfused[7], atol=1e-5)


class WordLengths(Featurizer):
    def __init__(self, mean):
        self.normalize = Normalize(mean, 4)

    def process_input(self, raw):
        return np.array([[len(word) for word in text.split()] for text in raw])

    def batch_template(self, batch_size):
        return TensorSpec("lengths", "int64_t", [batch_size, 2])

    def process_batch(self, batch):
        return self.normalize(batch * batch)


@every_engine
def test_a_users_own_stage_is_traced_and_told_apart(doubler, engine):
    for mean, expected in [(1, [0, 4]), (9, [-4, 0]), (1, [0, 4])]:
        model = open_model(doubler, engine, WordLengths(mean))
        assert model.inputs.keys() == ["lengths"]
        assert model.predict(["a bcd"])["y"].ravel().tolist() == expected


def test_the_cache_follows_a_users_attributes_variables_and_code(tf, doubler):
    class Own(StepFeaturizer):
        def process_batch(self, batch):
            return {"x": self.combine(super().process_batch(batch)["x"], self.amount)}

    def answer():
        return open_model(doubler, "native", featurizer).predict({"x": [[1, 2]]})["y"].ravel().tolist()

    featurizer = Own([Feature(TensorSpec("x", "float", [2]))])
    Own.combine, featurizer.amount = staticmethod(tf.multiply), 3.0
    assert answer() == [6, 12]
    Own.combine = staticmethod(tf.add)
    assert answer() == [8, 10]
    featurizer.amount = tf.Variable(5.0)
    assert answer() == [12, 14]
    featurizer.amount.assign(7.0)
    assert answer() == [16, 18]


@every_engine
def test_without_a_numerical_stage_the_batch_goes_to_the_model(doubler, engine):
    class Parser(Featurizer):
        def process_input(self, raw):
            return {"x": [json.loads(text) for text in raw]}

    assert open_model(doubler, engine, Parser()).predict(["[1, 2]"])["y"].ravel().tolist() == [2, 4]


@every_engine
def test_one_row_is_answered_as_in_a_batch(root, engine):
    users = Feature(TensorSpec("users", "float", []), [Cast("int64")], "callee_users")
    model = open_model(root / "testdata/policy", engine, StepFeaturizer([users]))
    rows = [
        {"users": n / 2, "callee_basic_block_count": blocks, "nr_ctant_params": 0}
        for n in (2, 90)
        for blocks in (1, 900)
    ]
    expected = model.predict(iter(rows))["inlining_decision"].tolist()
    assert expected[0] != expected[-1]
    for row, decision in zip(rows, expected, strict=True):
        for raw in ([row], {name: [value] for name, value in row.items()}):
            assert model.predict(raw)["inlining_decision"].tolist() == [decision]


def test_the_cache_follows_a_buckets_file(doubler, tmp_path):
    steps = [{"step": "quantiles", "file": "x.buckets", "sqrt": False, "z_score": False}]
    (tmp_path / "f.json").write_text(
        json.dumps({"features": [{"name": "x", "type": "float", "shape": [], "steps": steps}]})
    )
    for buckets, expected in [("1\n2\n", [2, 2]), ("1\n9\n", [1, 0.5])]:
        (tmp_path / "x.buckets").write_text(buckets)
        model = open_model(doubler, "native", load_featurizer(tmp_path / "f.json"))
        assert pickle.loads(pickle.dumps(model)).predict({"x": [5]})["y"].ravel().tolist() == expected


def test_the_command_needs_no_tensorflow_for_a_cached_featurizer(doubler, tmp_path):
    feature = Feature(TensorSpec("raw", "int64_t", [2]), [Normalize([1, 2], [2, 4])], "x")
    save_featurizer(tmp_path / "f.json", StepFeaturizer([feature]))
    open_model(doubler, "native", load_featurizer(tmp_path / "f.json"))
    (tmp_path / "in.jsonl").write_text('{"raw": [5, 4]}\n')
    script = "import sys, tfutils.cli.main as cli; sys.modules['tensorflow'] = None; sys.exit(cli.main())"
    words = ["eval", doubler, "in.jsonl", "--featurizer", "f.json", "--engine", "native", "-o", "out.log"]
    subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path, check=True)
    (episode,) = read_log(tmp_path / "out.log")
    assert episode["y"].ravel().tolist() == [4, 1]


def test_a_compiler_is_answered_through_a_featurizer(tf, cli, require, tmp_path):
    require(shutil.which("clang-22"), "clang-22 is not installed")

    def policy(inputs):
        return {"inlining_decision": tf.cast(inputs["x"][:, 0] < 0, tf.int64)}

    folder = save_function(tmp_path / "policy", policy, {"x": ("float32", [1, 1])})
    (tmp_path / "a.c").write_text("static int f(int x) { return x * x; }\nint g(int x) { return f(x); }\n")
    for mean, decision in [(1000, 1), (-1000, 0)]:
        feature = Feature(TensorSpec("node_count", "int64_t", [1]), [Normalize(mean, 2)], "x")
        save_featurizer(tmp_path / "f.json", StepFeaturizer([feature]))
        open_model(folder, "native", load_featurizer(tmp_path / "f.json"))
        options = ["--model", folder, "--featurizer", "f.json", "--log", "a.log", "--overwrite"]
        result = cli("run", *options, "--", "clang-22", "-Oz", "-c", "a.c", cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        (episode,) = read_log(tmp_path / "a.log")
        assert episode["inlining_decision"].ravel().tolist() == [decision]
