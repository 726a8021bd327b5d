"""Whole TFLite models: real policies, converted Keras models, and the commands."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from tflite_cases import floats
from tflite_models import litert_answers, one_op, packed, unpacked

from tfutils import ModelEvaluator, TensorSpec, llvm, read_log
from tfutils.errors import ModelError
from tfutils.learning import export_policy
from tfutils.model import ValidationError, validate_model
from tfutils.notices import say_once
from tfutils.pipeline import load_featurizer

COMMANDS = """
import sys
from tfutils.cli.main import main
model, events = sys.argv[1:]
for words in (["inspect", model], ["validate", model, "--kind", "inliner"], ["eval", model, events]):
    assert main(words) == 0
assert not {"tensorflow", "ai_edge_litert"} & sys.modules.keys()
"""


@pytest.fixture(scope="module")
def converted(tf, root, tmp_path_factory):
    """The small policy's folder, with its model.tflite."""
    folder = shutil.copytree(root / "testdata/policy", tmp_path_factory.mktemp("tflite") / "policy")
    (folder / "model.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())
    return folder


@pytest.mark.parametrize(
    ("policy", "log"),
    [
        ("policies/inliner", "inliner"),
        ("policies/eviction", "eviction"),
        ("public/llvm-mock-inliner", "inliner"),
    ],
)
def test_real_policies_decide_as_in_litert(shared, policy, log):
    file = shared / policy / "model.tflite"
    records = np.concatenate([episode.to_records() for episode in read_log(shared / f"logs/{log}.log")])
    columns = {name: records[name] for name in records.dtype.names}
    (ours,) = ModelEvaluator(file).evaluate_batch(columns).values()
    (theirs,) = litert_answers(file.read_bytes(), columns)
    np.testing.assert_array_equal(ours.ravel(), theirs.ravel())


def test_llvm_s_size_estimator(shared):
    model = ModelEvaluator(shared / "public/llvm-ir2native/model.tflite")
    columns = {"input_1": np.random.default_rng(0).integers(0, 50, (20, 1, 214))}
    theirs = litert_answers(model.files["model.tflite"], columns)
    np.testing.assert_allclose(model.evaluate_batch(columns)["output_1"], *theirs, rtol=1e-5)


def test_a_keras_model_of_any_batch_size(tf, tmp_path):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    x = given = tf.keras.Input((3, 4), name="x")
    x = layers.Flatten()(layers.Dense(5)(layers.Normalization(mean=1, variance=4)(x)))
    for activation in ("relu", "tanh", "sigmoid", "gelu", "elu", "selu", "swish", "softplus", "leaky_relu"):
        x = layers.Concatenate()([x, layers.Dense(3, activation)(x)])
    for layer in (
        layers.BatchNormalization(),
        layers.LayerNormalization(),
        layers.Dropout(0.5),
        layers.PReLU(),
    ):
        x = layer(x)
    tf.keras.Model(given, layers.Dense(3, "softmax")(x)).export(tmp_path / "saved", verbose=False)
    content = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "saved")).convert()
    (tmp_path / "mlp.tflite").write_bytes(content)
    events = floats(1, 3, 4).events
    (theirs,) = litert_answers(content, {"x": events})
    (ours,) = ModelEvaluator(tmp_path / "mlp.tflite").evaluate_batch({"x": events}).values()
    np.testing.assert_allclose(ours, theirs, atol=1e-5)

    wide = ModelEvaluator(tmp_path / "mlp.tflite", [TensorSpec("x", "float", [len(events), 3, 4])])
    wide.inputs["x"] = events[:, 0]
    np.testing.assert_allclose(wide.evaluate()[0], theirs[:, 0], atol=1e-5)


def test_an_exported_policy_that_looks_calls_up_by_a_hash(tf, tmp_path):
    """Its keys are beyond what a double holds, and neighbours differ by one."""
    names, factors = ["cost_estimate", "callee_users"], np.int64([2**36 + 5, 1])
    rows = np.random.default_rng(0).integers(0, 8, (200, 2)) + np.int64([2**20 - 4, 0])
    keys = np.minimum(rows, 2**20) @ factors
    table = np.unique(keys)[::2]

    def logits(inputs):
        features = tf.concat([tf.reshape(inputs[name], [-1, 1]) for name in names], 1)
        key = tf.reduce_sum(tf.maximum(tf.minimum(features, 2**20), -(2**20)) * factors, 1, keepdims=True)
        found = tf.reduce_sum(tf.cast(tf.equal(key, table), tf.float32), 1)
        cost = tf.cast(features[:, 0], tf.float32)
        return tf.where(found >= 1, 1000.0, -tf.sign(cost) * tf.math.log(1 + tf.abs(cost)))

    folder = export_policy(logits, tmp_path / "policy", names, inputs="named", output="logits")
    answers = ModelEvaluator(folder / "model.tflite").evaluate_batch(dict(zip(names, rows.T, strict=True)))
    np.testing.assert_array_equal(answers["inlining_decision"].ravel(), np.isin(keys, table))


