"""Files that the first release (commit 17f953c) wrote. They must always open, so never write them anew.

It could only read the `struct` format: that file is a protobuf Struct of the SequenceExamples that it wrote.
"""

import numpy as np
import pytest
from log_samples import assert_same

from tfutils import Episode, LoggedFeatureSpec, TensorSpec, load_specs, read_log
from tfutils.logging import FORMATS
from tfutils.pipeline import load_featurizer

FIRST = Episode(
    {
        "depth": np.int8([[[-128, 127], [0, 10]], [[1, 2], [3, 4]]]),
        "count": np.int64([[-(2**63)], [2**53 + 1]]),
        "hash": np.uint64([2**64 - 1, 0]),
        "weight": np.float32([[0.1, -0.0, np.nan], [1e-45, np.inf, -np.inf]]),
        "context": np.float64([[1 / 3], [5e-324]]),
    },
    np.float32([[0.25], [-8]]),
    '=größe, "f"',
    reward_name="delta_size",
)
SECOND = Episode({name: FIRST[name][1:] for name in FIRST}, np.float32([[3]]), "g", reward_name="delta_size")
SPECS = [*FIRST.specs, FIRST.reward_spec]
FILES = {
    "log": "events.log",
    "tfrecord": "events.tfrecord.gz",
    "pb": "events.pb",
    "text": "events.pbtxt",
    "struct": "events.struct",
    "jsonl": "events.jsonl",
    "csv": "events.csv",
    "parquet": "events.parquet",
}


@pytest.fixture
def golden(root):
    return root / "tests/golden"


@pytest.mark.parametrize("format", FORMATS)
def test_a_log_opens_whole(golden, format):
    specs = SPECS if format in ("text", "jsonl", "csv") else None
    expected = [FIRST] if format == "pb" else [FIRST, SECOND]
    for told in (None, format):
        assert_same(read_log(golden / FILES[format], specs, told), expected)


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_rows_open_without_specs(golden, format):
    first, second = read_log(golden / FILES[format])
    assert (first.context, len(first), second.context, len(second)) == (FIRST.context, 2, "g", 1)
    for name, column in FIRST.items():
        np.testing.assert_array_equal(first[name].astype(column.dtype).ravel(), column.ravel())
    assert (first.reward_name, first.rewards.ravel().tolist()) == ("delta_size", [0.25, -8])


def test_a_spec_file(golden):
    assert load_specs(golden / "specs.json") == [
        *SPECS,
        LoggedFeatureSpec(TensorSpec("StatefulPartitionedCall", "int64_t", (1,), port=1), "decision"),
    ]


def test_a_featurizer_file(golden):
    featurizer = load_featurizer(golden / "featurizer.json")
    raw = {"size": [[10, 1], [14, 2]], "users": [[2], [9]]}
    found = featurizer.process_batch(featurizer.process_input(raw))
    assert {name: (column.dtype.name, column.tolist()) for name, column in found.items()} == {
        "size": ("int32", [[0, 2], [2, 4]]),
        "rank": ("float32", [[0.5, 0.25], [1, 1]]),
    }
