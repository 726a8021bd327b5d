"""A wrong argument gets an error of ours, and a setting cannot be overwritten to no effect."""

import pytest

from tfutils import TensorSpec, TFUtilsError
from tfutils.pipeline import (
    Cast,
    Feature,
    Normalize,
    Quantiles,
    Reshape,
    StepFeaturizer,
    batch,
    load_featurizer,
    save_featurizer,
)

SPEC, ROWS = TensorSpec("x", "float", [1]), [{"x": 1.0}]
FEATURIZER = StepFeaturizer([Feature(SPEC)])
TAKERS = {
    "steps": lambda value: Feature(SPEC, value),
    "features": StepFeaturizer,
    "a batch": FEATURIZER.process_batch,
    "a file to load": load_featurizer,
    "a file to save": lambda value: save_featurizer(value, FEATURIZER),
    "a file of buckets": Quantiles.load,
    "a column to normalize": lambda value: Normalize.fit(ROWS, value),
    "a column to rank": lambda value: Quantiles.fit(ROWS, value),
    "batched": lambda value: Cast("float")([1], batched=value),
    "drop_remainder": lambda value: batch(ROWS, 2, drop_remainder=value),
}


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("value", [None, 3, b"x", [None], {"y": 1}, Cast("float")])
def test_an_argument_of_the_wrong_type(taker, value):
    with pytest.raises(TFUtilsError):
        TAKERS[taker](value)


@pytest.mark.parametrize(
    "owner", [FEATURIZER, Feature(SPEC), Cast("float"), Normalize(0, 1), Quantiles([1]), Reshape([1])]
)
def test_settings_cannot_be_overwritten(owner):
    names = [name for name in dir(owner) if name[0] != "_" and not callable(getattr(owner, name))]
    assert names
    for name in names:
        with pytest.raises(AttributeError):
            setattr(owner, name, getattr(owner, name))
