"""What is written is read back, by us and by others."""

import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_samples import TEN_TYPES, all_specs, assert_same, counting, ten_types
from row_fuzzing import piped, written

from tfutils import Episode, LogWriter, read_log, write_log
from tfutils.errors import LogFormatError

FORMATS = ["jsonl", "csv", "parquet"]
every_format = pytest.mark.parametrize("format", FORMATS)
text_formats = pytest.mark.parametrize("format", FORMATS[:2])

AWKWARD_NAMES = [
    *("=1+1", "+x", "-x", "@SUM(A1)", "\t=1", " a ", "007", "1e5", "TRUE", "SEPT2", "1/2", "/3", "nan", "#c"),
    *("a,b", "a;=1", "a|b|c|d", 'q"q', "line\nend\r", "x[0]", "名前", "%41", "\ufeffa", "'a", "a\0\1"),
    *("episode", "Context", "reward", "name:a", "reward:a", "features", "a", "A", "a.list.element"),
]


def assert_round_trip(episodes, format, specs=None):
    assert_same(piped(written(episodes, format), None, specs), episodes)


@every_format
def test_ten_types_keep_their_bits_episodes_and_contexts(format, tmp_path):
    episodes = [ten_types(context) for context in ("", "", "f", "f", "g")]
    write_log(tmp_path / "log", episodes, format)
    assert_same(read_log(tmp_path / "log", all_specs(episodes[0])), episodes)


@every_format
@pytest.mark.parametrize("dtype", TEN_TYPES)
def test_random_bits(format, dtype):
    values = np.frombuffer(np.random.default_rng(0).bytes(1 << 18), dtype).reshape(-1, 4)
    if values.dtype.kind == "f" and format != "parquet":  # text keeps a NaN's sign alone
        values = np.where(np.isnan(values), np.copysign(np.nan, np.where(np.signbit(values), -1, 1)), values)
    episode = Episode({"x": values.astype(dtype)})
    assert_round_trip([episode], format, episode.specs)


@every_format
@pytest.mark.parametrize("name", ["inliner", "eviction", "priority"])
def test_real_logs(format, name, shared):
    episodes = list(read_log(shared / "logs" / f"{name}.log"))
    assert_round_trip(episodes, format, episodes[0].specs)


@every_format
@pytest.mark.parametrize("shape", [(), (1,), (1, 1), (1, 3), (2, 1, 2)])
def test_shapes(format, shape):
    values = np.arange(3 * int(np.prod(shape))).reshape(3, *shape)
    episode = Episode({"x": values, "flag": values > 1}, values / 2)
    is_told = format == "parquet" or shape not in [(), (1, 1)]
    assert_round_trip([episode], format, None if is_told else all_specs(episode))


def test_one_element_is_a_plain_column():
    episode = Episode({"y": [[[6]]]})
    assert written([episode], "csv") == b'episode,y,"context"\n0,6,""\n'
    assert written([episode], "jsonl") == b'{"episode":0,"context":"","y":6}\n'
    assert pq.read_table(pa.BufferReader(written([episode], "parquet")))["y"].to_pylist() == [6]


def test_one_element_in_lists_still_has_its_shape(tmp_path):
    (tmp_path / "a.csv").write_text('episode,y[0][0],"context"\n0,6,""\n')
    (tmp_path / "b.jsonl").write_text('{"episode":0,"context":"","y":[[6]]}\n')
    pq.write_table(pa.table({"y": pa.array([[[6]]], pa.list_(pa.list_(pa.int64(), 1), 1))}), tmp_path / "c")
    assert_same(read_log(tmp_path), [Episode({"y": [[[6]]]})] * 3)


@every_format
def test_awkward_names(format):
    columns = {name: [[index]] for index, name in enumerate(AWKWARD_NAMES)}
    assert_round_trip([Episode(columns, [[0.5]], name) for name in [*AWKWARD_NAMES, "\udcff"]], format)
    for name in AWKWARD_NAMES:
        assert_round_trip([Episode({name: [[1]]}, [[0.5]], name, reward_name=name)], format)


@every_format
@given(
    names=st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True),
    texts=st.lists(st.text(), min_size=2, max_size=2),
)
def test_any_text(format, names, texts):
    columns = {name: [texts] if index % 2 else [[index]] for index, name in enumerate(names)}
    episodes = [Episode(columns, context=context) for context in texts]
    assert_round_trip(episodes, format, episodes[0].specs)


@every_format
def test_strings_need_no_spec(format):
    names = [[name] for name in AWKWARD_NAMES] + [[""]]
    assert_round_trip([Episode({"s": names, "n": [[1]] * len(names), "last": names[::-1]})], format)


@every_format
def test_rewards_alone_and_no_episodes(format):
    assert_round_trip([Episode({}, [[0.5], [1.0]])], format)
    assert_round_trip([], format)


