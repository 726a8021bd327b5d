"""A row's answer never depends on its neighbours, and rows that can run together do."""

import numpy as np
import pytest
from differential import one_by_one, ordinary
from small_models import save_function

from tfutils import ModelEvaluator
from tfutils.model.engines.session import SessionCall
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
WEIGHTS = ordinary("float32", (4,), 4)


def rows(x):
    return tf.shape(x)[0]


SEPARATE = {
    "dense": lambda x: tf.nn.softmax(tf.nn.relu(x @ WEIGHTS + WEIGHTS[0])),
    "reshaped": lambda x: tf.reduce_max(tf.reshape(x, [rows(x), 2, 2]), 1),
    "flattened": lambda x: tf.reshape(tf.reshape(x, [-1, 2]) @ WEIGHTS[:2], [-1, 8]),
    "inner scan": lambda x: tf.cumsum(x[:, ::2], 1),
    "filled": lambda x: tf.concat([x, tf.ones([rows(x), 1])], 1),
    "gathered": lambda x: tf.gather(WEIGHTS, tf.argmax(x, 1)),
}
MIXED = {
    "centred": lambda x: x - tf.reduce_mean(x, 0),
    "scaled by the largest": lambda x: x / tf.reduce_max(x),
    "scan": lambda x: tf.cumsum(x, 0),
    "softmax": lambda x: tf.nn.softmax(x, 0),
    "flat softmax": lambda x: tf.nn.softmax(x[:, 0]),
    "reversed": lambda x: x[::-1],
    "rolled": lambda x: tf.roll(x, 1, 0),
    "shifted": lambda x: tf.concat([x[1:], x[:1]], 0),
    "padded": lambda x: tf.pad(x, [[1, 0], [0, 0]])[:-1],
    "pairs": lambda x: tf.matmul(x, x, transpose_b=True) @ x,
    "counted": lambda x: x * tf.cast(rows(x), tf.float32),
    "numbered": lambda x: x + tf.cast(tf.range(rows(x)), tf.float32)[:, None],
    "interleaved": lambda x: tf.reshape(tf.transpose(x), [-1, 4]),
    "tiled": lambda x: tf.reshape(tf.tile(x, [2, 1]), [-1, 8]),
    "doubled": lambda x: tf.reshape(tf.concat([x, -x], 0), [-1, 8]),
    "first row": lambda x: tf.gather(x, tf.zeros_like(tf.argmax(x, 1))),
    "sorted": lambda x: tf.sort(x, 0),
    "branch": lambda x: tf.cond(x[0, 0] > 0, lambda: x, lambda: -x),
}


@pytest.mark.parametrize("name", [*SEPARATE, *MIXED])
def test_a_batch_equals_its_rows_alone(tmp_path, monkeypatch, name):
    function = (SEPARATE | MIXED)[name]
    save_function(tmp_path, lambda x: {"y": function(x["x"])}, {"x": ("float32", [None, 4])})
    columns = {"x": ordinary("float32", (4,), 12)}
    model = ModelEvaluator(tmp_path, engine="tensorflow")
    expected = one_by_one(model, columns)["y"]

    calls, run = [], SessionCall.__call__
    monkeypatch.setattr(SessionCall, "__call__", lambda *arguments: calls.append(1) or run(*arguments))
    np.testing.assert_allclose(model.evaluate_batch(columns)["y"], expected, rtol=1e-4, atol=1e-5)
    assert len(calls) == (1 if name in SEPARATE else 12)
    np.testing.assert_allclose(
        ModelEvaluator(tmp_path).evaluate_batch(columns)["y"], expected, rtol=1e-4, atol=1e-5
    )
