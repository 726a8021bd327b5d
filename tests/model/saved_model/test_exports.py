"""Ways in which Keras writes a model that a plain session cannot follow."""

import pickle

import numpy as np
import pytest
from differential import assert_engines_agree, ordinary, save_for

from tfutils import ModelEvaluator
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
keras, layers = tf.keras, tf.keras.layers
SEQUENCES = ordinary("float32", (1, 3, 2), 5)


def save_module(folder, module, function):
    call = tf.function(lambda x: {"y": function(x)}, autograph=False)
    tf.saved_model.save(module, str(folder), call.get_concrete_function(tf.TensorSpec([1, 3, 2], name="x")))


def test_keras_networks_in_a_module(tmp_path):
    def network():  # the two have variables of the same names
        return keras.Sequential([keras.Input((3, 2)), layers.Dense(2, name="dense")], name="network")

    def function(x):
        return module.second(module.first(x) * module.scale)

    module = tf.Module()
    module.first, module.second, module.scale = network(), network(), tf.Variable(3.0)
    save_module(tmp_path, module, function)
    answers = assert_engines_agree(tmp_path, {"x": SEQUENCES}, tolerance=20)
    np.testing.assert_allclose(answers["y"], [function(x) for x in SEQUENCES], atol=1e-5)


def test_a_keras_2_recurrent_body_of_which_the_first_output_is_unused(tmp_path):
    marks = {"api_implements": "lstm_1", "api_preferred_device": "CPU"}
    body = tf.function(lambda x: (x[:, -1], x * 2), autograph=False, experimental_attributes=marks)
    columns = save_for(tmp_path, lambda x: body(x)[1], SEQUENCES)
    np.testing.assert_array_equal(assert_engines_agree(tmp_path, columns)["y000"], SEQUENCES * 2)


@pytest.mark.parametrize("layer", [layers.GRU, layers.LSTM])
def test_dropout_that_drops_nothing_is_no_state(tmp_path, layer):
    model = keras.Sequential([keras.Input((3, 2), name="x"), layer(2, dropout=0.2, recurrent_dropout=0.2)])
    model.export(tmp_path, verbose=False)
    answers = assert_engines_agree(tmp_path, {"x": SEQUENCES}, tolerance=20)
    np.testing.assert_allclose(answers["output_0"][:, 0], model(SEQUENCES[:, 0]), atol=1e-5)
    used = ModelEvaluator(tmp_path, engine="tensorflow")
    assert used.evaluate()[0].tolist() == pickle.loads(pickle.dumps(used)).evaluate()[0].tolist()


@pytest.mark.parametrize("read", [tf.identity, lambda v: tf.cond(v > 0, lambda: v + 0, lambda: v * 2)])
def test_a_write_that_reaches_the_outputs_through_another_variable_is_state(tmp_path, read):
    module = tf.Module()
    module.calls, module.earlier_calls = tf.Variable(0), tf.Variable(0)

    def count(x):
        answer = read(module.earlier_calls)
        module.earlier_calls.assign(module.calls)
        module.calls.assign_add(1)
        return answer

    save_module(tmp_path, module, count)
    model = ModelEvaluator(tmp_path)
    assert "state" in model.engine_reason
    assert [model.evaluate()["y"].item() for _ in range(4)] == [0, 0, 1, 2]
