import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from log_samples import assert_same, counting, ten_types

from tfutils import Episode, TFUtilsError, read_log, write_log
from tfutils.logging.foreign import Foreign

MIXED = Episode(
    {
        "n": [[1], [2]],
        "y": [[[0.5]], [[1.5]]],
        "flag": [True, False],
        "callee": [["é"], [""]],
        "raw": [[b"\xff"], [b"a\0"]],
        "pair": [[1, 2], [3, 4]],
    },
    [[1.0], [2.0]],
    "main",
)
AWKWARD = Episode(
    {name: [[1]] for name in ("reward", "Context", "x[0]", "x", "name:a")}, [2], reward_name="z"
)
LONG = Episode.from_records(counting(100_000).to_records())


def test_a_frame_has_a_flat_column_for_each_element():
    assert MIXED.to_pandas().to_dict("list") == {
        "n": [1, 2],
        "y": [0.5, 1.5],
        "flag": [True, False],
        "callee": ["é", ""],
        "raw": [b"\xff", b"a\0"],
        "pair[0]": [1, 3],
        "pair[1]": [2, 4],
        "reward": [1, 2],
    }


def test_a_table_has_flat_columns_and_lists():
    table = MIXED.to_arrow()
    row = {"n": 1, "y": 0.5, "flag": True, "callee": "é", "raw": b"\xff", "pair": [1, 2], "reward": 1}
    assert table.to_pylist()[0] == pl.DataFrame(MIXED).to_dicts()[0] == row
    assert table.schema.metadata == {b"context": b"main"} and pa.table(MIXED) == table
    assert MIXED[:0].to_arrow().schema == table.schema.set(4, table.field(4).with_type(pa.large_string()))


@pytest.mark.parametrize(
    "episode", [ten_types("f"), ten_types()[:0], MIXED, MIXED[:0], AWKWARD, LONG, Episode({})]
)
def test_round_trips(episode, tmp_path):
    assert_same([Episode.from_pandas(episode.to_pandas())], [episode])
    if len(episode):
        pq.write_table(episode.to_arrow(), tmp_path / "a.parquet")
        assert_same(read_log(tmp_path), [episode.replace(context="")])


def test_a_frame_and_an_episode_share_nothing():
    episode = counting(2)
    frame = episode.to_pandas()
    again = Episode.from_pandas(frame)
    frame.iloc[0, 0], frame.columns.name = 9, "changed"
    assert_same([episode, again], [counting(2)] * 2)
    assert episode.to_pandas().columns.name is None
    assert np.shares_memory(Episode.from_pandas(frame, copy=False)["a"], frame["a"].to_numpy())


@pytest.mark.parametrize("make", [pd.DataFrame, pd.Series, np.array])
def test_an_episode_never_becomes_its_names(make):
    with pytest.raises(TFUtilsError, match="to_pandas"):
        make(MIXED)


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_frames_of_our_files(tmp_path, name, read):
    episodes = [Episode({"n": [[1]], "pair": [[0.5, 2]]}, [[1.5]], context) for context in ("f", "=g")]
    write_log(tmp_path / name, episodes)
    frame = read(tmp_path / name)
    assert_same([Episode.from_pandas(part) for _, part in frame.groupby("episode")], episodes)
    with pytest.raises(TFUtilsError, match=r"groupby\('episode'\)"):
        Episode.from_pandas(frame)


def test_pandas_own_types_and_a_named_index():
    frame = pd.DataFrame(
        {
            "id": [7, 8],
            "big": pd.array([2**63 - 1, 0], "Int64"),
            "gap": pd.array([None, 0.5], "Float32"),
            "kind": pd.Categorical(["a", "b"]),
            "x[0]": [1, 2],
            "x[1]": [0.5, 1],
        }
    )
    expected = {
        "id": [[7], [8]],
        "big": [[2**63 - 1], [0]],
        "gap": np.float32([[np.nan], [0.5]]),
        "kind": [["a"], ["b"]],
        "x": [[1, 0.5], [2, 1]],
    }
    assert_same([Episode.from_pandas(frame.set_index("id"), "f")], [Episode(expected, context="f")])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ({"a": [1]}, "expected a pandas DataFrame"),
        (pd.DataFrame([[1]]), "needs a name, not 0"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns for 'a'"),
        (pd.DataFrame([[1, 2]], columns=["reward", "reward:a"]), "two columns for 'reward'"),
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "'a' has a missing value"),
        (pd.DataFrame({"a": ["x", None]}), "'a' has a missing value"),
        (pd.DataFrame({"a": [[1], [1, 2]]}), "'a'"),
        (pd.DataFrame({"a": pd.to_datetime(["2020-01-01"])}), "'a' has type datetime"),
        (pd.DataFrame({"a[1]": [1]}), "whole tensor"),
        (pd.DataFrame({"a[0]": [2**53 + 1], "a[1]": [0.5]}), "no one type"),
    ],
)
def test_what_is_wrong_is_named(frame, message):
    with pytest.raises(TFUtilsError, match=message):
        Episode.from_pandas(frame)


def test_nothing_is_left_out_and_a_missing_pandas_is_named(monkeypatch):
    with pytest.raises(TFUtilsError, match="the list 'words'"):
        MIXED.replace(foreign=Foreign({}, {"words": b""})).to_arrow()
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(TFUtilsError, match="pip install pandas"):
        MIXED.to_pandas()
