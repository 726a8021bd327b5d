"""What must hold for any bytes given as JSON Lines, CSV, Parquet or specs.

tests/fuzz/fuzz_rows.py searches with these, and the tests sample them. Under `guarded_kernels`, a kernel's
buffers border on a page that cannot be touched, so a stray access kills the process.
"""

import contextlib
import csv
import functools
import io
import json
import re
import tempfile
from decimal import Decimal
from pathlib import Path
from unittest import mock

import numpy as np
from log_fuzzing import guarded, guarded_empty
from log_samples import all_specs, assert_same, counting, ten_types

from tfutils import Episode, LogWriter, TensorSpec, TFUtilsError, load_specs, read_log, write_log
from tfutils.logging.formats.rows import csv as csv_format
from tfutils.logging.formats.rows import jsonl as jsonl_format
from tfutils.logging.formats.rows import printing
from tfutils.logging.formats.rows.parsing import blocks, layout
from tfutils.logging.formats.rows.parsing.cell_kernels import NEXT_ROW, REPORT_WORDS, ROWS
from tfutils.logging.formats.rows.parsing.column_types import ColumnTypes

SPECS = [
    TensorSpec("i", "int8_t", (1,)),
    TensorSpec("u", "uint64_t", (1,)),
    TensorSpec("f", "float", (2,)),
    TensorSpec("t", "bool", (1,)),
    TensorSpec("s", "string", (1,)),
]


@contextlib.contextmanager
def guarded_kernels():
    """Buffers are small, too, so that short inputs reach their ends."""

    def guarding(kernel, *positions):
        return lambda *items: kernel(
            *(guarded(bytes(item)) if index in positions else item for index, item in enumerate(items))
        )

    guarded_numpy = type("GuardedNumpy", (), {"__getattr__": lambda _, name: getattr(np, name)})()
    guarded_numpy.empty = guarded_empty
    patches = [
        (csv_format, "scan_csv", guarding(csv_format.scan_csv, 0, 3)),
        (jsonl_format, "scan_json_lines", guarding(jsonl_format.scan_json_lines, 0, 3)),
        (printing, "print_rows", guarding(printing.print_rows, 1, 4)),
        (printing, "np", guarded_numpy),
        (printing, "_BATCH_BYTES", 1),
        (layout, "np", guarded_numpy),
        (layout, "_SCRATCH_BYTES", 200),
        (blocks, "BLOCK_BYTES", 256),
    ]
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield


def piped(data, format, specs=None, salvage=False):
    """The episodes of these bytes on standard input."""
    with mock.patch("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)))):
        yield from read_log("-", specs, format, salvage=salvage)


def written(episodes, format):
    with mock.patch("sys.stdout", io.TextIOWrapper(io.BytesIO())) as stdout:
        write_log("-", episodes, format)
        return stdout.buffer.getvalue()


def _read_or_refused(data, format, specs):
    """A refusal says where; salvaging reports the same, and never raises."""
    damage = []
    salvaged = list(piped(data, format, specs, damage.append))
    try:
        episodes = list(piped(data, format, specs))
    except TFUtilsError as error:
        assert "byte offset" in str(error) and damage, error
        return None
    assert not damage
    assert_same(salvaged, episodes)
    return episodes


def _check_round_trip(episodes, format):
    for episode in episodes[:2]:
        specs = all_specs(episode)
        if len({spec.name for spec in specs}) == len(specs):
            assert_same(piped(written([episode], format), format, specs), [episode])


def _check_values(episodes, rows):
    """`rows` are another parser's: for each, a mapping of name to the texts of its elements."""
    events = [(episode, index) for episode in episodes for index in range(len(episode))]
    assert len(events) == len(rows)
    for (episode, index), row in zip(events, rows, strict=True):
        for name in row.keys() & set(episode) - {"episode", "context", "reward"}:
            if episode[name].dtype != object and ":" not in name:
                for value, text in zip(episode[name][index].flat, row[name], strict=True):
                    _check_number(value, text)


def _check_number(value, text):
    text = text.lower().replace("true", "1").replace("false", "0")
    if value.dtype.kind == "f":
        text = "nan" if text.strip() in ("", "none", "null") else text
        assert repr(value) == repr(value.dtype.type(float(text))), text
    elif re.fullmatch(r"\s*[-+]?\d+(\.0*)?\s*", text):
        assert int(value) == Decimal(text), text
    else:
        assert int(value) == float(text), text


def _flat(value):
    return [text for item in value for text in _flat(item)] if isinstance(value, list) else [str(value)]


def check_json_lines(data, specs):
    if episodes := _read_or_refused(data, "jsonl", specs):
        _check_round_trip(episodes, "jsonl")
        parse = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
        try:
            rows = [parse(line.decode()) for line in data.splitlines() if line.strip()]
        except ValueError:
            return
        _check_values(episodes, [{name: _flat(value) for name, value in row.items()} for row in rows])


def check_csv(data, specs):
    if episodes := _read_or_refused(data, "csv", specs):
        _check_round_trip(episodes, "csv")
        # Python's reader is the judge of files with a plain header on their first line.
        if re.match(rb"([a-z],)+[a-z]\r?\n", data) and not re.search(rb"[;|\t\0]", data):
            names, *rows = csv.reader(io.StringIO(data.decode("latin-1"), ""), skipinitialspace=True)
            rows = [row for row in rows if any(cell.strip(" ") for cell in row)]
            if list(episodes[0]) == names:
                _check_values(episodes, [{a: [b] for a, b in zip(names, row, strict=False)} for row in rows])


_NUMBERS_ROW = {
    csv_format: b"i,u,f[0],f[1],n,x,s\n-128,18446744073709551615,1e-45,nan,3,0.5,a\n",
    jsonl_format: b'{"i":-128,"u":18446744073709551615,"f":[1e-45,"NaN"],"n":3,"x":0.5,"s":"a"}\n',
}


@functools.cache
def _kernel_for(module):
    grammar, types = module._Grammar(), ColumnTypes({spec.name: spec for spec in SPECS})
    start = grammar.begin(_NUMBERS_ROW[module], False)
    row, _ = grammar.row_at(start)
    fields = types.fields(row, iter(()))
    columns = layout.Layout(fields, types.feature_order(fields))
    return grammar, columns, grammar.table(columns, row, start), np.zeros(REPORT_WORDS, np.int64)


def check_kernels(data):
    """The kernels alone, which is many times faster: they stay in bounds, and read Python's numbers."""
    module, text = jsonl_format if data.startswith(b"{") else csv_format, data + b"\n"
    grammar, columns, table, report = _kernel_for(module)
    grammar.begin(text, False)
    problem = grammar.scan(table, 0, columns.room, report)
    assert report[NEXT_ROW] < len(text) if problem else report[NEXT_ROW] <= len(text)
    if report[ROWS] and (match := re.match(rb'(\{"i":|(?=[-+.\w]))([^\r\n]*?),"?[sa]', data)):
        cells = re.sub(r'"\w"\s*:|["\[\]]', "", match[2].decode("latin-1")).split(",")
        record = np.ndarray((), columns.record_dtype, columns.records[0])
        values = [value for name in "iufnx" for value in record[name].flat]
        if len(cells) == len(values) and re.findall(rb'"(\w)"\s*:', match[2]) in (
            [],
            [b"u", b"f", b"n", b"x"],
        ):
            for value, cell in zip(values, cells, strict=True):
                _check_number(value, cell)


def check_parquet(data):
    if episodes := _read_or_refused(data, "parquet", None):
        assert_same(piped(written(episodes[:1], "parquet"), "parquet"), episodes[:1])


def check_specs(data):
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        try:
            specs = load_specs(file.name)
        except TFUtilsError as error:
            assert file.name in str(error)
            return
        Path(file.name).write_text(json.dumps([spec.to_dict() for spec in specs]))
        assert [spec.to_dict() for spec in load_specs(file.name)] == [spec.to_dict() for spec in specs]


def seeds(folder):
    """Sound inputs for each target."""
    small = [counting(2, "f").replace(rewards=np.ones((2, 1), np.float32))] * 2
    strings = [Episode({"s": [[b"a", b'"1']], "reward": [0.1]}, [[7]], "=x", reward_name="size")]
    with LogWriter(Path(folder) / "live.parquet") as writer:
        writer.write(small[0])
        writer.flush()
        stream = (Path(folder) / "live.parquet").read_bytes()
    json_rows = b'{"i":-128,"u":18446744073709551615,"f":[1e-45,"NaN"],"t":true,"s":"a\\"b","x":0}\n'
    json_rows += b'{ "x": 0.5, "s":"a\\"b", "t":0, "f":[3, -0.0], "u":1.0e3, "i":"3.0" }\r\n\n'
    spec = {"name": "a", "type": "int64_t", "port": 1, "shape": [1, 2.0]}
    return {
        "jsonl": [json_rows, *(written(episodes, "jsonl") for episodes in (small, strings, [ten_types()]))],
        "csv": [
            b'i,u,t,s,x\n-128,18446744073709551615,true,"a""\n",0\n 3.0 ,"1e3",0,b,0.5\r\n,,\n1,1,1,c,nan',
            b'\xef\xbb\xbfTitle;;\r\n\r\nI;f[0];f[1];Episode\r\n1;0,5;-1,25E-03;a\r\n2;"1";inf;b\r\n',
            "\ta\tb\n0\t1\t2.5\n".encode("utf-16"),
            *(written(episodes, "csv") for episodes in (small, strings, [ten_types()])),
        ],
        "kernels": [row.splitlines(True)[-1] * 2 for row in _NUMBERS_ROW.values()],
        "parquet": [stream, written(small, "parquet"), written(strings, "parquet")],
        "specs": [
            json.dumps(item).encode() for item in (spec, [spec, {"logging_name": "b", "tensor_spec": spec}])
        ],
    }


TARGETS = {
    "jsonl": lambda data: [check_json_lines(data, specs) for specs in (None, SPECS)],
    "csv": lambda data: [check_csv(data, specs) for specs in (None, SPECS)],
    "kernels": check_kernels,
    "parquet": check_parquet,
    "specs": check_specs,
}
