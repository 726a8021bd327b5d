"""Rows as people and other programs write them."""

import gzip

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_samples import assert_same
from row_fuzzing import piped

from tfutils import Episode, TensorSpec, read_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.rows.parsing import blocks, reading

SPECS = [TensorSpec("size", "int32_t", (1,)), TensorSpec("cost", "float", (2,))]
EXPECTED = [
    Episode({"size": np.int32([[3], [-40]]), "cost": np.float32([[0.5, 1], [1250, -2.25]])}, [[1.0], [0.5]])
]
CSV = "size,cost[0],cost[1],reward\n3,0.5,1,1\n-40,1250,-2.25,0.5\n"
JSON = '{"size": 3, "cost": [0.5, 1], "reward": 1}\n{"size": -40, "cost": [1250, -2.25], "reward": 0.5}\n'

ANY_TEXT = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.strip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n\n")).encode(),
    "upper case": lambda text: text.upper().encode(),
    "3.0": lambda text: text.replace("3", "3.0").replace("-40", "-4e1").encode(),
    "quoted numbers": lambda text: text.replace("3", '"3"').replace("0.5", '" 0.5 "').encode(),
    "spaces": lambda text: text.replace(",", " , ").encode(),
}
CSV_ONLY = {
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",", "\t"),
    "title": f"Inlining events\n\n{CSV}",
    "padded title": f"Events of 2024,,,\n,,,\n{CSV},,,\n",
    "comment": f"# size, cost, more cost, reward\n{CSV}",
    "sep": f"sep=;\n{CSV.replace(',', ';')}",
    "empty last column": CSV.replace("\n", ",\n"),
    "row numbers": ",size,cost[0],cost[1],reward\n0,3,0.5,1,1\n1,-40,1250,-2.25,0.5\n",
    "elements apart": "size,cost[1],reward,cost[0]\n3,1,1,0.5\n-40,-2.25,0.5,1250\n",
}


@pytest.mark.parametrize("save", ANY_TEXT.values(), ids=ANY_TEXT)
@pytest.mark.parametrize("text", [CSV, JSON], ids=["csv", "jsonl"])
def test_ways_to_save_text(text, save):
    assert_same(piped(save(text), None, SPECS), EXPECTED)


@pytest.mark.parametrize("text", CSV_ONLY.values(), ids=CSV_ONLY)
def test_ways_to_save_csv(text):
    assert_same(piped(text.encode(), None, SPECS), EXPECTED)


