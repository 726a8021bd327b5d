"""What `predict` packs at once holds what `process_input` gives, and the rest is left to that."""

import numpy as np
import pytest

from tfutils import TensorSpec
from tfutils.errors import DataError
from tfutils.pipeline import Feature, StepFeaturizer

FEATURES = [Feature(TensorSpec("size", "int32_t", [2])), Feature(TensorSpec("depth", "float", []))]
PASSED = TensorSpec("other", "int64_t", [1])
ROW = {"size": [1, 9], "depth": 4.1, "other": 2**53 + 1, "unused": "text"}
stage = StepFeaturizer(FEATURES).input_stage([PASSED])


@pytest.mark.parametrize(
    "raw",
    [
        [ROW],
        [ROW | {"size": np.array([[2.0, 3.0]]), "depth": True}],
        [ROW, ROW | {"depth": 7}],
        {name: [value] for name, value in ROW.items()},
        {name: np.array([value]) for name, value in ROW.items()},
    ],
)
def test_records_hold_the_same_numbers(raw):
    records, columns = stage(raw), StepFeaturizer(FEATURES).process_input(raw)
    assert sorted(records.dtype.names) == ["depth", "other", "size"]
    for name in records.dtype.names:
        assert records[name].ravel().tolist() == np.ravel(columns[name]).tolist()


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ([ROW | {"size": [1, 2.5]}], "2.5 is not an integer"),
        ([ROW | {"size": [1, 2**31]}], "out of range"),
        ([ROW | {"depth": 1e39}], "out of range"),
        ([ROW | {"depth": None}], "'depth'"),
        ([ROW | {"size": [np.ma.array([1, 2], mask=[0, 1])]}], "masked"),
        ([{"size": [1, 2]}], "no column 'depth'"),
        ({"size": [1, 2], "depth": [3], "other": [4]}, "needs 2 element"),
        ({"size": [[1, 2]], "depth": 3, "other": [4]}, "one value per event"),
    ],
)
def test_what_does_not_fit_is_refused(raw, message):
    with pytest.raises(DataError, match=message):
        stage(raw)


def test_a_subclass_s_own_first_stage_is_not_bypassed():
    class Doubling(StepFeaturizer):
        def process_input(self, raw):
            return super().process_input(raw * 2)

    assert len(Doubling(FEATURES).input_stage([PASSED])([ROW])["depth"]) == 2
