"""From packed records to answers, with no view of each feature."""

import gc
import inspect
import sys

import numpy as np
import pytest
from small_models import save_function

from tfutils import Episode, ModelEvaluator, TensorSpec
from tfutils.errors import DataError, EvaluationError, SpecError

SOURCE = np.dtype([("odd", "u1"), ("at", "i8"), ("extra", "f8"), ("x", "f4", (3,))])
KINDS = {
    "float32": -2.5,
    "float64": -2.5,
    "int8": -2,
    "int64": -2,
    "uint8": 254,
    "uint64": 2**64 - 2,
    "bool": True,
}


def record(at, x=(1.5, -2.5, 7), dtype=SOURCE):
    return np.array((9, at, 9, x), dtype)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tf):
    def function(inputs):
        picked = tf.gather(inputs["x"], inputs["at"])
        whole = tf.cast(picked, tf.int64)
        outputs = {kind: tf.cast(whole if "int" in kind else picked, kind) for kind in KINDS}
        return outputs | {"all": inputs["x"] + 1, "draw": picked + tf.random.uniform([1])}

    folder = tmp_path_factory.mktemp("model")
    save_function(folder, function, {"x": ("float32", [3]), "at": ("int64", [1])})
    return folder


def giving(folder, output, dtype="float32", shape=(1,), kind=ModelEvaluator, **options):
    return kind(folder, None, [TensorSpec(output, dtype, shape)], **options)


@pytest.mark.parametrize("kind", KINDS)
def test_each_type_of_decision_is_a_python_number(folder, kind):
    decide = giving(folder, kind, kind).decider(SOURCE)
    assert inspect.isbuiltin(decide)
    assert repr(decide(record(1).tobytes())) == repr(KINDS[kind])


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
@pytest.mark.parametrize("at_type", ["i8", "u1", ">i8"])
def test_any_buffer_fills_the_inputs_by_name(folder, engine, at_type):
    source = np.dtype([(name, at_type if name == "at" else SOURCE[name]) for name in SOURCE.names])
    model = giving(folder, "float32", engine=engine)
    decide = model.decider(source)
    for at, form in enumerate(
        [lambda event: bytearray(event.tobytes()), memoryview, lambda event: event[()]]
    ):
        assert decide(form(record(at, dtype=source))) == [1.5, -2.5, 7][at]
        assert model.inputs["at"] == at and model.evaluate()[0] == [1.5, -2.5, 7][at]


def test_a_refused_record_changes_nothing(folder):
    model = giving(folder, "float32")
    decide, short = model.decider(SOURCE), bytearray(SOURCE.itemsize - 1)
    for bad in (short, record(1).tobytes() * 2, "text", None):
        with pytest.raises(DataError, match="a record is 29 bytes"):
            decide(bad)
    short.append(0)  # a buffer that was still held could not grow
    assert not model.inputs["x"].any() and decide(short) == 0
    with pytest.raises(DataError, match="needs 'at'"):
        model.decider(np.dtype([("x", "f4", 3)]))
    with pytest.raises(SpecError, match="one number"):
        giving(folder, "all", shape=(3,)).decider(SOURCE)


def test_a_failed_or_closed_model_gives_no_answer(folder):
    failed, closed = giving(folder, "float32"), giving(folder, "float32")
    decide, too_late = failed.decider(SOURCE), closed.decider(SOURCE)
    with pytest.raises(EvaluationError, match="an index"):
        decide(record(3))
    with pytest.raises(EvaluationError, match="failed earlier"):
        decide(record(0))
    closed.close()
    with pytest.raises(EvaluationError, match="closed"):
        too_late(record(0))


def test_draws_go_on_from_those_of_evaluate(folder):
    model = giving(folder, "draw", seed=1)
    decide = model.decider(SOURCE)
    mixed = [decide(record(0)), model.evaluate()[0].item(), decide(record(0))]
    model.reseed(1)
    assert mixed == [model.evaluate()[0].item() for _ in mixed] and len(set(mixed)) == 3


def test_a_subclass_has_its_own_evaluate_called(folder):
    class Doubling(ModelEvaluator):
        def evaluate(self):
            return [2 * super().evaluate()[0]]

    assert giving(folder, "float32", kind=Doubling).decider(SOURCE)(record(2)) == 14


def test_a_batch_of_records_is_read_as_its_columns_would_be(folder):
    model = giving(folder, "float32")

    def picked(events):
        return model.evaluate_batch(events)["float32"].ravel().tolist()

    records = np.array([record(at) for at in (0, 1, 2, 1)])
    episode = Episode.from_records(records)
    assert picked(records) == picked(episode) == [1.5, -2.5, 7, -2.5]
    assert (picked(records[::-2]), picked(records[:0])) == ([-2.5, -2.5], [])
    assert picked(records.astype([("odd", "u1"), ("at", "i2"), ("extra", "f8"), ("x", ">f4", 3)]))[2] == 7
    episode.columns["at"] = np.array([2, 2, 0, 0])
    assert picked(episode) == [7, 7, 1.5, 1.5]
    with pytest.raises(DataError, match="each event of 'x' needs 3"):
        picked(np.zeros(2, [("at", "i8"), ("x", "f4", 2)]))
    twice = np.array([(0, 2, (1, 2, 3))], [("at", "i8"), ("other", "i8"), ("x", "f4", 3)])
    assert picked(twice) == [1]
    twice.dtype.names = "other", "at", "x"
    assert picked(twice) == [3]


def test_it_outlives_its_evaluator_and_keeps_no_record(folder):
    decide, event = giving(folder, "float32").decider(SOURCE), record(2).tobytes()
    gc.collect()
    references = sys.getrefcount(event)
    assert decide(event) == 7 and sys.getrefcount(event) == references
