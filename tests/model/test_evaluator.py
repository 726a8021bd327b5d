"""ModelEvaluator's interface, the same on both engines."""

import json

import numpy as np
import pytest
from small_models import save_function

from tfutils import Episode, LoggedFeatureSpec, ModelEvaluator, TensorSpec
from tfutils.errors import DataError, EvaluationError, ModelError, SpecError, UnsupportedModelError

X, COUNT = TensorSpec("x", "float", (1, 3)), TensorSpec("count", "int64_t", (1,))


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tf):
    def function(inputs):
        scaled = inputs["x"] * tf.cast(inputs["count"], tf.float32)[:, None]
        return {"scaled": scaled, "best": tf.argmax(inputs["x"], 1)}

    inputs = {"x": ("float32", [None, 3]), "count": ("int64", [None]), "spare": ("uint8", [None, 2])}
    return save_function(tmp_path_factory.mktemp("model"), function, inputs)


@pytest.fixture(params=["native", "tensorflow"])
def engine(request):
    return request.param


@pytest.fixture
def model(folder, engine):
    with ModelEvaluator(folder, engine=engine) as opened:
        assert opened.engine == engine
        yield opened


def test_specs_come_from_the_signature(model):
    assert [(each.name, each.spec.shape) for each in model.logged_specs] == [
        *[("count", (1,)), ("spare", (1, 2)), ("x", (1, 3))],
        *[("best", (1,)), ("scaled", (1, 3))],
    ]
    assert model.input_specs[2].spec == TensorSpec("serving_default_x", "float", (1, 3))
    assert model.needed_inputs == ("count", "x")


def test_inputs_start_at_zero_last_and_have_several_names(model):
    assert not any(array.any() for _, array in model.inputs.items())
    model.inputs["x"][...] = [1, 5, 2]
    model.get_input(0)[0] = 2
    first = model.evaluate()
    model.inputs["serving_default_count"] = 3
    second = model.evaluate()
    assert first["scaled"].tolist() == first[1].tolist() == first[-1].tolist() == [[2, 10, 4]]
    assert second["scaled"].tolist() == [[3, 15, 6]]
    assert [array.tolist() for array in second] == [[1], [[3, 15, 6]]]
    assert dict(second.items()).keys() == {"best", "scaled"}


def test_assigning_sets_all_the_inputs_and_update_sets_some(model):
    view = model.inputs["x"]
    model.inputs["spare"] = [7, 7]
    model.inputs = {"x": [1, 5, 2], "serving_default_count": 2}
    assert model.evaluate()["scaled"].tolist() == [[2, 10, 4]]
    assert (view.tolist(), model.inputs["spare"].tolist()) == ([[1, 5, 2]], [[0, 0]])
    model.inputs.update({"x": [3, 3, 3], "count": view[0, 1:2]})
    model.inputs.update({"spare": [1, 1]})
    model.inputs = model.inputs
    assert model.evaluate()["scaled"].tolist() == [[15, 15, 15]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"x": [1, 2, 3], "count": 0.5}, "not an integer"),
        ({"x": [1, 2, 3], "cuont": 1}, "Did you mean 'count'"),
        ({"x": [1, 2, 3], "count": 1, 0: 2}, "given twice"),
        ([[1, 2, 3], 1], "mapping"),
    ],
)
def test_a_refused_mapping_sets_nothing(model, values, message):
    with pytest.raises(DataError, match=message):
        model.inputs = values
    with pytest.raises(DataError, match=message):
        model.inputs.update(values)
    with pytest.raises(DataError, match="also needs 'count'"):
        model.inputs = {"x": [1, 2, 3]}
    assert not model.inputs["x"].any()


def test_nothing_can_be_set_to_no_effect(model):
    names = {name for name in dir(model) if name[0] != "_" and not callable(getattr(model, name))}
    settings = [(model, name) for name in names - {"inputs"} | {"seed", "featurizer", "input"}]
    settings += [(model.inputs, name) for name in ("record", "needed", "x")]
    for owner, name in [*settings, (model.evaluate(), "best"), (model.files, "digest")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, None)