@st.composite
def laid_out(draw, columns):
    """An episode of these columns, reordered, aligned, with gaps, strided or in another byte order."""
    names, kind = draw(st.permutations(list(columns))), draw(st.sampled_from(["records", "columns"]))
    step, count = draw(st.sampled_from([1, 2, -1])), len(columns[names[0]])
    order = "=" if kind == "records" else draw(st.sampled_from("<>"))
    fields = []
    for name in draw(st.permutations(names)):
        fields.append((name, columns[name].dtype.newbyteorder(order), columns[name].shape[1:]))
        fields += [
            (f"gap after {name}", "u1", (size,)) for size in draw(st.lists(st.integers(1, 9), max_size=1))
        ]
    records = np.ones(count * abs(step), np.dtype(fields, align=draw(st.booleans())))[::step][names]
    for name in names:
        records[name] = columns[name]
    rewards = records["b"]
    if kind == "records":
        return Episode.from_records(records, rewards)
    return Episode({name: records[name] for name in names}, rewards)


@every_format
@given(data=st.data(), has_strings=st.booleans())
def test_any_layout_of_records(format, data, has_strings):
    values = np.arange(6).reshape(3, 2)
    columns = {"a": values + 10, "b": values + 20, "c": np.int8(values[:, :1]), "d": np.float32(values / 4)}
    if has_strings:
        columns["s"] = np.array([[b"x"], [b"y"], [b"z"]], object)
    episodes = data.draw(st.lists(laid_out(columns), min_size=2, max_size=3))
    expected = Episode(columns, columns["b"])
    found = piped(written(episodes, format), format, all_specs(expected))
    assert_same([episode.select(columns) for episode in found], [expected] * len(episodes))


@every_format
def test_columns_are_bound_by_name(format):
    first = counting(2)
    assert_same(piped(written([first, first.select("ba")], format), format, first.specs), [first, first])


def test_json_lines_holds_episodes_with_other_columns():
    assert_round_trip([Episode({"a": [[1]]}), Episode({"a": [[1, 2]], "b": [[0.5]]}, [[1.0]])] * 2, "jsonl")


@pytest.mark.parametrize(
    ("format", "refused", "message"),
    [
        ("csv", Episode({"a": [[1]]}), "'b' is absent, but of shape"),
        ("csv", counting(1).replace(rewards=[1.0]), "'reward' is of shape"),
        ("csv", counting(1, "f" * 200_000), "too long for CSV"),
        ("parquet", Episode({"a": [[0.5]], "b": np.ones((1, 2), "f4")}), r"'a' is double \[1\], but int64_t"),
        ("jsonl", Episode({"s": [b"\xff"]}), "'s' has bytes that are not UTF-8"),
        ("jsonl", Episode({"s": [b"x" * 2**24]}), "the limit is 16777216"),
        ("jsonl", Episode({"wide": np.zeros((1, 2**18 + 1))}), "at most 262144 numbers, and 'wide'"),
    ],
)
def test_a_refusal_leaves_the_log_as_it_was(format, refused, message, tmp_path):
    with LogWriter(tmp_path / "log", format) as writer:
        writer.write(counting(2))
        with pytest.raises(LogFormatError, match=message):
            writer.write(refused)
        writer.write(counting(3))
    assert_same(read_log(tmp_path / "log", counting(1).specs), [counting(2), counting(3)])


@text_formats
def test_the_widest_row(format):
    assert_round_trip([Episode({"x": np.arange(2**19).reshape(2, -1)})], format)


def test_json_lines_is_strict_json():
    values = np.frombuffer(np.random.default_rng(0).bytes(80_000))
    lines = written([Episode({"x": values})], "jsonl").splitlines()
    parsed = [json.loads(line, parse_constant=pytest.fail)["x"] for line in lines]
    np.testing.assert_array_equal([float(item) for item in parsed], values)
    assert {item for item in parsed if isinstance(item, str)} == {"NaN", "-NaN"}


def test_python_reads_our_csv():
    rows = list(csv.DictReader(written([counting(2, "a,b")], "csv").decode().splitlines()))
    assert rows[1] == {"episode": "0", "a": "1", "b[0]": "1.0", "b[1]": "1.0", "context": "a,b"}


def test_names_stay_text_in_a_spreadsheet(tmp_path, require):
    require(shutil.which("soffice"), "LibreOffice is not installed")
    columns = {name: [[index]] for index, name in enumerate(AWKWARD_NAMES)}
    episodes = [Episode(columns | {"remark": [[name]]}, [[-0.25]], name) for name in AWKWARD_NAMES]
    write_log(tmp_path / "log.csv", episodes)
    with open(tmp_path / "control.csv", "w") as file:
        file.write('"=1+1"\n')

    def convert(target):
        command = ["soffice", f"-env:UserInstallation=file://{tmp_path}/profile", "--headless"]
        command += ["--infilter=CSV:44,34,76,1,,1033,false,true,,,,,true", "--convert-to", target]
        subprocess.run(
            [*command, "--outdir", "saved", "log.csv", "control.csv"], cwd=tmp_path, check=True, timeout=120
        )

    def cells(name):
        rows = ElementTree.parse(tmp_path / "saved" / name).findall(".//{*}table-row")
        return [
            [{key.rpartition("}")[2]: value for key, value in cell.items()} for cell in row] for row in rows
        ]

    convert("fods")
    assert "formula" in cells("control.fods")[0][0]
    header, *rows = cells("log.fods")
    texts = [*header, *(row[column] for row in rows for column in (-3, -1))]
    assert len(rows) == len(episodes)
    assert all(cell["value-type"] == "string" and "formula" not in cell for cell in texts)
    convert("csv:Text - txt - csv (StarCalc):59,34,76")
    assert_same(read_log(tmp_path / "saved" / "log.csv"), episodes)
