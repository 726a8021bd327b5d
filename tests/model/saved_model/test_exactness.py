"""Where the last bit decides an integer, both engines answer as eager TensorFlow does."""

import numpy as np
import pytest
from differential import one_by_one, save_for

from tfutils import ModelEvaluator, TensorSpec
from tfutils.pipeline import Cast, Feature, Normalize, StepFeaturizer
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
every_engine = pytest.mark.parametrize("engine", ["native", "tensorflow"])
NUMBERS = np.concatenate([np.arange(1, 200), 2.0 ** np.arange(8, 31), 10.0 ** np.arange(3, 10)])[:, None]


def digits(x, base):
    return tf.floor(tf.math.log(x) / tf.math.log(tf.constant(base, x.dtype)))


FORMULAS = {
    "float multiples": lambda x: x / 41,
    "double multiples": lambda x: x / 49,
    "two divisions": lambda x: x / 3 / 7,
    "two sums": lambda x: x + 0.1 + 0.2,
    "two products": lambda x: x * 0.1 * 10,
    "a common factor": lambda x: x * 0.1 + x * 0.7,
    "over a root": lambda x: 41 / tf.sqrt(x),
    "infinity times zero": lambda x: x * np.inf * 0,
    "mean": lambda x: tf.reduce_mean(tf.tile(x % 100, [41]), keepdims=True),
    "bits": lambda x: digits(x, 2),
    "digits": lambda x: digits(x, 10),
    "digits by log1p": lambda x: tf.floor(tf.math.log1p(x % 1000) / tf.math.log(tf.constant(10, x.dtype))),
    "there and back": lambda x: tf.floor(tf.exp(tf.math.log(x))),
    "cube": lambda x: (x % 100 / 7) ** 3,
    "in a branch": lambda x: tf.cond(x[0] > 0, lambda: x / 41 + x / 49, lambda: x),
}


@every_engine
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arithmetic_is_done_as_written(tmp_path, engine, dtype):
    x = NUMBERS.astype(dtype)
    columns = save_for(tmp_path, lambda x: [formula(x) for formula in FORMULAS.values()], x)
    answers = one_by_one(ModelEvaluator(tmp_path, engine=engine), columns)
    for (name, formula), answer in zip(FORMULAS.items(), answers.values(), strict=True):
        np.testing.assert_array_equal(answer, [formula(tf.constant(row)) for row in x], name)


@every_engine
@pytest.mark.parametrize("options", [{"jit_compile": True}, {"experimental_attributes": {"_noinline": True}}])
def test_a_function_that_asks_for_a_compiler_of_its_own_divides_exactly(tmp_path, engine, options):
    inner = tf.function(lambda x: x / 41, autograph=False, **options)
    columns = save_for(tmp_path, inner, np.float32([[41], [82]]))
    assert ModelEvaluator(tmp_path, engine=engine).evaluate_batch(columns)["y000"].tolist() == [[1], [2]]


@every_engine
def test_a_multiple_of_a_variable_falls_in_its_own_bucket(tmp_path, engine):
    module = tf.Module()
    module.width = tf.Variable(41.0)
    call = tf.function(lambda x: {"bucket": tf.cast(x / module.width, tf.int64)}, autograph=False)
    tf.saved_model.save(module, str(tmp_path), call.get_concrete_function(tf.TensorSpec([None], name="x")))
    answers = ModelEvaluator(tmp_path, engine=engine).evaluate_batch({"x": np.arange(99)[:, None] * 41})
    assert answers["bucket"].ravel().tolist() == list(range(99))


@every_engine
def test_a_featurizer_gives_the_same_integers_in_training_and_in_serving(tmp_path, engine):
    save_for(tmp_path, lambda x: x, np.zeros((1, 1, 1), np.int32))
    steps = [Normalize(0, 41), Cast("int32_t")]
    featurizer = StepFeaturizer([Feature(TensorSpec("x0", "int64_t", [1]), steps)])
    raw = {"x0": np.arange(99)[:, None] * 41}
    served = ModelEvaluator(tmp_path, featurizer=featurizer, engine=engine).predict(raw)["y000"]
    assert served.ravel().tolist() == featurizer.process_batch(raw)["x0"].ravel().tolist() == list(range(99))
