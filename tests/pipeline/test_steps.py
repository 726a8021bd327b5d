import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfutils.errors import DataError, SpecError
from tfutils.pipeline import Cast, Normalize, Quantiles, Reshape

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
NUMBERS = ["float32", "float64", *INTEGERS]


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = [
            sign * 2**bits + step
            for bits in (0, 7, 8, 16, 31, 32, 63)
            for sign in (1, -1)
            for step in (-1, 0)
        ]
        return np.array([limits.max, *(v for v in values if limits.min <= v <= limits.max)], dtype)
    powers = [sign * 2.0**bits for bits in (7, 8, 31, 32, 63, 64, 100) for sign in (1, -1)]
    below = np.nextafter(np.array(powers, dtype), 0)
    return np.array(
        [0, -0.5, 2.9, -2.9, 127.5, -128.5, math.nan, math.inf, -math.inf, *powers, *below], dtype
    )


@pytest.fixture
def traced(tf):
    """Runs a step in a graph whose first `unknown` sizes are not known."""

    def run(step, array, unknown=1, **options):
        spec = tf.TensorSpec([None] * unknown + list(array.shape[unknown:]), array.dtype)
        return tf.function(lambda x: step(x, **options), input_signature=[spec], autograph=False)(
            array
        ).numpy()

    return run


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_normalize_gives_element_i_channel_i_modulo_the_channels(shape, data):
    count = math.prod(shape)
    channels = data.draw(st.sampled_from([n for n in range(1, count + 1) if count % n == 0]))
    mean, std = [3.0 * n for n in range(channels)], [1.0 + n for n in range(channels)]
    result = Normalize(mean, std)(np.arange(count, dtype=np.float32).reshape(shape))
    assert result.shape == tuple(shape)
    expected = [(i - mean[i % channels]) / std[i % channels] for i in range(count)]
    np.testing.assert_allclose(result.ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [*NUMBERS, "float16", "bool"])
def test_normalize_returns_float_or_double_for_double(dtype):
    result = Normalize([0.5], [0.25])(np.ones(2, dtype))
    assert result.dtype == (np.float64 if dtype == "float64" else np.float32)
    assert result.tolist() == [2, 2]


def test_normalize_keeps_the_differences_between_large_integers(traced):
    step, values = Normalize(1_700_000_001, 2), np.array([1_700_000_000, 1_700_000_003])
    assert step(values).tolist() == traced(step, values).tolist() == [-0.5, 1.0]


@pytest.mark.parametrize("dtype", ["float32", "int16", "int64"])
@pytest.mark.parametrize("std", [0.3, 30, 3000, 3751, 30000])
def test_normalize_is_accurate_however_far_the_mean_is_from_zero(traced, dtype, std):
    step, values = Normalize(30000.123, std), np.arange(29990, 30010).astype(dtype)
    exact = (values.astype(np.float64) - 30000.123) / std
    for result in (step(values), traced(step, values)):
        np.testing.assert_allclose(result, exact, rtol=1e-6, atol=1e-6)


def test_normalize_takes_a_std_that_is_zero_as_a_float():
    assert Normalize(0, 1e-50)(np.float32([0, 1e-30])).tolist() == pytest.approx([0, 1e20])


@pytest.mark.parametrize(
    ("mean", "std", "message"),
    [
        ([0, 1], [1, 0], '"std" is 0 in channel 1'),
        ([0], [-1], '"std" is -1'),
        ([0, 1], [1], '"mean" has 2 channel.*"std" has 1'),
        ([], [], "one or more"),
        ([[0]], [[1]], "flat list"),
        ([math.nan], [1], '"mean" holds nan'),
        (["0"], [1], "needs numbers"),
        ([0], [True], "a number"),
        (None, 1, "needs numbers"),
    ],
)
def test_normalize_refuses_bad_settings(mean, std, message):
    with pytest.raises(SpecError, match=message):
        Normalize(mean, std)


