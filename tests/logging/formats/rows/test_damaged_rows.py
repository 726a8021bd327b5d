"""Bad input is named and placed; what is whole can be salvaged; memory stays bounded."""

import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import row_fuzzing
from hypothesis import example, given
from hypothesis import strategies as st
from log_samples import TEN_TYPES, assert_same, counting
from row_fuzzing import SPECS, piped, written

from tfutils import TensorSpec, read_log, write_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.rows import arrow_writing

GOOD = {"jsonl": b'{"i":1,"u":2}\n', "csv": b"1,2\n"}
HEADER = {"jsonl": b"", "csv": b"i,u\n"}


@pytest.mark.parametrize(
    ("format", "row", "message"),
    [
        ("jsonl", b'{"i":1.5,"u":2}', "'i': '1.5' is not an integer"),
        ("jsonl", b'{"i":128,"u":2}', "'i': '128' is out of range for int8_t"),
        ("jsonl", b'{"i":1,"u":-1}', "'u': '-1' is out of range"),
        ("jsonl", b'{"i":1,"u":18446744073709551616}', "'u': .* is out of range"),
        ("jsonl", b'{"i":null,"u":2}', "'i' is null"),
        ("jsonl", b'{"i":"x","u":2}', "'i': 'x' is not a plain number"),
        ("jsonl", b'{"i":[1,2],"u":2}', r"'i' has shape \[2\], but its spec has \[1\]"),
        ("jsonl", b'{"i":1}', "'u' is absent here"),
        ("jsonl", b'{"i":1,"u":2,"x":3}', "'x' has shape .* but is absent in the episode's earlier rows"),
        ("jsonl", b'{"i":1,"i":2}', "two columns for 'i'"),
        ("jsonl", b'{"i":1,"u":{"a":1}}', "'u' holds an object"),
        ("jsonl", b'{"i":1,"u":[[1],2]}', "'u' is not a regular array"),
        ("jsonl", b'{"i":1,"u":2,}', "not valid JSON"),
        ("jsonl", b'{"i":1,"u":2}{"i":1,"u":2}', "not valid JSON"),
        ("jsonl", b'[{"i":1,"u":2}]', "one whole object on each line"),
        pytest.param("jsonl", b'{"i":' + b"[" * 100_000, "nested too deeply|not valid JSON", id="deep"),
        ("csv", b"1,1.23457E+11", "'u': .* may have been rounded"),
        ("csv", b'1,"1,234"', "'u': '1,234' is not a plain number"),
        ("csv", b"1,12%", "'u': '12%' is not a plain number"),
        ("csv", b",2", "'i' is null or empty"),
        ("csv", b"1", "the row has 1 cell"),
        ("csv", b"1,2,3", "the row has 3 cell"),
        ("csv", b"i,u", "the header is repeated"),
        ("csv", b'1,"2', "a quote is never closed"),
        ("csv", b'1,"2"3', "'u': '23' is not a plain number"),
        ("csv", b"0xFF,2", "'i': '0xFF' is not a plain number"),
    ],
)
def test_a_bad_row_is_placed_and_can_be_skipped(format, row, message):
    before = HEADER[format] + GOOD[format] * 100_000  # more than one block
    data, line = before + row + b"\n" + GOOD[format], before.count(b"\n") + 1
    with pytest.raises(
        LogFormatError, match=f"standard input: line {line}, byte offset {len(before)}: .*({message})"
    ):
        list(piped(data, format, SPECS))
    damage = []
    (episode,) = piped(data, format, SPECS, damage.append)
    assert (len(episode), len(damage)) == (100_001, 1)
    assert (episode["i"] == 1).all() and (episode["u"] == 2).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"1,2\n3,4\n", "the first row must name the columns"),
        (b"a,a\n1,2\n", "two columns for 'a'"),
        (b"a[1],a[2]\n1,2\n", "do not make a whole tensor"),
        (b"a[999999999][999999999]\n1\n", "do not make a whole tensor"),
        (b"a,,b\n1,2,3\n", "column 2 has the value '2', but no name"),
        (b",a\n0.5,2\n7.25,4\n", "column 1 has the value '0.5', but no name"),
        (b",a\n0,2\nmain,4\n", "line 3.*column 1 has the value 'main', but no name"),
        (b"a\n18446744073709551617\n", "'a': .* would be rounded"),
        (b"a\n0.5\n18446744073709551617\n", "'a': .* would be rounded"),
        (b"a\n-9223372036854775809\n", "'a': .* would be rounded"),
        (b"a\n1e400\n", "out of range for double"),
        (b"a\nnan(1)\n0.5\n", "is not a plain number"),
        (b"a,b\n1,1\n,1\n2,1\n", "line 3.*'a' is null or empty.*int64_t"),
        (b"a,b\n1.0,1.0\n,\n2.0,2.0\n", "line 3.*may be a row of NaNs"),
        (b"a\n1.0\n\n2.0\n", "line 3.*may be a row of NaNs"),
        (b'a,s\n1,"cut\n2,"whole"\n', "line 2.*stray quote"),
        (b"a;b\n1,234;2\n", "could be a fraction or a number in the thousands"),
        (b"a;b\n1.234;2\n", "could be a fraction or a number in the thousands"),
        (b"a;b\n0,5;1.234\n", "'b': '1.234' is not a plain number"),
        (b"a,b\nn/a,1\n2,1\n", "'a': 'n/a' is not a plain number"),
        (b"a,b\n1,1\n(40),1\n", "'a': '.40.' is not a plain number"),
        (b"caf\xe9,b\n1,2\n", "is not UTF-8"),
        (b"a,f[0],f[1]\n1,1e39,0\n", "'f': '1e39' is out of range for float"),
        pytest.param(b"a,b\n1," + b"0" * (2**24 + 2**19), "longer than the limit", id="long"),
    ],
)
def test_csv_that_cannot_be_read(text, message):
    with pytest.raises(LogFormatError, match=message):
        list(piped(text, "csv", SPECS))


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("jsonl", b'{"a":[' + b"1," * 300_000 + b"1]}\n", "300001 values; the limit is 262144"),
        ("csv", b"a," * 300_000 + b"a\n", "300001 values; the limit is 262144"),
        ("jsonl", b"{%b}\n" % b",".join(b'"a%d":1' % index for index in range(70_000)), "limit is 65536"),
    ],
    ids=["values", "cells", "features"],
)
def test_limits(format, text, message):
    with pytest.raises(LogFormatError, match=message):
        list(piped(text, format))


