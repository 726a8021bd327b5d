"""Only a deliberate refusal sends a model to TensorFlow."""

import numpy as np
import pytest
from differential import save_for

from tfutils import ModelEvaluator
from tfutils.errors import ModelError, UnsupportedModelError
from tfutils.model.saved_model.lowering.registry import LOWERINGS
from tfutils.native import ops
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
X = np.int32([[1, 2, 3]])


@pytest.mark.parametrize(
    "mistake", [lambda op, x, y: ops.reshape(x, [7]), lambda op, x, y: x.shape[4], lambda op, x: x]
)
def test_a_mistake_of_ours_is_an_error(tmp_path, monkeypatch, mistake):
    save_for(tmp_path, lambda x: tf.cond(x[0] > 0, lambda: 7 // x, lambda: x), X)
    monkeypatch.setitem(LOWERINGS, "FloorDiv", mistake)
    with pytest.raises(ModelError, match=r"a bug in tfutils .* FloorDiv") as raised:
        ModelEvaluator(tmp_path)
    assert not isinstance(raised.value, UnsupportedModelError)


def hidden(value):
    """A constant that TensorFlow's shape inference cannot see, since it runs no loop."""
    return tf.while_loop(lambda n, _: n < 1, lambda n, x: (n + 1, x + 1), (0, np.int32(value) - 1))[1]


def tensor_array(x, size):
    return tf.TensorArray(x.dtype, hidden(size), dynamic_size=True, infer_shape=False)


@pytest.mark.parametrize(
    ("unusable", "op"),
    [
        (lambda x: tf.reshape(x, hidden([2, 2])), "Reshape"),
        (lambda x: x + tf.ones(hidden([2]), tf.int32), "AddV2"),
        (lambda x: x[hidden(5)], "StridedSlice"),
        (lambda x: tf.reduce_max(x, hidden(2)), "Max"),
        (lambda x: x[tf.function(lambda: tf.constant(5), autograph=False)()], "StatelessIf"),
        (lambda x: tf.slice(x, hidden([2]), hidden([5])), "Slice"),
        (lambda x: tf.math.top_k(x, hidden(0))[0], "TopKV2"),
        (lambda x: tensor_array(x, 1).write(3, x).read(3), "TensorListSetItem"),
        (lambda x: tensor_array(x, 1).read(0), "TensorListGetItem"),
        (lambda x: tensor_array(x, 2).write(0, x).write(1, x[1:]).stack(), "TensorListStack"),
    ],
)
def test_a_branch_that_cannot_be_compiled_leaves_the_other_to_tensorflow(tmp_path, unusable, op):
    columns = save_for(
        tmp_path, lambda x: tf.cond(x[0] > 0, lambda: x[2], lambda: tf.reduce_sum(unusable(x))), X
    )
    model = ModelEvaluator(tmp_path)
    assert model.engine == "tensorflow"
    assert f": {op} " in model.engine_reason
    assert model.evaluate_batch(columns)["y000"].tolist() == [3]
