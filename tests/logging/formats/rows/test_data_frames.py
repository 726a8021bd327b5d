"""Logs that went through pandas or polars."""

import numpy as np
import pandas
import polars
import pyarrow.parquet as pq
import pytest
from log_samples import assert_same

from tfutils import Episode, read_log, write_log
from tfutils.errors import LogFormatError

SAVE = {
    ("pandas", "csv"): lambda frame, path: frame.to_csv(path),
    ("pandas", "jsonl"): lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ("pandas", "parquet"): lambda frame, path: frame.to_parquet(path),
    ("polars", "csv"): lambda frame, path: frame.write_csv(path),
    ("polars", "jsonl"): lambda frame, path: frame.write_ndjson(path),
    ("polars", "parquet"): lambda frame, path: frame.write_parquet(path),
}


def through(library, format, episodes, folder, nulls=False):
    """CSV has no lists, so it starts from our CSV; the others start from our Parquet."""
    ours, theirs = folder / ("ours.csv" if format == "csv" else "ours.parquet"), folder / f"theirs.{format}"
    write_log(ours, episodes)
    if library == "pandas":
        frame = (
            pandas.read_csv(ours, float_precision="round_trip")
            if format == "csv"
            else pandas.read_parquet(ours)
        )
    else:
        frame = (
            polars.read_csv(ours, infer_schema_length=None) if format == "csv" else polars.read_parquet(ours)
        )
    SAVE[library, format](frame.fill_nan(None) if nulls else frame, theirs)
    return theirs


@pytest.mark.parametrize(
    ("library", "format", "nulls"), [(*key, nulls) for key in SAVE for nulls in {False, key[0] == "polars"}]
)
def test_nans_come_back(library, format, nulls, tmp_path):
    late = np.where(np.arange(30) < 25, np.nan, 1.5)[:, None]
    columns = {"n": np.arange(30)[:, None], "late": late, "never": late * np.nan}
    columns["pair"] = np.hstack([late, late[::-1]])
    episodes = [Episode(columns, late, context) for context in ("", "f", "f")]
    assert_same(read_log(through(library, format, episodes, tmp_path, nulls)), episodes)


@pytest.mark.parametrize(("library", "format"), SAVE)
def test_the_real_eviction_log_comes_back(library, format, shared, tmp_path):
    episodes = list(read_log(shared / "logs" / "eviction.log"))
    found = list(read_log(through(library, format, episodes, tmp_path), episodes[0].specs))
    assert [(item.context, len(item)) for item in found] == [(item.context, len(item)) for item in episodes]
    nans = 0
    for name in episodes[0]:
        ours, theirs = (np.concatenate([item[name] for item in items]) for items in (episodes, found))
        nans += np.isnan(ours).sum()
        if format == "jsonl" and ours.dtype.kind == "f":  # both write an infinity as null
            ours = np.where(np.isinf(ours), np.nan, ours)
        rounding = 1e-10 if (library, format) == ("pandas", "jsonl") else 0  # to_json keeps ten decimals
        np.testing.assert_allclose(theirs, ours, rtol=2**-23 if rounding else 0, atol=rounding)
    assert nans


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_missing_integer_is_an_error(format, tmp_path):
    frames = {"pandas": pandas.DataFrame({"n": pandas.array([1, None], "Int64"), "m": [1, 2]})}
    frames["polars"] = polars.DataFrame({"n": [1, None], "m": [1, 2]})
    for library, frame in frames.items():
        SAVE[library, format](frame, tmp_path / "log")
        with pytest.raises(LogFormatError, match=r"'n' (is|has a) null"):
            list(read_log(tmp_path / "log", Episode({"n": [[1]]}).specs))


def test_one_column_with_a_nan(tmp_path):
    pandas.DataFrame({"b": [1.0, np.nan, 2.0]}).to_csv(tmp_path / "log.csv", index=False)
    assert_same(read_log(tmp_path / "log.csv"), [Episode({"b": [[1.0], [np.nan], [2.0]]})])


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_named_index_is_a_column(format, tmp_path):
    frame, path = pandas.DataFrame({"a": [5, 6, 7]}), tmp_path / "log"
    SAVE["pandas", format](frame.set_axis(pandas.RangeIndex(3, name="episode")), path)
    assert_same(read_log(path), [Episode({"a": [[value]]}) for value in (5, 6, 7)])
    SAVE["pandas", format](frame.set_axis(pandas.RangeIndex(9, 0, -3, name="size")), path)
    assert next(read_log(path))["size"].tolist() == [[9], [6], [3]]


def test_a_range_index_goes_on_across_row_groups_and_must_fit(tmp_path):
    path = tmp_path / "log"
    pandas.DataFrame({"a": [0] * 5}, pandas.RangeIndex(5, name="n")).to_parquet(path, row_group_size=2)
    assert next(read_log(path))["n"].ravel().tolist() == [0, 1, 2, 3, 4]
    pq.write_table(pq.read_table(path).slice(1), path)
    with pytest.raises(LogFormatError, match=r"the index 'n' is range\(0, 5\), but there are 4 rows"):
        list(read_log(path))


def test_an_unnamed_index_is_skipped_only_if_it_numbers_the_rows(tmp_path):
    pandas.DataFrame({"a": [5, 6, 7]}, [7, 2, 3]).to_parquet(tmp_path / "log")
    assert list(next(read_log(tmp_path / "log"))) == ["a"]
    pandas.DataFrame({"a": [5, 6]}, [0.5, 7.25]).to_parquet(tmp_path / "log")
    assert next(read_log(tmp_path / "log"))["__index_level_0__"].tolist() == [[0.5], [7.25]]
