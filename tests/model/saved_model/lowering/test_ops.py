"""One line for each op: the native engine against TensorFlow, over edge values."""

import numpy as np
import pytest
from differential import assert_close, check_function, one_by_one, ordinary, save_for, with_edges

from tfutils import ModelEvaluator
from tfutils.errors import EvaluationError, UnsupportedModelError
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
raw, math, nn = tf.raw_ops, tf.math, tf.nn
FLOATS = ["float32", "float64"]
SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
WEIGHTS = ordinary("float32", (37,), 19)

FLOAT_FUNCTIONS = [
    *(tf.abs, tf.negative, tf.sign, tf.square, tf.sqrt, math.rsqrt, math.reciprocal, tf.exp, math.expm1),
    *(math.log, math.log1p, tf.tanh, tf.sigmoid, math.erfc, tf.floor, math.ceil, tf.round, math.rint),
    *(nn.relu, nn.relu6, nn.elu, nn.selu, nn.softplus, nn.softsign, nn.leaky_relu, nn.silu, nn.gelu),
    *(math.is_nan, math.is_inf, math.is_finite, tf.zeros_like, tf.ones_like, tf.sin, tf.cos),
    tf.stop_gradient,
    lambda x: nn.gelu(x, approximate=True),
    lambda x: tf.clip_by_value(x, -1, 2),
    lambda x: math.erf(tf.clip_by_value(x, -1e30, 1e30)),  # TensorFlow makes NaN of a double infinity
    lambda x: x**3,
    lambda x: x / 3,
]
COMPARISONS = [tf.less, tf.less_equal, tf.greater, tf.greater_equal, tf.equal, tf.not_equal]
ARITHMETIC = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, *COMPARISONS]

