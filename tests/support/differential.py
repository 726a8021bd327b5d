"""Holds the native engine to TensorFlow's answers."""

import numpy as np
from small_models import save_function

from tfutils import ModelEvaluator

DIVISORS = [41, 49]  # x * (1 / x) is below 1 for the first as a float, and for the second as a double
_MULTIPLES = [count * divisor for divisor in DIVISORS for count in (1, 2)]
_EDGE_FLOATS = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    1.5,
    1e-20,
    30.0,
    -90.0,
    1e30,
    -1e30,
    np.inf,
    -np.inf,
    np.nan,
]


def ordinary(dtype, shape, events=40, seed=0):
    """Values near zero, on which every sum is accurate."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(0, 2, (events, *shape)).astype(dtype)
    return random.integers(
        -9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 10, (events, *shape)
    ).astype(dtype)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "fb":
        return np.array(_EDGE_FLOATS + _MULTIPLES, dtype)
    limits = np.iinfo(dtype)
    candidates = [0, 1, -1, limits.min, limits.max, limits.max - 1, 2**24 + 1, 2**53 + 1, -(2**53) - 1]
    candidates += _MULTIPLES
    return np.array([value for value in candidates if limits.min <= value <= limits.max], dtype)


def with_edges(dtype, shape, events=40, seed=0):
    """Ordinary values; in the second half of the events, about one in three is an edge value."""
    values, random = ordinary(dtype, shape, events, seed), np.random.default_rng(seed + 1000)
    is_edge = random.random(values.shape) < 0.35
    is_edge[: events // 2] = False
    return np.where(is_edge, random.choice(edge_values(dtype), values.shape), values)


def assert_close(actual, expected, tolerance=1.0, name=""):
    """Integers exactly; floats to a few units in the last place, times `tolerance`."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if actual.dtype.kind == "f":
        slack = 16 * np.finfo(actual.dtype).eps * tolerance
        np.testing.assert_allclose(actual, expected, rtol=slack, atol=slack, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def one_by_one(model, columns):
    """What `evaluate_batch` gives, by way of `evaluate`."""
    results = []
    for event in range(len(next(iter(columns.values())))):
        for name in model.needed_inputs:
            model.inputs[name] = columns[name][event]
        results.append(model.evaluate())
    return {name: np.stack([result[name] for result in results]) for name in results[0].keys()}  # noqa: SIM118


def assert_engines_agree(folder, columns, tolerance=1.0, **options):
    """Also that a native answer is the same, to the bit, alone and in a batch. Returns the answers."""
    with (
        ModelEvaluator(folder, engine="native", **options) as native,
        ModelEvaluator(folder, engine="tensorflow", **options) as reference,
    ):
        assert (native.engine, reference.engine) == ("native", "tensorflow")
        expected, alone = one_by_one(reference, columns), one_by_one(native, columns)
        together = native.evaluate_batch(columns)
    assert list(alone) == list(together) == list(expected)
    for name in expected:
        assert_close(alone[name], expected[name], tolerance, name)
        np.testing.assert_array_equal(together[name], alone[name], err_msg=name)
    return together


def save_for(folder, function, *columns):
    """Saves `function(*tensors)` for the events of these columns. Returns the columns by name."""
    named = {f"x{index}": column for index, column in enumerate(columns)}

    def with_names(tensors):
        results = function(*(tensors[name] for name in named))
        listed = results if isinstance(results, list | tuple) else [results]
        return {f"y{index:03}": result for index, result in enumerate(listed)}

    save_function(
        folder, with_names, {name: (column.dtype, column.shape[1:]) for name, column in named.items()}
    )
    return named


def check_function(folder, function, *columns, tolerance=1.0):
    return assert_engines_agree(folder, save_for(folder, function, *columns), tolerance)
