import math

import numpy as np
import pytest

from tfutils import Episode, read_log, write_log
from tfutils.errors import DataError, SpecError
from tfutils.pipeline import Normalize, Quantiles


def test_normalize_fits_each_channel_across_episodes(tmp_path):
    values = np.random.default_rng(0).normal([1, 50, -3], [1, 9, 0.1], (20_000, 2, 3))
    write_log(tmp_path / "a.log", [Episode({"x": part}) for part in np.array_split(values, 7)])
    step = Normalize.fit(tmp_path / "a.log", "x", channels=3)
    np.testing.assert_allclose(step.mean, values.mean((0, 1)))
    np.testing.assert_allclose(step.std, values.std((0, 1)))


def test_fitting_skips_what_is_not_finite_and_survives_a_constant():
    log = Episode({"x": [[1, 7], [3, 7], [math.inf, math.nan]]})
    assert Normalize.fit(log, "x", channels=2) == Normalize([2, 7], [1, 1])
    assert Quantiles.fit(log, "x").boundaries[-1] == 7


def test_fits_rows_of_unequal_length():
    assert Normalize.fit([{"x": [0, 0, 4]}, {"x": []}, {"x": 4}], "x") == Normalize(2, 2)


def test_quantiles_of_a_real_log_are_those_of_ml_compiler_opt(shared):
    path = shared / "logs/inliner.log"
    values = np.concatenate([episode["node_count"] for episode in read_log(path)])
    expected = np.quantile(values, np.linspace(0, 1, 1000))
    np.testing.assert_allclose(Quantiles.fit(path, "node_count").boundaries, expected)


@pytest.mark.parametrize("step", [Normalize, Quantiles])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no finite value"),
        ({"size": [math.nan]}, "no finite value"),
        ({"size": ["a"]}, "holds text"),
        (Episode({"sizes": [1]}), "Did you mean 'sizes'"),
    ],
)
def test_says_why_there_is_nothing_to_fit(step, rows, message):
    with pytest.raises(DataError, match=message):
        step.fit(rows, "size")


def test_channels_must_divide_each_row():
    with pytest.raises(DataError, match="2 channels do not divide the 3"):
        Normalize.fit(Episode({"x": np.zeros((2, 3))}), "x", channels=2)
    with pytest.raises(SpecError, match="channels is 0"):
        Normalize.fit([], "x", channels=0)