def test_arguments_of_the_wrong_type(model):
    for misuse in (
        lambda: model.inputs[["x"]],
        lambda: model.inputs[:2],
        lambda: model.inputs.bind([("x", "f4")]),
        lambda: model.inputs.bind(np.dtype("f4")),
        lambda: model.evaluate()[["best"]],
        lambda: model.evaluate_batch(None),
        lambda: model.predict(None),
        lambda: model.reseed(1.5),
        lambda: ModelEvaluator(None),
        lambda: ModelEvaluator(b"folder"),
        lambda: ModelEvaluator(model.path, [None]),
    ):
        with pytest.raises((DataError, SpecError)):
            misuse()


def test_whatever_is_kept_of_a_result_stays_right(model):
    model.inputs["x"] = [1, 1, 1]
    kept = []
    for count, keep in enumerate([iter, list, lambda result: result, lambda result: [None, result[1]]] * 3):
        model.inputs["count"] = count
        kept.append(keep(model.evaluate()))
        model.evaluate()[1][...] = -1
    assert [list(each)[1][0, 0] for each in kept] == list(range(12))


def test_results_outlive_the_evaluator(folder, engine):
    model = ModelEvaluator(folder, engine=engine)
    model.inputs["x"], model.inputs["count"] = [1, 2, 3], 2
    result, evaluate = model.evaluate(), model.evaluate
    model.close()
    assert not model.is_valid
    with pytest.raises(EvaluationError, match="closed"):
        model.evaluate_batch({"x": [[1, 2, 3]], "count": [1]})
    del model
    with pytest.raises(EvaluationError, match="closed"):
        evaluate()
    assert result["scaled"].tolist() == [[2, 4, 6]]


def test_unknown_names(model):
    with pytest.raises(KeyError, match="Did you mean 'count'"):
        model.inputs["cuont"]
    with pytest.raises(IndexError, match="no input 3"):
        model.get_input(3)
    with pytest.raises(DataError, match="Did you mean 'scaled'"):
        model.evaluate()["scale"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("count", 1.5, "not an integer"),
        ("spare", [1, 256], "out of range"),
        ("x", [1, 2], "needs 3"),
        ("x", "abc", "numbers"),
    ],
)
def test_refused_values_change_nothing(model, name, value, message):
    with pytest.raises(DataError, match=message):
        model.inputs[name] = value
    assert model.is_valid
    assert not model.inputs[name].any()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [[1, 2, 3]]}, "needs 'count'"),
        ({"x": [[1, 2, 3]], "count": [1, 2]}, "2 events"),
        ({"x": [[1, 2, 3]], "count": [0.5]}, "not an integer"),
        ({"x": [[1e300, 2, 3]], "count": [1]}, "out of range"),
        ({"x": [1, 2, 3], "count": [1, 1, 1]}, "needs 3"),
        ([1, 2], "mapping"),
    ],
)
def test_refused_batches_leave_it_valid(model, columns, message):
    with pytest.raises(DataError, match=message):
        model.evaluate_batch(columns)
    assert model.is_valid


@pytest.mark.parametrize("events", [0, 1, 5, 97, 5000])
def test_batches_of_any_length_and_layout(model, events):
    x, count = np.random.default_rng(0).random((events, 3), np.float32), np.arange(events)
    expected = (x * count[:, None].astype(np.float32))[:, None]
    episode = Episode({"extra": count * 0.5, "count": count, "x": x})
    layouts = [
        episode,
        episode.to_records(),
        {"x": np.asfortranarray(x), "count": count[::-1].copy()[::-1]},
        {"x": x.astype(">f8")[:, None], "count": count.astype(np.uint16)},
        {"x": x.tolist(), "count": count.tolist()},
    ]
    for columns in layouts:
        np.testing.assert_array_equal(model.evaluate_batch(columns)["scaled"], expected, strict=True)
    assert not model.inputs["x"].any()


def test_a_packed_record_binds_by_name(model):
    record = np.array((7, [1, 2, 3], 2), [("other", "u1"), ("x", "f4", 3), ("count", "i4")])
    load = model.inputs.bind(record.dtype)
    load(record.tobytes())
    assert model.evaluate()["scaled"].tolist() == [[2, 4, 6]]
    with pytest.raises(DataError, match="17 bytes"):
        load(b"short")
    with pytest.raises(DataError, match="needs 'count'"):
        model.inputs.bind(np.dtype([("x", "f4", 3)]))