@pytest.mark.parametrize("step", [Normalize(0, 1), Cast("float"), Quantiles([1, 2])])
@pytest.mark.parametrize("values", [["1"], [None], [1j], [[1], [1, 2]], np.ma.array([1, 2], mask=[0, 1])])
def test_numerical_steps_refuse_other_input(step, values):
    with pytest.raises(DataError, match=type(step).__name__):
        step(values)


def test_normalize_refuses_channels_that_do_not_divide_the_tensor():
    with pytest.raises(DataError, match=r"3 channels.* 4 element.*\[2, 2\]"):
        Normalize([0] * 3, [1] * 3)(np.zeros((2, 2)))
    with pytest.raises(DataError, match=r"3 channels.* 2 element"):
        Normalize([0] * 3, [1] * 3)(np.zeros((3, 2)), batched=True)


def test_reshape():
    values = np.arange(12).reshape(2, 6)
    assert Reshape((3, 4))(values).tolist() == values.reshape(3, 4).tolist()
    assert Reshape([-1, 2])(values, batched=True).tolist() == values.reshape(2, 3, 2).tolist()
    assert Reshape([])([["text"]]).tolist() == "text"


def test_reshape_error_gives_the_shape_and_both_counts():
    with pytest.raises(DataError, match=r"reshape 6 element.* to shape \[2, 4\], which holds 8"):
        Reshape((2, 4))(np.zeros(6))
    with pytest.raises(DataError, match=r"reshape 6 element.*\[-1, 4\], which holds a multiple of 4"):
        Reshape((-1, 4))(np.zeros(6))


@pytest.mark.parametrize("shape", [[-1, -1], [0], [-2], [1.5], "3", 3, None, [True], [[1]]])
def test_reshape_refuses_bad_shapes(shape):
    with pytest.raises(SpecError, match='"shape" is'):
        Reshape(shape)


@pytest.mark.parametrize("source", [*NUMBERS, "bool"])
def test_cast_to_integers_is_defined_for_every_value(tf, source):
    values = edge_values(source)
    for target in INTEGERS:
        low, high = np.iinfo(target).min, np.iinfo(target).max
        expected = [0 if math.isnan(v) else int(min(max(v, low), high)) for v in values.tolist()]
        assert Cast(target)(values).dtype == target
        assert Cast(target)(values).tolist() == expected
        assert Cast(target)(tf.constant(values)).numpy().tolist() == expected


def test_cast_to_bool_and_float():
    assert Cast("bool")([0, 0.5, -2]).tolist() == [False, True, True]
    assert Cast("float")(np.array([1, 2**24 + 1])).tolist() == [1, 2**24]
    with pytest.raises(SpecError, match="numeric"):
        Cast("string")


@pytest.mark.parametrize("unknown", [0, 1, 3])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        Normalize(2, 3),
        Normalize([1, 2, 3], [4, 5, 6]),
        Normalize([1, 2], [4, 5]),
        Reshape([3, -1]),
        Cast("int8_t"),
        Quantiles([0, 1, 1, 7, 20], log=True),
    ],
)
def test_graphs_agree_with_arrays(traced, step, batched, unknown):
    values = np.arange(24, dtype=np.float32).reshape(2, 4, 3) * 7
    expected = step(values, batched=batched)
    np.testing.assert_allclose(traced(step, values, unknown, batched=batched), expected, 1e-5, strict=True)


@pytest.mark.parametrize("step", [Normalize([1, 2], [3, 4]), Reshape([4, -1]), Cast("uint8"), Quantiles([1])])
def test_steps_take_empty_batches_and_pickle(step):
    values = np.arange(12).reshape(1, 12)
    assert step(values[:0], batched=True).shape == (0, *step(values, batched=True).shape[1:])
    assert pickle.loads(pickle.dumps(step)) == step


def test_a_step_takes_a_single_number():
    assert Normalize(1, 2)(5).tolist() == 2
    assert Cast("uint8")(300.5).tolist() == 255
    assert Quantiles([1, 3])(2).tolist() == pytest.approx([0.5, 0.25, 0.5**0.5, 0])