def test_workers_host_a_compiler_with_the_file_and_not_its_folder(converted, root, require, tmp_path):
    require(shutil.which("clang-22"), "clang-22 is not installed")
    folder = shutil.copytree(converted, tmp_path / "policy")
    (folder / "saved_model.pb").write_bytes(b"never read")
    sources = [shutil.copy(root / "testdata/example.c", tmp_path / name) for name in ("a.c", "b.c")]
    log = tmp_path / "decisions.log"
    llvm.collect(sources, log, folder / "model.tflite", compiler="clang-22", flags="-Oz", jobs=2)
    _, episode = read_log(log)
    expected = ModelEvaluator(converted).evaluate_batch(episode)["inlining_decision"]
    assert len(expected) and (episode["inlining_decision"] == expected).all()


def test_commands_take_a_folder_with_only_that_and_load_no_tensorflow(converted, root, tmp_path):
    for name in ("model.tflite", "output_spec.json"):
        shutil.copy(converted / name, tmp_path)
    command = [sys.executable, "-c", COMMANDS, tmp_path, root / "testdata/events.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for text in ("Format: TFLite", "agrees with the graph", "meets kind", 'key: "inlining_decision"'):
        assert text in done.stdout


def test_a_folder_means_its_saved_model_and_a_file_itself(converted):
    saved, lite = ModelEvaluator(converted), ModelEvaluator(converted / "model.tflite")
    assert "model.tflite" not in saved.files and set(lite.files) == {"model.tflite", "output_spec.json"}
    assert [spec.name for spec in lite.logged_specs] == [spec.name for spec in saved.logged_specs]
    assert lite.needed_inputs == saved.needed_inputs
    assert pickle.loads(pickle.dumps(lite)).digest == lite.digest


def test_what_a_tflite_model_cannot_do(converted, tmp_path):
    (tmp_path / "f.json").write_text(
        '{"features": [{"name": "nodes", "type": "int64_t", "shape": [1], "output": "callee_users", '
        '"steps": [{"step": "cast", "type": "int64_t"}]}]}'
    )
    for arguments, message in [
        ({"engine": "tensorflow"}, "only on the native engine"),
        ({"tags": "train"}, "no tags"),
        ({"signature": "acton"}, "Did you mean 'action'"),
        ({"featurizer": load_featurizer(tmp_path / "f.json")}, "featurizer"),
        ({"output_specs": [TensorSpec("inlining_decision", "float", [1])]}, "has type float"),
    ]:
        with pytest.raises(ModelError, match=message):
            ModelEvaluator(converted / "model.tflite", **arguments)
    for name in ("a.tflite", "b.tflite"):
        shutil.copy(converted / "model.tflite", tmp_path / name)
    with pytest.raises(ModelError, match=r"choose one of: .*a\.tflite, .*b\.tflite"):
        ModelEvaluator(tmp_path)


def test_validate_compares_a_folder_s_two_models(shared, tmp_path):
    folder = shutil.copytree(shared / "policies/eviction", tmp_path / "policy", copy_function=shutil.copyfile)
    assert validate_model(folder, "eviction") == []
    model = unpacked((folder / "model.tflite").read_bytes())
    tensor = next(each for each in model.subgraphs[0].tensors if list(each.shape) == [1, 40])
    model.buffers[tensor.buffer].data.view(np.float32)[:5] *= 0.5
    (folder / "model.tflite").write_bytes(packed(model))
    with pytest.raises(ValidationError, match=r"disagree on 'index_to_evict' for [\d,]+ of 4,096"):
        validate_model(folder, "eviction")


def test_validate_compares_a_built_in_model_with_its_twin_too(converted, tmp_path, monkeypatch):
    folder = shutil.copytree(converted, tmp_path / "policy")
    (folder / "output_spec.json").unlink()
    (folder / "model.tflite").write_bytes(packed(one_op("ABS", [floats(1)])[0]))
    monkeypatch.setattr("tfutils.model.folder.BUILTIN", tmp_path)
    with pytest.raises(ValidationError, match="does not take the same events"):
        validate_model("builtin:policy", "inliner")


def test_validate_with_a_model_tflite_that_is_no_twin(converted, tmp_path, caplog):
    validate_model(converted, "inliner")
    folder = shutil.copytree(converted, tmp_path / "policy")
    file, spec = folder / "model.tflite", folder / "output_spec.json"
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(ValidationError, match=r"model\.tflite cannot be loaded: it is damaged"):
        validate_model(folder, "inliner")
    spec.unlink()
    file.write_bytes(packed(one_op("ABS", [floats(1)])[0]))
    with pytest.raises(ValidationError, match="does not take the same events"):
        validate_model(folder, "inliner")
    file.write_bytes(packed(one_op("CONV_2D", [floats(1)])[0]))
    for _ in range(2):  # the second time from the cache
        say_once.cache_clear()
        caplog.clear()
        validate_model(folder, "inliner")
        assert "was not compared" in caplog.text and "CONV_2D" in caplog.text