def test_a_bad_string_costs_only_its_row():
    rows = [
        b'{"s":%b,"n":%d}\n' % (text, n)
        for n, text in enumerate([b'"a"', b'"\xff"', b'"b"', b'"\\ud800"', b"1"])
    ]
    damage = []
    (episode,) = piped(b"".join([*rows, rows[0]]), "jsonl", SPECS, damage.append)
    assert (episode["s"].ravel().tolist(), episode["n"].ravel().tolist()) == ([b"a", b"b", b"a"], [0, 2, 0])
    assert [str(error).split()[3] for error in damage] == ["2,", "4,", "5,"]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_cut_within_any_row_shows(format):
    episodes = [counting(2, "f", 100), counting(1, "", 102)]
    data = written(episodes, format)
    for size in range(1, len(data)):
        damage, kept = [], data[:size]
        salvaged = list(piped(kept, format, episodes[0].specs, damage.append))
        rows = data[: size + 1].count(b"\n") - (format == "csv")
        assert [value for item in salvaged for value in item["a"].flat] == list(range(100, 100 + rows))
        assert damage or b"\n" in data[size - 1 : size + 1], kept


def test_damaged_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_writing, "_ROW_GROUP_BYTES", 1)
    path, episodes = tmp_path / "log.parquet", [counting(50, start=start) for start in (0, 50, 100)]
    write_log(path, episodes)
    data, group = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(1)
    chunk = group.column(3)
    data[(chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(data)
    with pytest.raises(LogFormatError, match=r"log\.parquet: row 50, byte offset \d+: .*checksum"):
        list(read_log(path))
    assert_same(read_log(path, salvage=lambda error: None), episodes[::2])
    path.write_bytes(data[:-10])
    with pytest.raises(LogFormatError, match=f"byte offset {len(data) - 10}: the file is cut or corrupt"):
        list(read_log(path))


def test_no_changed_byte_in_a_parquet_footer_ends_the_process(root, tmp_path):
    write_log(tmp_path / "a.parquet", counting(2))
    code = """
import contextlib, pathlib, tfutils
path = pathlib.Path(sys.argv[1])
data = path.read_bytes()
for at in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data)):
    path.write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
    with contextlib.suppress(tfutils.TFUtilsError):
        list(tfutils.read_log(path))
"""
    done = run_python(root, code, tmp_path / "a.parquet")
    assert done.returncode == 0, done.stderr


def run_python(root, code, *words):
    code = f"import sys; sys.path.append({str(root / 'tests' / 'support')!r})\n{code}"
    return subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("empty-group", "names 5 columns, but 4 have data"), ("index-past-dictionary", "cut or corrupt")],
)
def test_parquet_that_pyarrow_reads_without_complaint(root, name, message):
    with pytest.raises(LogFormatError, match=message):
        list(read_log(root / f"tests/logging/formats/rows/golden/{name}.bin"))


