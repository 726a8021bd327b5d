"""Random ops draw from the right distributions. Seeds are fixed, so the tests of fit cannot flicker."""

import subprocess
import sys

import numpy as np
import pytest
from differential import save_for
from scipy import special, stats

from tfutils import ModelEvaluator, read_log
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
LOGITS = np.array([[0.3, -np.inf, 2.0, -3.0, 0.3, np.nan, 1.0]], np.float32)
UNLIKELY = 1e-3
ENGINES = ["native", "tensorflow"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def draws(logits):
        return [
            tf.random.uniform([4], seed=1),
            tf.random.uniform([4], -1, 3, tf.float64),
            tf.random.uniform([4], -3, 4, tf.int64),
            tf.random.normal([4]),
            tf.random.categorical(logits, 4, seed=7)[0],
        ]

    path = tmp_path_factory.mktemp("draws")
    save_for(path, draws, LOGITS[None])
    return path


def draw(model, events):
    return list(model.evaluate_batch({"x0": np.tile(LOGITS, (events, 1))}).values())


def test_distributions(folder):
    model = ModelEvaluator(folder, engine="native", seed=1)
    assert model.is_sampling
    single, double, whole, normal, classes = results = draw(model, 50_000)
    assert stats.kstest(single.ravel(), "uniform").pvalue > UNLIKELY
    assert stats.kstest(double.ravel(), "uniform", (-1, 4)).pvalue > UNLIKELY
    assert stats.kstest(normal.ravel(), "norm").pvalue > UNLIKELY
    assert (whole.min(), whole.max()) == (-3, 3)
    assert stats.chisquare(np.bincount(whole.ravel() + 3)).pvalue > UNLIKELY

    counts, is_finite = np.bincount(classes.ravel()), np.isfinite(LOGITS[0])
    assert not counts[~is_finite].any()
    expected = special.softmax(LOGITS[0, is_finite].astype(float)) * classes.size
    assert stats.chisquare(counts[is_finite], expected).pvalue > UNLIKELY

    # No draw follows another, within an event or from the one before.
    table = np.hstack(results)
    correlations = np.corrcoef(np.hstack([table[1:], table[:-1]]).T)
    assert np.abs(correlations - np.eye(len(correlations))).max() < 5 / np.sqrt(len(table))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_seed_repeats_the_draws(folder, engine):
    first, again, other = (ModelEvaluator(folder, engine=engine, seed=seed) for seed in (5, 5, 6))
    drawn = np.hstack(draw(first, 20))
    np.testing.assert_array_equal(np.hstack(draw(again, 20)), drawn)
    assert (np.hstack(draw(other, 20)) != drawn).any(axis=0).all()
    assert (np.hstack(draw(first, 20)) != drawn).any(axis=0).all()
    other.reseed(5)
    np.testing.assert_array_equal(np.hstack(draw(other, 20)), drawn)


def test_batching_does_not_change_native_draws(folder):
    batched, single = (ModelEvaluator(folder, engine="native", seed=2) for _ in range(2))
    single.inputs[0] = LOGITS
    expected = [np.hstack(list(single.evaluate())) for _ in range(300)]
    np.testing.assert_array_equal(np.vstack([np.hstack(draw(batched, n)) for n in (1, 200, 99)]), expected)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_process_draws_differently_though_seeds_were_saved(folder, engine):
    script = "import sys, tfutils; model = tfutils.ModelEvaluator(sys.argv[1], engine=sys.argv[2])\n"
    script += "print(model.evaluate()[0].tolist())"
    here = ModelEvaluator(folder, engine=engine).evaluate()[0].tolist()
    there = subprocess.check_output([sys.executable, "-c", script, folder, engine], text=True)
    assert there.startswith("[0.")
    assert there.strip() != str(here)


@pytest.mark.parametrize("name", ["inliner", "eviction"])
def test_real_sampling_policies_draw_as_tensorflow_does(shared, name):
    folder = shared / "policies" / f"{name}-sampling"
    native, reference = (ModelEvaluator(folder, engine=engine, seed=3) for engine in ENGINES)
    records = np.concatenate([episode.to_records() for episode in read_log(shared / "logs" / f"{name}.log")])

    def decisions(model, event, count):
        return model.evaluate_batch(np.repeat(records[event], count))[model.output_specs[0].name].ravel()

    # An event on which the policy is sure would show nothing.
    event = min(
        range(0, len(records), 20), key=lambda event: np.bincount(decisions(native, event, 200)).max()
    )
    ours, theirs = (np.bincount(decisions(model, event, 2500), minlength=33) for model in (native, reference))
    drawn = ours + theirs >= 10
    assert drawn.sum() > 1
    assert stats.chi2_contingency([ours[drawn], theirs[drawn]]).pvalue > UNLIKELY
    if name == "eviction":
        assert not ours[records[event]["mask"].ravel() == 0].any()
