"""Small policies as Keras 3 and tf.Module write them."""

import numpy as np
import pytest
from differential import assert_engines_agree, ordinary

from tfutils import ModelEvaluator
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
keras = tf.keras
layers, ops = keras.layers, keras.ops
ACTIVATIONS = (
    "relu tanh sigmoid gelu elu selu swish softplus softsign leaky_relu relu6 mish hard_sigmoid hard_silu"
)
VECTOR, CANDIDATES, STATE = (ordinary("float32", shape, seed=len(shape)) for shape in [(12,), (7, 12), (8,)])
TOKENS = np.abs(ordinary("int32", (6,))) * ordinary(bool, (6,))
TOKENS[:, 0] += 1


def stack(*chain):
    def apply(x):
        for layer in chain:
            x = layer(x)
        return x

    return apply


def flat(nested):
    return tf.nest.flatten(nested)


# Each is a function that applies new layers to Keras inputs, then those inputs' columns.
POLICIES = {
    "activations": (lambda x: [layers.Dense(9, name)(x) for name in ACTIVATIONS.split()], VECTOR),
    "mlp": (
        lambda x: stack(layers.Dense(32, "relu"), layers.Dropout(0.5), layers.Dense(3, "softmax"))(x),
        VECTOR,
    ),
    "log-softmax": (lambda x: layers.Dense(5, "log_softmax")(layers.PReLU()(x)), VECTOR),
    "batch norm": (lambda x: layers.BatchNormalization()(layers.Dense(6)(x)), CANDIDATES),
    "layer norm": (lambda x: [layers.LayerNormalization()(x), layers.RMSNormalization()(x)], CANDIDATES),
    "other norms": (lambda x: [layers.GroupNormalization(3)(x), layers.UnitNormalization()(x)], CANDIDATES),
    "normalization": (
        lambda x: layers.Normalization(mean=1.5, variance=4.0)(layers.Rescaling(3, 1)(x)),
        VECTOR,
    ),
    "masked pooling": (
        lambda x: layers.GlobalAveragePooling1D()(layers.Embedding(11, 8, mask_zero=True)(x)),
        TOKENS,
    ),
    "max pooling": (lambda x: layers.GlobalMaxPooling1D()(layers.Embedding(11, 8)(x)), TOKENS),
    "one-hot": (
        lambda x: [ops.one_hot(x, 11), layers.CategoryEncoding(11, "one_hot")(x)],
        TOKENS,
    ),
    "discretization": (lambda x: layers.Discretization([-1.0, 0.0, 2.5])(x), VECTOR),
    "top-k": (lambda x: [*ops.top_k(x, 3), ops.argmax(x, -1), ops.cumsum(x, 1)], VECTOR),
    "padding": (
        lambda x: layers.Flatten()(layers.Cropping1D((0, 3))(layers.ZeroPadding1D((1, 2))(x))),
        CANDIDATES,
    ),
    "einsum": (lambda x: layers.EinsumDense("abc,cde->abde", (7, 2, 5), "relu", "de")(x), CANDIDATES),
    "attention": (lambda x: layers.Dense(1)(layers.MultiHeadAttention(2, 8)(x, x) + x), CANDIDATES),
    "causal attention": (lambda x: layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True), CANDIDATES),
    "dot attention": (lambda x: [layers.Attention()([x, x]), layers.AdditiveAttention()([x, x])], CANDIDATES),
    "merges": (
        lambda x: [layers.Concatenate()([x, layers.Multiply()([x, x])]), layers.Dot(1)([x, x])],
        VECTOR,
    ),
    "lstm step": (lambda x, h, c: flat(layers.LSTMCell(8)(x, [h, c]))[1:], VECTOR, STATE, STATE[::-1]),
    "gru step": (lambda x, h: flat(layers.GRUCell(8)(x, [h]))[1:], VECTOR, STATE),
    "unrolled lstm": (lambda x: layers.LSTM(8, unroll=True)(x), CANDIDATES),
    "lstm layer for a step": (
        lambda x, h, c: layers.LSTM(8, return_state=True)(x, initial_state=[h, c])[1:],
        *(CANDIDATES[:, :1], STATE, STATE[::-1]),
    ),
    "gru layer": (lambda x: layers.GRU(8, return_sequences=True)(x), CANDIDATES),
    "double": (lambda x: layers.Dense(4, "tanh", dtype="float64")(x), VECTOR.astype("float64")),
    "integers and bools": (
        lambda x, mask: ops.where(mask, layers.Dense(6)(ops.cast(x, "float32")), -1e9),
        *(TOKENS.astype("int64"), TOKENS > 3),
    ),
}


@pytest.mark.parametrize("name", POLICIES)
def test_keras_policies(tmp_path, name):
    build, *columns = POLICIES[name]
    named = {f"x{index}": column for index, column in enumerate(columns)}
    inputs = [
        keras.Input(column.shape[1:], dtype=column.dtype.name, name=key) for key, column in named.items()
    ]
    model = keras.Model(inputs, build(*inputs))
    random = np.random.default_rng(0)
    for weight in model.weights:  # as they start, most biases and scales would hide a mistake
        if "float" in weight.dtype:
            weight.assign(random.uniform(0.5 if "variance" in weight.name else -0.5, 0.6, weight.shape))
    model.export(tmp_path, verbose=False)

    answers = assert_engines_agree(tmp_path, named, tolerance=20)
    expected = flat(model(list(columns)))
    for index, value in enumerate(expected):
        actual = answers[f"output_{index}"]
        np.testing.assert_allclose(actual.reshape(value.shape), value, rtol=1e-4, atol=1e-4)
    on_tensorflow = ModelEvaluator(tmp_path, engine="tensorflow").evaluate_batch(named)
    for key, actual in answers.items():
        np.testing.assert_allclose(on_tensorflow[key], actual, rtol=1e-4, atol=1e-4)


def test_a_module_with_variables_and_control_flow(tmp_path):
    class Policy(tf.Module):
        def __init__(self):
            self.table = tf.Variable(ordinary("float32", (12,), 11))
            self.scale = tf.Variable(0.5)

        @tf.function(input_signature=[tf.TensorSpec([12], name="x"), tf.TensorSpec([6], "int32", "tokens")])
        def __call__(self, x, tokens):
            embedded = tf.reduce_sum(tf.nn.embedding_lookup(self.table, tokens), 0)
            mixed = tf.cond(x[0] > 0, lambda: embedded * self.scale, lambda: x - self.table[3])
            chosen = tf.switch_case(tokens[1] - 2, [lambda: mixed, lambda: -mixed, lambda: x * self.scale])
            for _ in tf.range(3):
                chosen = tf.tanh(chosen) + x
            return {"scores": chosen}

    policy = Policy()
    tf.saved_model.save(policy, str(tmp_path), policy.__call__)
    assert_engines_agree(tmp_path, {"x": VECTOR, "tokens": TOKENS}, tolerance=10)
