import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfutils import Episode
from tfutils.errors import DataError
from tfutils.logging.distribution import QuantileSketch
from tfutils.logging.stats import Moments, Summary, summarize

FRACTIONS = np.linspace(0, 1, 1000)


def summary_of(*columns):
    summary = Summary()
    for column in columns:
        summary.add(column)
    return summary


@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=30), min_size=1, max_size=5))
def test_agrees_with_numpy(parts):
    summary, values = summary_of(*parts), np.concatenate(parts)
    assert (summary.count, summary.minimum, summary.maximum) == (len(values), values.min(), values.max())
    assert summary.mean == pytest.approx(values.mean(), abs=1e-6)
    assert summary.std == pytest.approx(values.std(), abs=1e-6)
    np.testing.assert_allclose(summary.buckets(), np.quantile(values, FRACTIONS), atol=1e-6)


def test_quantiles_stay_exact_over_millions_of_repeated_values():
    values = np.random.default_rng(0).integers(0, 65536, (3_000_000, 1))
    summary = summary_of(*np.array_split(values[:500_000], 700), values[500_000:])
    assert summary.is_exact
    np.testing.assert_allclose(summary.buckets(), np.quantile(values, FRACTIONS), rtol=1e-15)
    assert summary.std == pytest.approx(values.std(), rel=1e-12)


@pytest.mark.parametrize("arrange", [np.asarray, np.sort, lambda values: np.sort(values)[::-1]])
def test_estimated_quantiles_keep_their_stated_rank_error(arrange):
    capacity, values = 256, arrange(np.random.default_rng(0).lognormal(0, 4, 200_000))
    sketch = QuantileSketch(capacity)
    for part in np.split(values, 1000):
        sketch.add(np.unique(part, return_counts=True))
    estimates = sketch.quantiles(FRACTIONS)
    ranks = np.searchsorted(np.sort(values), estimates) / len(values)
    assert not sketch.is_exact
    assert np.abs(ranks - FRACTIONS).max() <= (math.log2(len(values) / capacity) + 1) / capacity
    assert (estimates[0], estimates[-1]) == (values.min(), values.max())
    assert (np.diff(estimates) >= 0).all()


def test_memory_does_not_follow_the_data():
    random, summary = np.random.default_rng(0), Summary()
    tracemalloc.start()
    for _ in range(100):
        summary.add(random.normal(size=100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6  # the data is 80 MB
    assert summary.quantiles(0.5) == pytest.approx(0, abs=0.002)


def test_non_finite_values_are_counted_apart():
    summary = summary_of(np.float32([1, np.nan, -np.nan, np.inf, 3]), np.float32([-np.inf, np.nan]))
    assert summary.non_finite == {"nan": 3, "+inf": 1, "-inf": 1}
    assert (summary.finite_count, summary.minimum, summary.maximum, summary.mean) == (2, 1, 3, 2)
    nothing_finite = summary_of([np.nan])
    assert np.isnan([nothing_finite.mean, nothing_finite.minimum, *nothing_finite.buckets()]).all()


def test_the_ends_of_each_type_survive():
    integers = summary_of(np.uint64([2**64 - 1, 2**64 - 2]))
    assert (integers.minimum, integers.maximum, integers.is_constant) == (2**64 - 2, 2**64 - 1, False)
    doubles = summary_of([-1.7e308], np.float32([0]), [1.7e308])
    assert doubles.mean == pytest.approx(0, abs=1e293)
    assert doubles.std == pytest.approx(1.7e308 * math.sqrt(2 / 3))
    assert summary_of([-1.7e308, 1.7e308]).quantiles(0.5) == 0


@pytest.mark.parametrize(
    ("columns", "is_constant"),
    [
        ([[[1, 2], [1, 2]], [[1, 2]]], True),
        ([[np.nan, np.nan]], True),
        ([[1.0, np.nan]], False),
        ([[[1, 2], [2, 1]]], False),
        ([[[1, 1]], [[1, 1, 1]]], False),
    ],
)
def test_constant_means_the_same_tensor_in_every_event(columns, is_constant):
    assert summary_of(*columns).is_constant == is_constant


def test_values_are_copied_when_added():
    reused = np.array([1.0])
    summary = summary_of(reused)
    reused[0] = 5
    assert summary.mean == 1


def test_summarize_pools_episodes_of_any_length_and_form():
    random = np.random.default_rng(0)
    episodes = [
        Episode(
            {
                "x": random.integers(0, 999, (length, width)),
                "s": np.full(length, b"", object),
                "y": np.ones(length),
            },
            [0.5] * length,
        )
        for length, width in [(3, 1)] * 9 + [(70_000, 1), (2, 2), (0, 2)] + [(9000, 2)] * 9 + [(1, 1)]
    ]
    log = summarize(episodes, names=["x"])
    values = np.concatenate([episode["x"].ravel() for episode in episodes])
    assert (log.episodes, log.events) == (len(episodes), sum(map(len, episodes)))
    assert (list(log.features), log.passed_over, log.rewards.count) == (["x"], {"s"}, log.events)
    assert (log.episode_lengths.maximum, log.features["x"].count) == (70_000, len(values))
    assert log.features["x"].mean == pytest.approx(values.mean(), rel=1e-12)
    np.testing.assert_allclose(log.features["x"].buckets(), np.quantile(values, FRACTIONS))


def test_refusals():
    with pytest.raises(DataError, match="only numbers"):
        summary_of(["a"])
    with pytest.raises(DataError, match="from 0 to 1"):
        summary_of([1]).quantiles(50)


def test_moments_per_channel():
    values = np.random.default_rng(0).normal([1e9, 0.1, 0], [1, 0, 1], (1000, 3))
    values[:500, 2] = np.nan
    moments = Moments(3)
    for part in np.split(values, 10):
        moments.add(part.ravel())
    assert moments.count.tolist() == [1000, 1000, 500]
    np.testing.assert_allclose(moments.mean, np.nanmean(values, axis=0), rtol=1e-12)
    np.testing.assert_allclose(moments.std[[0, 2]], np.nanstd(values, axis=0)[[0, 2]], rtol=1e-6)
    assert moments.std[1] == 0