@pytest.mark.parametrize("size", [16, 50, 1 << 20])
def test_quotes_and_line_ends_in_strings_wherever_a_block_ends(size, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    cells = {b'"a\n\nb,""c"""': b'a\n\nb,"c"', b'" a "': b" a ", b' "a, b" ': b"a, b", b" a b ": b"a b"}
    text = b"n,s\n" + b"".join(b"1,%b\n" % cell for cell in cells) * 9 + b'1,a 5" disk\n'
    (episode,) = piped(text, "csv")
    assert episode["s"].ravel().tolist() == [*cells.values()] * 9 + [b'a 5" disk']


@pytest.mark.parametrize("size", [32, 1 << 20])
@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("1.5", np.array([np.nan] * 50 + [1.5])),
        ("", np.full(51, np.nan)),
        ("word", np.array([b""] * 50 + [b"word"], object)),
    ],
)
def test_a_column_that_begins_with_empty_cells(last, expected, size, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    text = "a,w\n" + "1,\n" * 50 + f"1,{last}\n"
    assert_same(piped(text.encode(), "csv"), [Episode({"a": [[1]] * 51, "w": expected[:, None]})])


@pytest.mark.parametrize("held", [1000, 1 << 26])
def test_a_late_fraction_makes_an_earlier_null_a_nan(held, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
    monkeypatch.setattr(reading, "HELD_BYTES", held)
    (tmp_path / "log").write_bytes(rows_of([1, "null", *[1] * 50, 0.5]))
    expected = [Episode({"x": [[value]]}) for value in [1.0, np.nan, *[1.0] * 50, 0.5]]
    assert_same(read_log(tmp_path / "log"), expected)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@given(cells=st.lists(st.sampled_from(["", "", "0", "7", "0.5"]), min_size=1, max_size=8))
def test_missing_values_mean_the_same_in_any_order(format, cells):
    if format == "csv":
        text = "n,x\n" + "".join(f"1,{cell}\n" for cell in cells)
    else:
        text = "".join(f'{{"n":1,"x":{cell or "null"}}}\n' for cell in cells)
    damage = []
    (episode,) = piped(text.encode(), format, salvage=damage.append)
    if "0.5" in cells or not any(cells):
        expected = [[float(cell or "nan")] for cell in cells]
    else:
        expected = [[int(cell)] for cell in cells if cell]
    assert_same([episode.select(["x"])], [Episode({"x": expected})])
    assert len(damage) == len(cells) - len(expected)
    assert all("'x' is null or empty" in str(error) for error in damage)


def test_rows_of_only_separators_are_skipped_unless_they_could_be_nans():
    assert_same(piped(b"a,b\n1,0.5\n,\n2,1.5\n", None), [Episode({"a": [[1], [2]], "b": [[0.5], [1.5]]})])
    floats = Episode({"a": [[1.0], [2.0]], "b": [[0.5], [1.5]]})
    assert_same(piped(b"a,b\n,\n1.0,0.5\n\n2.0,1.5\n,\n", "csv"), [floats])


def test_json_keys_in_any_order_and_tensors_flat():
    text = b'{"a": 1, "m": [1, 2, 3, 4]}\n{"m": [[5, 6], [7, 8]], "\\u0061": [2]}\n'
    expected = Episode({"a": [[1], [2]], "m": np.arange(1, 9).reshape(2, 2, 2)})
    assert_same(piped(text, None, expected.specs), [expected])


def test_an_episode_is_a_run_of_rows():
    text = b"Episode,Context,x\na,f,0\na,f,1\na,g,2\n7,g,3\n7.0,g,4\na,f,5\n"
    found = [(episode.context, episode["x"].ravel().tolist()) for episode in piped(text, None)]
    assert found == [("f", [0, 1]), ("g", [2]), ("g", [3, 4]), ("f", [5])]


def rows_of(values, key="x"):
    return "".join(f'{{"episode":{index},"{key}":{value}}}\n' for index, value in enumerate(values)).encode()


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (["1", "-2"], "int64", [1, -2]),
        (["1", "-0", "2.0"], "float64", [1, -0.0, 2]),
        (["1", '"Infinity"'], "float64", [1, np.inf]),
        (['"-Infinity"', "1"], "float64", [-np.inf, 1]),
        (["1", 2**64 - 1], "uint64", [1, 2**64 - 1]),
        (["true", "false"], "bool", [True, False]),
        (["true", "2"], "int64", [1, 2]),
        (['"3"', '"0.5"'], "float64", [3, 0.5]),
        (['"007"', '"008"'], "object", [b"007", b"008"]),
        (['"2"', '"2nd"', '"3"'], "object", [b"2", b"2nd", b"3"]),
    ],
)
def test_a_guessed_type_holds_for_the_whole_file(values, dtype, expected):
    episodes = [Episode({"x": np.array([[value]], dtype)}) for value in expected]
    assert_same(piped(rows_of(values), None), episodes)


def test_rewards_are_floats_unless_they_have_a_name():
    assert [item.rewards.dtype for item in piped(rows_of([1, 0], "reward"), None)] == [np.float64] * 2
    assert [item.rewards.dtype for item in piped(rows_of([1, 0], "reward:size"), None)] == [np.int64] * 2


@pytest.mark.parametrize("values", [[2**53 + 1, 0.5], [0.5, 2**53 + 1], [-1, 2**63 + 1], [2**63 + 1, -1]])
def test_a_guess_never_rounds_an_integer(values):
    with pytest.raises(LogFormatError, match="a spec may help"):
        list(piped(rows_of(values), None))


