"""Other people's models and real logs. The judge is a bare TensorFlow session, with none of our code."""

import shutil

import numpy as np
import pytest
from differential import assert_close, assert_engines_agree, edge_values, ordinary

from tfutils import ModelEvaluator, TensorSpec, load_output_specs, read_log
from tfutils.errors import ModelError, UnsupportedModelError

POLICIES = {
    "policies/inliner": "inliner",
    "policies/eviction": "eviction",
    "public/llvm12-inliner": "inliner",
}


def bare_answers(tf, model, columns, tags=("serve",)):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.compat.v1.saved_model.loader.load(session, list(tags), str(model.path))
        inputs = {f"{each.spec.name}:{each.spec.port}": each for each in model.input_specs}
        run = session.make_callable(
            [f"{each.spec.name}:{each.spec.port}" for each in model.output_specs], list(inputs)
        )
        needed = {name: np.asarray(columns[name]) for name in model.needed_inputs}

        def feed(logged, event):
            spec = logged.spec
            value = needed[logged.name][event] if logged.name in needed else np.zeros(spec.shape, spec.dtype)
            return np.reshape(value, spec.shape)

        events = range(len(next(iter(columns.values()))))
        rows = [run(*[feed(each, event) for each in inputs.values()]) for event in events]
    return {
        each.name: np.reshape(column, (-1, *each.spec.shape))
        for each, column in zip(model.output_specs, zip(*rows, strict=True), strict=True)
    }


def logged_events(shared, name):
    records = np.concatenate([episode.to_records() for episode in read_log(shared / "logs" / f"{name}.log")])
    return {name: records[name] for name in records.dtype.names}


@pytest.mark.parametrize("policy", POLICIES)
def test_every_decision_on_a_real_log(shared, tf, monkeypatch, policy):
    columns = logged_events(shared, POLICIES[policy])
    expected = bare_answers(tf, ModelEvaluator(shared / policy), columns)
    for cpu in ("host", "generic"):
        monkeypatch.setenv("TFUTILS_CPU", cpu)
        model = ModelEvaluator(shared / policy)
        assert model.engine == "native"
        for name, actual in model.evaluate_batch(columns).items():
            assert len(np.unique(actual)) > 1
            assert_close(actual, expected[name])


@pytest.mark.parametrize("policy", POLICIES)
def test_real_events_with_edge_values(shared, policy):
    random, columns = np.random.default_rng(0), {}
    for name, column in logged_events(shared, POLICIES[policy]).items():
        column = column[:1400:2]
        edges = random.choice(edge_values(column.dtype), column.shape)
        # A stage is an index into a table, and a mask must leave something.
        is_edge = (random.random(column.shape) < 0.05) & ("stage" not in name and name != "mask")
        columns[name] = np.where(is_edge & ~(np.abs(edges) == 1e30), edges, column)
    assert_engines_agree(shared / policy, columns)


@pytest.mark.parametrize(
    "name",
    [
        "llvm-ir2native",
        "acpo-inline",
        "keras2-multi-io",
        "half-plus-two-tf1",
        "half-plus-two-tf2",
        "tf1-all-dtypes",
    ],
)
def test_public_models_compile(shared, tf, name):
    model = ModelEvaluator(shared / "public" / name, engine="native")
    columns = {
        each.name: ordinary(each.spec.dtype, each.spec.shape, seed=seed)
        for seed, each in enumerate(model.input_specs)
    }
    expected = bare_answers(tf, model, columns)
    for key, actual in assert_engines_agree(model.path, columns, tolerance=50).items():
        assert_close(actual, expected[key], tolerance=50)


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_llvms_own_test_of_its_size_estimator(shared, engine):
    inputs = [TensorSpec("serving_default_input_1", "int32_t", (1, 214))]
    outputs = [TensorSpec("StatefulPartitionedCall", "float", (1,))]
    model = ModelEvaluator(shared / "public/llvm-ir2native", inputs, outputs, engine=engine)
    model.get_input(0)[...] = 1
    assert model.evaluate()[0] == pytest.approx([80.9189])


