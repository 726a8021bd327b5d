"""Files as this release writes them. Every later release must read them; see docs/row-formats.md."""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from log_samples import all_specs, assert_same
from row_fuzzing import piped, written

from tfutils import Episode, read_log

COLUMNS = {
    "depth": np.int64([[7, -1], [0, 12]]),
    "weight": np.float32([[0.1], [-np.inf]]),
    "grid": np.float64([[[1e300], [-0.0]], [[np.nan], [1e-5]]]),
    "context": np.uint64([[2**64 - 1], [0]]),
    "=hot": np.array([[True], [False]]),
    "callee": [["f"], ["1"]],
}
EPISODES = [
    Episode(COLUMNS, np.int32([[3], [-8]]), "main", reward_name="size"),
    Episode(
        {name: column[:1] for name, column in COLUMNS.items()}, np.int32([[0]]), "-é", reward_name="size"
    ),
]
TEXTS = {
    "jsonl": b"""\
{"episode":0,"context":"main","depth":[7,-1],"weight":0.1,"grid":[[1.0e300],[-0.0]],\
"name:context":18446744073709551615,"=hot":true,"callee":"f","reward:size":3}
{"episode":0,"context":"main","depth":[0,12],"weight":"-Infinity","grid":[["NaN"],[1.0e-5]],\
"name:context":0,"=hot":false,"callee":"1","reward:size":-8}
{"episode":1,"context":"-\\u00e9","depth":[7,-1],"weight":0.1,"grid":[[1.0e300],[-0.0]],\
"name:context":18446744073709551615,"=hot":true,"callee":"f","reward:size":0}
""",
    "csv": b"""\
episode,depth[0],depth[1],weight,grid[0][0],grid[1][0],name:context,name:=hot,callee,reward:size,"context"
0,7,-1,0.1,1.0e300,-0.0,18446744073709551615,true,"f",3,"main"
0,0,12,-Infinity,NaN,1.0e-5,0,false,"name:1",-8,"main"
1,7,-1,0.1,1.0e300,-0.0,18446744073709551615,true,"f",0,"name:-%C3%A9"
""",
}
SCHEMA = {
    "episode": "int64",
    "context": "dictionary<values=string, indices=int32, ordered=0>",
    "depth": "fixed_size_list<element: int64 not null>[2]",
    "weight": "float",
    "grid": "fixed_size_list<element: fixed_size_list<element: double not null>[1] not null>[2]",
    "name:context": "uint64",
    "=hot": "bool",
    "callee": "large_binary",
    "reward:size": "int32",
}


@pytest.mark.parametrize("format", TEXTS)
def test_text(format):
    assert written(EPISODES, format) == TEXTS[format]
    assert_same(piped(TEXTS[format], None, all_specs(EPISODES[0])), EPISODES)


@pytest.mark.parametrize("name", ["closed.parquet", "unclosed.parquet"])
def test_stored_parquet_is_read(name):
    assert_same(read_log(Path(__file__).with_name("golden") / name), EPISODES)


def test_pyarrow_reads_our_parquet(tmp_path):
    (tmp_path / "log").write_bytes(written(EPISODES, "parquet"))
    table = pq.read_table(tmp_path / "log")
    assert {field.name: str(field.type) for field in table.schema} == SCHEMA
    assert table.select(["episode", "context", "depth"]).to_pydict() == {
        "episode": [0, 0, 1],
        "context": ["main", "main", "-é"],
        "depth": [[7, -1], [0, 12], [7, -1]],
    }