def test_a_fraction_far_into_the_file(tmp_path, monkeypatch):
    values = [0] * 300 + [0.5]
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    expected = [Episode({"x": [[float(value)]]}) for value in values]
    assert_same(piped(rows_of(values), None), expected)
    monkeypatch.setattr(reading, "HELD_BYTES", 2000)
    (tmp_path / "log").write_bytes(rows_of(values))
    assert_same(read_log(tmp_path / "log"), expected)
    (tmp_path / "log").write_bytes(gzip.compress(rows_of(values)))  # cannot be read twice
    with pytest.raises(LogFormatError, match=r"line 301.*'0\.5' is not an integer.*a spec may help"):
        list(read_log(tmp_path / "log"))
    assert_same(read_log(tmp_path / "log", expected[0].specs), expected)


def test_eval_of_hand_written_events(cli, root, tf, tmp_path):
    row = '{{"episode": {}, "callee": "f", "callee_basic_block_count": 1, "callee_users": 2.0, '
    row += '"nr_ctant_params": 0, "ratio": {}, "reward": 1}}\n'
    (tmp_path / "events.jsonl").write_text(row.format(0, 1) + row.format(1, 0.5))
    for name in ("out.tfrecord", "out.csv"):
        done = cli("eval", root / "testdata" / "policy", tmp_path / "events.jsonl", "-o", tmp_path / name)
        assert done.returncode == 0, done.stderr
    records = list(tf.data.TFRecordDataset(tmp_path / "out.tfrecord").as_numpy_iterator())
    for record, ratio in zip(records, (1, 0.5), strict=True):
        lists = tf.train.SequenceExample.FromString(record).feature_lists.feature_list
        assert lists["reward"].feature[0].float_list.value == [1]
        assert lists["ratio"].feature[0].float_list.value == [ratio]
        assert lists["callee_users"].feature[0].int64_list.value == [2]
    assert next(read_log(tmp_path / "out.csv"))["callee"].tolist() == [[b"f"]]


def parquet_of(tmp_path, columns, **options):
    pq.write_table(pa.table(columns), tmp_path / "log", **options)
    return tmp_path / "log"


def test_other_peoples_parquet(tmp_path):
    columns = {
        "Episode": ["a", "a", "a", "b"],
        "context": [None, None, None, "g"],
        "m": pa.array([[1, 2, 3, 4]] * 4, pa.list_(pa.int16())),
        "word": pa.array(["x", "y", "x", "x"]).dictionary_encode(),
        "half": pa.array(np.float16([0.5] * 4)),
        "gaps": [1.5, None, 1.5, 1.5],
        "__index_level_0__": [9, 8, 7, 6],
    }
    path = parquet_of(tmp_path, columns, row_group_size=2)
    whole = {
        "m": np.int16([[[1, 2], [3, 4]]] * 4),
        "word": np.array([[b"x"], [b"y"], [b"x"], [b"x"]], object),
        "half": np.full((4, 1), 0.5, np.float32),
        "gaps": np.array([[1.5], [np.nan], [1.5], [1.5]]),
    }
    parts = {"": slice(3), "g": slice(3, 4)}
    expected = [
        Episode({name: whole[name][part] for name in whole}, context=key) for key, part in parts.items()
    ]
    assert_same(read_log(path, [TensorSpec("m", "int16_t", (2, 2))]), expected)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, None]}, "'x' has a null"),
        ({"x": [[1], None]}, "'x' has a null"),
        ({"x": [[1], [1, 2]]}, "'x' .*differ in length"),
        ({"x": [{"a": 1}]}, "'x' has type struct"),
        ({"x": [1, 2], "episode": [0, None]}, "'episode' has a null"),
        ({"episode": [0]}, "no features"),
    ],
)
@pytest.mark.parametrize("rows", [1, 2])
def test_parquet_that_is_no_log(tmp_path, columns, message, rows):
    with pytest.raises(LogFormatError, match=f"row \\d+, byte offset \\d+: .*{message}"):
        list(read_log(parquet_of(tmp_path, columns, row_group_size=rows)))