def test_specs_choose_order_names_and_shapes(folder, engine):
    outputs = [LoggedFeatureSpec(TensorSpec("PartitionedCall", "int64_t", ()), name) for name in ("a", "b")]
    model = ModelEvaluator(folder, [TensorSpec("serving_default_x", "float", (3,))], outputs, engine=engine)
    model.inputs[0] = [1, 9, 2]
    assert {name: array.tolist() for name, array in model.evaluate().items()} == {"a": 1, "b": 1}


def test_a_spec_may_give_a_larger_batch(folder, engine):
    model = ModelEvaluator(
        folder, [TensorSpec("x", "float", (2, 3)), TensorSpec("count", "int64_t", (2,))], engine=engine
    )
    model.inputs["x"] = [[1, 9, 2], [3, 0, 0]]
    assert model.evaluate()["best"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([X, TensorSpec("cont", "int64_t", (1,))], None, "Did you mean 'count'"),
        ([X, TensorSpec("count", "int32_t", (1,))], None, "has type int32_t, but .* is int64_t"),
        ([TensorSpec("x", "float", (1, 4)), COUNT], None, r"has shape \[1, 4\], but .* is \[\?, 3\]"),
        ([TensorSpec("x", "float", (3, 1), port=1), COUNT], None, "has port 1, but its ports are 0"),
        ([X], None, "depend on inputs that have no spec: count"),
        ([X, X, COUNT], None, "more than one"),
        (None, [TensorSpec("PartitionedCall", "float", (3,), port=2)], "its ports are 0, 1"),
        (None, [TensorSpec("scaled", "float", (2, 3))], r"these inputs give \[1, 3\]"),
        (None, [], "no outputs"),
    ],
)
def test_mismatches_raise_at_construction(folder, engine, inputs, outputs, message):
    with pytest.raises(ModelError, match=message):
        ModelEvaluator(folder, inputs, outputs, engine=engine)


def test_a_mismatch_lists_what_there_is(folder):
    with pytest.raises(ModelError, match=r"spare = serving_default_spare:0 uint8_t \[\?, 2\]"):
        ModelEvaluator(folder, [TensorSpec("nothing", "float", (1,))])


@pytest.mark.parametrize(
    "options",
    [
        {"engine": "gpu"},
        {"seed": -1},
        {"seed": "1"},
        {"input_specs": "specs.json"},
        {"tags": 1},
        {"tags": [1]},
        {"signature": ["a"]},
        {"featurizer": "f.json"},
    ],
)
def test_bad_options(folder, options):
    with pytest.raises(SpecError, match=next(iter(options))):
        ModelEvaluator(folder, **options)


def test_output_spec_json_orders_and_names_the_outputs(tmp_path, engine):
    def entry(name, port):
        return {
            "logging_name": name,
            "tensor_spec": {"name": "PartitionedCall", "port": port, "type": "float", "shape": []},
        }

    save_function(tmp_path, lambda x: {f"output_{n}": x["x"] + n for n in (2, 10)}, {"x": ("float32", [1])})
    (tmp_path / "output_spec.json").write_text(json.dumps([entry("decision", 1), entry("logits", 0)]))
    result = ModelEvaluator(tmp_path, engine=engine).evaluate()
    assert [(name, float(array)) for name, array in result.items()] == [("decision", 2), ("logits", 10)]


def test_a_policys_time_step_is_zero_unless_it_is_passed(tmp_path, engine):
    inputs = dict.fromkeys(["0/discount", "0/reward", "0/step_type", "0/observation/size"], ("float32", [1]))
    save_function(tmp_path, lambda x: {"sum": sum(x.values())}, inputs, signature="action")
    model = ModelEvaluator(tmp_path, engine=engine)
    assert [each.name for each in model.feature_specs] == ["0/observation/size"]
    assert model.evaluate_batch({"size": [4]})["sum"].tolist() == [[4]]
    assert model.evaluate_batch(Episode({"size": np.array([4])}, [9.0]))["sum"].tolist() == [[4]]
    assert model.evaluate_batch({"size": [4], "reward": [9], "0/discount": [20]})["sum"].tolist() == [[33]]
    without = ModelEvaluator(tmp_path, [TensorSpec("0/observation/size", "float", (1,))], engine=engine)
    assert without.evaluate()[0] == 0