def test_episodes_may_be_labelled_with_any_duration(tmp_path):
    labels = pa.array([2**62, 2**62, 1], pa.duration("s"))
    pq.write_table(pa.table({"episode": labels, "a": [1, 2, 3]}), tmp_path / "a.parquet")
    assert [len(episode) for episode in read_log(tmp_path / "a.parquet")] == [2, 1]


def test_a_corrupt_page_length_is_not_allocated(root):
    code = """
import pyarrow, tfutils
list(tfutils.read_log(sys.argv[1], format="parquet", salvage=print))
print(pyarrow.default_memory_pool().max_memory())
"""
    done = run_python(root, code, root / "tests/logging/formats/rows/golden/page-of-2-gb.bin")
    assert "the file is cut or corrupt" in done.stdout
    assert int(done.stdout.split()[-1]) < 1e6


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_what_was_flushed_survives_a_kill(format, root, tmp_path):
    code = """
import os, tfutils
from log_samples import counting
writer = tfutils.LogWriter(sys.argv[1])
for context in "fg":
    writer.write(counting(3, context))
    writer.flush()
writer.write(counting(3, "unflushed"))
os.kill(os.getpid(), 9)
"""
    path, expected = tmp_path / f"log.{format}", [counting(3, "f"), counting(3, "g")]
    assert run_python(root, code, path).returncode == -signal.SIGKILL
    assert_same(read_log(path, expected[0].specs), expected)
    path.write_bytes(path.read_bytes()[:-3])  # as if it had died within the second flush
    with pytest.raises(LogFormatError, match="byte offset"):
        list(read_log(path))
    assert_same(list(read_log(path, expected[0].specs, salvage=lambda error: None))[:1], expected[:1])


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_full_disk_is_an_error(format):
    with pytest.raises(OSError, match="No space left"):
        write_log("/dev/full", [counting(100_000)] * 2, format)


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_memory_does_not_follow_the_file(format, root, tmp_path):
    code = """
import re, numpy, tfutils
episode = tfutils.Episode({"x": numpy.ones((1000, 100), numpy.int64)})
for count in (100, 500):
    with tfutils.LogWriter(sys.argv[1]) as writer:
        for _ in range(count):
            writer.write(episode)
    assert sum(map(len, tfutils.read_log(sys.argv[1]))) == 1000 * count
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    done = run_python(root, code, tmp_path / f"log.{format}")
    (tmp_path / f"log.{format}").unlink()
    assert done.returncode == 0, done.stderr
    small, large = map(int, done.stdout.split())
    assert large - small < 60_000  # KiB; the values grow by 320 MB


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    return row_fuzzing.seeds(tmp_path_factory.mktemp("seeds"))


@pytest.mark.parametrize("target", row_fuzzing.TARGETS)
@given(seed=st.integers(0, 2**32))
def test_mutated_files(target, seeds, seed):
    random = np.random.default_rng(seed)
    data = bytearray(seeds[target][random.integers(len(seeds[target]))])
    for _ in range(random.integers(3)):
        place, origin = random.integers(len(data), size=2)
        data[place : place + random.integers(2)] = data[origin : origin + random.integers(3)]
    with row_fuzzing.guarded_kernels():
        row_fuzzing.TARGETS[target](bytes(data))


_EDGES = st.builds(
    lambda bits, step: 2**bits + step, st.sampled_from([7, 8, 31, 32, 53, 63, 64]), st.integers(-4, 4)
)


@pytest.mark.parametrize("dtype", TEN_TYPES[2:])
@given(
    value=_EDGES | st.integers(0, 2**66),
    sign=st.sampled_from(["", "-", "+", "-000"]),
    end=st.sampled_from(["", ".0"]),
)
@example(value=2**64, sign="", end="")
def test_an_integer_is_exact_or_refused(dtype, value, sign, end):
    episodes = piped(f"x\n{sign}{value}{end}\n".encode(), "csv", [TensorSpec("x", dtype, ())])
    if np.iinfo(dtype).min <= (number := int(f"{sign}{value}")) <= np.iinfo(dtype).max:
        assert next(episodes)["x"].tolist() == [number]
    else:
        with pytest.raises(LogFormatError, match="out of range"):
            next(episodes)