def test_a_wrong_output_spec_is_refused_without_running_it(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = shared / "public/llvm-mock-inliner"
    with pytest.raises(ModelError, match="has type int64_t, but StatefulPartitionedCall:0 is string"):
        ModelEvaluator(folder)
    with pytest.raises(ModelError, match="would write files"):
        ModelEvaluator(folder, None, [TensorSpec("StatefulPartitionedCall", "string", ())])
    assert not list(tmp_path.iterdir())
    right = [TensorSpec("PartitionedCall", "int64_t", (1,))]
    answers = [
        ModelEvaluator(folder, None, right, engine=each).evaluate()[0] for each in ("native", "tensorflow")
    ]
    assert answers[0] == answers[1]


def test_a_misspelt_output_spec_is_named(shared, tf):
    folder = shared / "public/acpo-inline-dummy"
    with pytest.raises(ValueError, match=r"output_spec.json: entry 0 .*'float64_t'"):
        ModelEvaluator(folder)
    model = ModelEvaluator(folder, None, [TensorSpec("PartitionedCall", "float", (1, 2))])
    columns = {each.name: ordinary(each.spec.dtype, each.spec.shape) for each in model.input_specs}
    assert_close(
        *(
            answers["output_0"]
            for answers in (model.evaluate_batch(columns), bare_answers(tf, model, columns))
        )
    )


def test_one_tensor_under_two_logging_names(shared):
    specs = load_output_specs(shared / "public/spec-llvm12/test_output_spec.json")
    result = ModelEvaluator(shared / "public/llvm12-inliner", None, specs).evaluate()
    assert result.keys() == tuple(each.name for each in specs)
    assert result[0] == result[1]


def test_state_is_never_frozen(shared):
    folder = shared / "public/serving-counter"
    with pytest.raises(ModelError, match="get_counter, incr_counter, incr_counter_by, reset_counter"):
        ModelEvaluator(folder)
    with pytest.raises(UnsupportedModelError, match="AssignAdd"):
        ModelEvaluator(folder, signature="incr_counter", engine="native")
    model = ModelEvaluator(folder, signature="incr_counter")
    results = [model.evaluate() for _ in range(3)]
    assert [float(result[0]) for result in results] == [1, 2, 3]
    by = ModelEvaluator(folder, signature="incr_counter_by", output_specs=[TensorSpec("output", "float", ())])
    assert by.evaluate_batch({"delta": [1, 10, 100]})["output"].tolist() == [1, 11, 111]


def test_tag_sets(shared, tf):
    folder = shared / "public/tf1-train-serve-tags"
    specs = [TensorSpec("x", "float", (1,))], [TensorSpec("y_hat", "float", (1,))]
    for tags in (None, "serve,train", ["train", "serve"]):
        model = ModelEvaluator(folder, *specs, tags=tags)
        expected = bare_answers(tf, model, {"x": [2, 5]}, ["serve", "train"])
        assert_close(model.evaluate_batch({"x": [2, 5]})["out"], expected["out"])
    with pytest.raises(ModelError, match="Its tag sets: serve,train"):
        ModelEvaluator(folder, tags="serve")


def test_several_signatures(shared):
    folder = shared / "public/java-multi-sig"
    assert ModelEvaluator(folder, signature="add").evaluate_batch({"a": [1, 2], "b": [10, 20]})[
        "output_0"
    ].tolist() == [11, 22]
    with pytest.raises(ModelError, match="Did you mean 'get_variable'"):
        ModelEvaluator(folder, signature="get_variables")


@pytest.mark.parametrize(
    ("name", "signature"), [("half-plus-two-tf1", "regress_x_to_y"), ("estimator-taxi", "predict")]
)
def test_serialized_examples_assets_and_tables(shared, tf, name, signature):
    def example(x, payment):
        message = tf.train.Example()
        for key in ("x", "fare", "trip_miles"):
            message.features.feature[key].float_list.value.append(x)
        message.features.feature["payment_type"].bytes_list.value.append(payment)
        return message.SerializeToString()

    inputs = [TensorSpec("inputs" if signature != "predict" else "examples", "string", (1,))]
    model = ModelEvaluator(shared / "public" / name, inputs, signature=signature)
    columns = {model.needed_inputs[0]: np.array([example(1, b"Cash"), example(30, b"Credit Card")], object)}
    expected, actual = bare_answers(tf, model, columns), model.evaluate_batch(columns)
    assert any(column[0].tolist() != column[1].tolist() for column in actual.values())
    for key in expected:
        assert_close(actual[key], expected[key].astype(actual[key].dtype))


def test_sparse_inputs_and_tables_without_an_init_signature(shared, tf):
    folder = shared / "public/tft-lookup-tf2"
    model = ModelEvaluator(folder, output_specs=[TensorSpec("payment_type_xf", "int64_t", (1,))])
    words = [b"Cash", b"Credit Card", b"no such thing"]
    columns = {
        "payment_type/values": words,
        "payment_type/indices": [[0, 0]] * 3,
        "payment_type/dense_shape": [[1, 1]] * 3,
    }
    (vocabulary,) = [
        lines
        for file in (folder / "assets").iterdir()
        if b"Cash" in (lines := file.read_bytes().splitlines())
    ]
    *known, unknown = model.evaluate_batch(columns)["payment_type_xf"].ravel()
    assert known == [vocabulary.index(word) for word in words[:2]]
    assert unknown >= len(vocabulary)


def test_folders_that_are_not_a_whole_saved_model(root, tmp_path):
    def refused(path, message):
        with pytest.raises(ModelError, match=message):
            ModelEvaluator(path)

    refused(tmp_path / "absent", "no such file or folder")
    refused(tmp_path, "is not a SavedModel")
    (tmp_path / "model.tflite").touch()
    refused(tmp_path, "is not a TFLite model")
    (tmp_path / "model.tflite").unlink()
    (tmp_path / "policy.keras").touch()
    refused(tmp_path / "policy.keras", r"model\.export")
    model = shutil.copytree(root / "testdata/policy", tmp_path / "1")
    refused(tmp_path, f"choose one of: {model}")
    assert ModelEvaluator(model / "saved_model.pb").path == model

    (weights,) = model.glob("variables/*data*")
    whole = weights.read_bytes()
    weights.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
    refused(model, "Checksum")
    weights.unlink()
    refused(model, "variables.data")
    shutil.rmtree(model / "variables")
    refused(model, "weights are missing")
    for content in (b"version https://git-lfs", b""):
        (model / "saved_model.pb").write_bytes(content)
        refused(model, "graph cannot be read|no graph")