# Each takes x of shape [3, 4, 5].
MOVES = {
    "Reshape": lambda x: [tf.reshape(x, [-1, 6]), tf.reshape(tf.transpose(x), [-1])],
    "Squeeze": lambda x: [tf.squeeze(x[:1, :, :1]), tf.squeeze(x[:1, :, :1], 2), tf.expand_dims(x, -2)],
    "Transpose": lambda x: [tf.transpose(x), tf.transpose(x, [1, 0, 2]), tf.transpose(x, [0, 2, 1])],
    "ReverseV2": lambda x: [tf.reverse(x, [0, 2]), tf.reverse(x, [-2])],
    "Tile": lambda x: [tf.tile(x, [2, 1, 3]), tf.broadcast_to(x[:, :1], [2, 3, 7, 5])],
    "Fill": lambda x: [tf.fill(tf.shape(x), x[0, 1, 2]), tf.size(x), tf.shape(x)[1] + x[0, 0, 0].shape.rank],
    "Slice": lambda x: [tf.slice(x, [1, 0, 2], [2, -1, 1])],
    "StridedSlice": lambda x: [x[1], x[..., -1], x[::-1, None, 1:3, ::2], x[2, 3, 4], x[:, 9:0:-2]],
    "ConcatV2": lambda x: [tf.concat([x, x[:, :1]], 1), tf.concat([x[..., 3:], tf.concat([x, x], -1)], -1)],
    "Pack": lambda x: [tf.stack([x, x[::-1]], axis) for axis in (0, 2, -1)],
    "Unpack": lambda x: tf.unstack(x, axis=1),
    "Split": lambda x: [*tf.split(x, 2, 1), *tf.split(x, [1, -1, 2], -1)],
    "Pad": lambda x: [
        tf.pad(x, [[0, 1], [2, 0], [1, 3]]),
        tf.pad(x[0], [[1, 1], [0, 2]], constant_values=x[1, 1, 1]),
    ],
    "Select": lambda x: [
        raw.Select(condition=x[:, 0, 0] == x[0, 0, 0], x=x, y=x[::-1]),
        tf.where(x == x[0], x, x[1]),
    ],
}
REDUCTIONS = [tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean]
AXES = [None, 0, 1, -1, (0, 2)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_floats(tmp_path, dtype):
    check_function(tmp_path, lambda x: [f(x) for f in FLOAT_FUNCTIONS], with_edges(dtype, (19,)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "softplus", "erf", "erfc"]
)
def test_our_polynomials_are_accurate_over_the_whole_range(tmp_path, dtype, name):
    from scipy import special

    exact = {
        "sigmoid": special.expit,
        "softplus": lambda x: np.logaddexp(x, 0),
        "erf": special.erf,
        "erfc": special.erfc,
    }
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 8, 2000), np.linspace(8, 80, 96)])
    x = np.concatenate([sizes, -sizes]).astype(dtype).reshape(-1, 16)
    columns = save_for(tmp_path, getattr(math, name), x)
    with np.errstate(all="ignore"):
        expected = exact.get(name, getattr(np, name, None))(x.astype(np.float64)).astype(dtype)
    actual = ModelEvaluator(tmp_path, engine="native").evaluate_batch(columns)["y000"]
    # erfc's tail inherits the rounding of x * x.
    units = 4 + (2 * np.clip(x, 0, 30) ** 2 if name == "erfc" else 0) + 8 * name.startswith("erf")
    limits = np.finfo(dtype)
    assert np.isclose(actual, expected, units * limits.eps, 1e8 * limits.tiny, equal_nan=True).all()


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_arithmetic_with_broadcasting(tmp_path, dtype):
    x, y = with_edges(dtype, (3, 11)), with_edges(dtype, (11,), seed=1)
    check_function(tmp_path, lambda x, y: [f(x, y) for f in ARITHMETIC], x, y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_more_arithmetic_of_floats(tmp_path, dtype):
    functions = [tf.divide, math.divide_no_nan, math.multiply_no_nan, math.squared_difference, tf.pow]
    functions += [math.floordiv, math.floormod, lambda x, y: tf.add_n([x, y, x])]
    x, y = with_edges(dtype, (19,)), with_edges(dtype, (19,), seed=1)
    check_function(tmp_path, lambda x, y: [f(x, y) for f in functions], x, y)


@pytest.mark.parametrize("dtype", SIGNED)
def test_more_arithmetic_of_integers(tmp_path, dtype):
    functions = [
        math.floordiv,
        math.floormod,
        lambda x, y: raw.Div(x=x, y=y),
        lambda x, _: tf.abs(x) - tf.sign(x),
    ]
    functions += [
        tf.bitwise.bitwise_and,
        tf.bitwise.bitwise_or,
        tf.bitwise.bitwise_xor,
        lambda x, _: -tf.square(x),
    ]
    x, y = with_edges(dtype, (19,)), with_edges(dtype, (19,), seed=1)
    y[(y == 0) | (y == -1)] = -3
    check_function(tmp_path, lambda x, y: [f(x, y) for f in functions], x, y)


def test_logic(tmp_path):
    def logic(x, y):
        return [x & y, x | y, ~x, x == y, tf.reduce_all(x, 0), tf.reduce_any(y, 1), tf.where(x, y, ~y)]

    check_function(tmp_path, logic, ordinary(bool, (2, 9)), ordinary(bool, (2, 9), seed=1))


@pytest.mark.parametrize("dtype", ["bool", *FLOATS, *INTEGERS])
def test_casts(tmp_path, dtype):
    def casts(edges, small):
        # C leaves a float's cast to an integer undefined where it does not fit.
        to_integers = small if dtype in FLOATS else edges
        return [tf.cast(edges, to) for to in ["bool", *FLOATS]] + [
            tf.cast(to_integers, to) for to in INTEGERS
        ]

    check_function(tmp_path, casts, with_edges(dtype, (19,)), np.abs(ordinary(dtype, (19,))))


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool"])
def test_moves(tmp_path, dtype):
    check_function(
        tmp_path, lambda x: [y for move in MOVES.values() for y in move(x)], with_edges(dtype, (3, 4, 5))
    )


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("shape", [(3, 4, 5), (2, 9, 67)])
def test_reductions(tmp_path, dtype, shape):
    def reductions(x, edges):
        extremes = [f(edges, axis) for f in (tf.reduce_max, tf.reduce_min) for axis in AXES]
        positions = [f(edges, axis) for f in (tf.argmax, tf.argmin) for axis in (0, 1, -1)]
        scans = [
            f(x[:, :4, :5], axis, exclusive=exclusive, reverse=reverse)
            for f in (tf.cumsum, math.cumprod)
            for axis, exclusive, reverse in [
                (0, False, False),
                (-1, True, False),
                (1, True, True),
                (2, False, True),
            ]
        ]
        sums = [f(x, axis, keepdims=axis == 1) for f in (tf.reduce_sum, tf.reduce_mean) for axis in AXES]
        return [*extremes, *positions, *scans, *sums, tf.reduce_prod(x, 1), tf.argmax(x, 1, tf.int32)]

    check_function(tmp_path, reductions, ordinary(dtype, shape), with_edges(dtype, shape), tolerance=30)


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax(tmp_path, dtype):
    masked = np.where(ordinary(bool, (3, 33)), -np.inf, ordinary(dtype, (3, 33)))
    check_function(tmp_path, lambda x: [nn.softmax(x), nn.log_softmax(x)], masked)


@pytest.mark.parametrize("dtype", FLOATS)
def test_softmax_of_edge_values(tmp_path, dtype):
    # TensorFlow's own softmax of a NaN depends on the CPU, but its logarithm does not.
    x = with_edges(dtype, (2, 3))
    logarithms = check_function(tmp_path / "log", nn.log_softmax, x)["y000"]
    columns = save_for(tmp_path / "plain", nn.softmax, x)
    shares = ModelEvaluator(tmp_path / "plain", engine="native").evaluate_batch(columns)["y000"]
    assert_close(shares, np.exp(logarithms))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_top_k_breaks_ties_by_position(tmp_path, dtype):
    check_function(
        tmp_path,
        lambda x: [*math.top_k(x, 1), *math.top_k(x, 5), *math.top_k(x, 33)],
        ordinary(dtype, (2, 33)).round(),
    )


@pytest.mark.parametrize("dtype", [*FLOATS, "int32", "int64"])
@pytest.mark.parametrize("count", [0, 1, 7, 31, 32, 33, 999, 2000])
def test_bucketize_on_and_beside_every_boundary(tmp_path, dtype, count):
    random = np.random.default_rng(count)
    boundaries = np.sort(
        np.append(random.normal(0, 900, count - count // 3), [2**24 + 2] * (count // 3))
    ).astype("f")
    if count > 7:
        boundaries[[0, -1]] = -np.inf, np.inf
    near = np.concatenate([np.nextafter(boundaries, toward) for toward in (-np.inf, boundaries, np.inf)])
    x = np.concatenate([near[np.abs(near) < 1e9].astype(dtype), with_edges(dtype, (8,)).ravel()])
    x = np.resize(x, (40, len(x) // 40 + 1))
    check_function(tmp_path, lambda x: raw.Bucketize(input=x, boundaries=boundaries.tolist()), x)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gathers(tmp_path, dtype):
    def gathers(x, at):
        return [
            *(tf.gather(x, at, axis=axis) for axis in (0, 1, -1)),
            tf.gather(x, at[0, 0], axis=1),
            tf.gather(x, at, batch_dims=1),
            tf.gather(x, at, axis=2, batch_dims=1),
            tf.gather(WEIGHTS, at),
            tf.gather_nd(x, at),
            *(tf.one_hot(at - 1, 3, axis=axis) for axis in (0, -1)),
            tf.one_hot(at, 2, on_value=True, off_value=False),
        ]

    check_function(tmp_path, gathers, with_edges("float32", (3, 4, 5)), np.abs(ordinary(dtype, (3, 2))) % 3)


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 1, 1), (1, 19, 2), (1, 70, 100), (5, 3, 1), (33, 17, 41)]
)
def test_matrix_products(tmp_path, dtype, rows, depth, columns):
    weights = ordinary(dtype, (columns,), depth)

    def products(x, y):
        flipped = tf.matmul(y, x, transpose_a=True, transpose_b=True)
        stacked = tf.matmul(x, np.stack([weights.T, -weights.T]), transpose_b=True)
        return [stacked, nn.bias_add(x[0] @ weights, weights[0]), x @ weights, x @ y, x[0] @ y, flipped]

    check_function(
        tmp_path,
        products,
        ordinary(dtype, (2, rows, depth)),
        ordinary(dtype, (2, depth, columns), seed=1),
        tolerance=30,
    )


def test_einsum(tmp_path):
    equations = ["abc,adc->abd", "abc,adc->db", "...c,...c->...", "abc,dec->ebad", "a...,a...->..."]

    def products(x, y):
        return [tf.einsum(each, x, y) for each in equations] + [tf.einsum("abc->ca", x)]

    check_function(
        tmp_path,
        products,
        ordinary("float32", (2, 3, 9)),
        ordinary("float32", (2, 3, 9), seed=1),
        tolerance=30,
    )


@pytest.mark.parametrize("training", [False, True])
def test_fused_batch_norm(tmp_path, training):
    moments = [None] * 2 if training else [WEIGHTS[2, :3], np.abs(WEIGHTS[3, :3])]

    def normalised(x):
        return tf.compat.v1.nn.fused_batch_norm(x, *WEIGHTS[:2, :3], *moments, is_training=training)[0]

    check_function(tmp_path, normalised, ordinary("float32", (1, 4, 2, 3)), tolerance=10)


def test_conditionals_check_only_the_branch_that_is_taken(tmp_path):
    def branches(x, at):
        def inner():
            return tf.cond(x[0] > 0, lambda: tf.gather(x, at), lambda: tf.reduce_max(x))

        return tf.cond((at >= 0) & (at < 5), inner, lambda: -x[1])

    check_function(tmp_path, branches, ordinary("float32", (5,)), ordinary("int32", ()))


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda at: tf.gather(WEIGHTS, at), 19),
        (lambda at: tf.gather(WEIGHTS, at), -1),
        (lambda at: tf.gather(WEIGHTS, at), 2**40),
        (lambda at: tf.gather_nd(WEIGHTS, tf.stack([at * 0, at])), 37),
        (lambda at: 7 // at, 0),
        (lambda at: tf.debugging.check_numerics(1 / tf.cast(at, "float32"), "ratio"), 0),
        (lambda at: [tf.debugging.assert_positive(at), at + 1][1], -4),
    ],
)
def test_what_fails_on_tensorflow_fails_natively(tmp_path, engine, function, bad):
    save_for(tmp_path, function, np.zeros(1, np.int64))
    with pytest.raises(EvaluationError, match="event 150" if engine == "native" else "failed"):
        ModelEvaluator(tmp_path, engine=engine).evaluate_batch({"x0": [1] * 150 + [bad] * 2})
    model = ModelEvaluator(tmp_path, engine=engine)
    model.inputs[0] = 1
    model.evaluate()
    model.inputs[0] = bad
    with pytest.raises(EvaluationError, match="failed while running"):
        model.evaluate()
    assert not model.is_valid
    model.inputs[0] = 1
    with pytest.raises(EvaluationError, match="failed earlier"):
        model.evaluate()


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: tf.linalg.inv(x), "MatrixInverse"),
        (lambda x: tf.cast(tf.cast(x, tf.half) * 2, tf.float32), "float16"),
        (lambda x: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y * y + 1], [x]), "While"),
        (lambda x: tf.while_loop(lambda n, _: n < 99, lambda n, y: (n + 1, y * y), (0, x))[1], "64 rounds"),
        (lambda x: x[: tf.cast(x[0, 0] > 0, tf.int32) + 1], "StridedSlice"),
    ],
)
def test_other_ops_run_on_tensorflow_and_are_named(tmp_path, function, op):
    save_for(tmp_path, function, ordinary("float32", (2, 2)))
    model = ModelEvaluator(tmp_path)
    assert model.engine == "tensorflow"
    assert op in model.engine_reason
    with pytest.raises(UnsupportedModelError, match=op):
        ModelEvaluator(tmp_path, engine="native")


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_denormals_are_zero_in_a_model_and_only_there(tmp_path, engine):
    tiny = np.float32([[1e-20], [1e-18]])
    columns = save_for(tmp_path, lambda x, at: tf.gather(tf.sign(x * x), at), tiny, np.zeros((2, 1), int))
    model = ModelEvaluator(tmp_path, engine=engine)
    for answers in (one_by_one(model, columns), model.evaluate_batch(columns)):
        assert answers["y000"].tolist() == [[0], [1]]
    assert (tiny * tiny).view(np.int32).all()
    model.inputs["x1"] = 5
    with pytest.raises(EvaluationError):
        model.evaluate()
    assert (tiny * tiny).view(np.int32).all()