def test_a_time_step_comes_from_columns_and_records_but_not_from_rewards(tmp_path, engine):
    def target(x):
        return {"target": x["reward"] + x["discount"] * x["value"] * x["step_type"]}

    columns = {"value": [10.0, 4.0], "reward": [1.0, 2.0], "discount": [0.5, 0.25], "step_type": [1.0, 3.0]}
    save_function(tmp_path, target, dict.fromkeys(columns, ("float32", [None])))
    model = ModelEvaluator(tmp_path, engine=engine)
    records = np.array(list(zip(*columns.values(), strict=True)), [(name, "f4") for name in columns])
    for given in (columns, records):
        assert model.evaluate_batch(given)["target"].tolist() == [[6], [5]]
    model.inputs.bind(records.dtype)(records[1].tobytes())
    assert model.evaluate()["target"] == 5

    rewards = columns.pop("reward")
    with pytest.raises(DataError, match="name the column 'serving_default_reward'"):
        model.evaluate_batch(Episode(columns, rewards))
    renamed = Episode(columns | {"serving_default_reward": rewards}, [100.0, 100.0])
    assert model.evaluate_batch(renamed)["target"].tolist() == [[6], [5]]


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_an_output_of_16_bit_floats_comes_as_floats(tmp_path, tf, half):
    save_function(tmp_path, lambda x: {"y": tf.cast(x["x"], half)}, {"x": ("float32", [None])})
    values = np.float32([0.1, -3, 1e-3])
    expected = tf.cast(tf.cast(values, half), tf.float32).numpy()[:, None]
    for specs in (None, [TensorSpec("y", "float", (1,))]):
        model = ModelEvaluator(tmp_path, output_specs=specs)
        model.inputs["x"] = values[0]
        np.testing.assert_array_equal(model.evaluate()["y"], expected[0], strict=True)
        np.testing.assert_array_equal(model.evaluate_batch({"x": values})["y"], expected, strict=True)


def test_open_sizes_come_from_a_spec_or_from_the_data(tmp_path, tf):
    save_function(tmp_path, lambda x: {"sum": tf.reduce_sum(x["x"], 1)}, {"x": ("int32", [None, None])})
    model = ModelEvaluator(tmp_path)
    for width in (2, 5):
        assert model.evaluate_batch({"x": np.ones((3, width))})["sum"].tolist() == [[width]] * 3
    with pytest.raises(ModelError, match="give it a spec"):
        model.evaluate()
    assert model.is_valid
    with pytest.raises(UnsupportedModelError, match="open shape"):
        ModelEvaluator(tmp_path, engine="native")
    assert ModelEvaluator(tmp_path, [TensorSpec("x", "int32_t", (1, 4))]).engine == "native"


def test_outputs_share_no_memory_with_inputs_or_weights(tmp_path, tf, engine):
    save_function(
        tmp_path, lambda x: {"a": x["x"], "b": x["x"], "c": tf.ones(16)}, {"x": ("float32", [None, 16])}
    )
    model, column = ModelEvaluator(tmp_path, engine=engine), np.zeros((64, 16), np.float32)
    for _ in range(2):
        for result in (model.evaluate(), model.evaluate_batch({"x": column})):
            for name, expected in zip("abc", (0, 0, 1), strict=True):
                assert (result[name] == expected).all()
                result[name][...] = 7
    assert not column.any()


def test_strings_run_on_tensorflow(tmp_path, tf):
    save_function(tmp_path, lambda x: {"loud": tf.strings.upper(x["word"])}, {"word": ("string", [None])})
    model = ModelEvaluator(tmp_path)
    assert "string" in model.engine_reason
    model.inputs["word"] = "a\0"
    assert model.evaluate()["loud"].tolist() == [b"A\0"]
    assert model.evaluate_batch({"word": ["b", b"cd"]})["loud"].tolist() == [[b"B"], [b"CD"]]


def test_a_subclass_can_wrap_evaluate(folder):
    class Counting(ModelEvaluator):
        def evaluate(self):
            self.count = len(super().evaluate())
            return self.count

    assert Counting(folder).evaluate() == 2
