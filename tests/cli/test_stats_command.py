import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from unittest.mock import MagicMock

import numpy as np
import pytest

from tfutils import Episode, read_log, write_log
from tfutils.cli.main import main

COLUMNS = {"size": [1, 2, 3, 10], "flat": [5] * 4, "ratio": [0.5, np.nan, np.inf, 1.5], "void": [np.nan] * 4}


@pytest.fixture
def stats(tmp_path, capsys):
    def run(log, *words, status=0):
        if isinstance(log, list):
            write_log(tmp_path / "log.jsonl", log)
            log = tmp_path / "log.jsonl"
        assert main(["stats", str(log), *map(str, words)]) == status
        return capsys.readouterr()

    return run


def test_table(stats):
    lines = stats([Episode(COLUMNS, [0.0, 0, 0, 1])] * 2).out.splitlines()
    assert lines[0] == "8 event(s) in 2 episode(s). An episode has 4 to 4, and 4.0 on average."
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines[4:]}
    assert rows == {
        "size": "int64_t[1] 1 1.75 2.5 4.75 10 4 3.536",
        "flat": "int64_t[1] 5 5 5 5 5 5 0 constant",
        "ratio": "double[1] 0.5 0.5 1 1.5 1.5 1 0.5 2 nan, 2 +inf",
        "void": "double[1] constant, 8 nan",
        "(reward)": "double[1] 0 0 0 0.25 1 0.25 0.433",
    }


def test_json_is_strict(stats):
    result = json.loads(
        stats([Episode(COLUMNS | {"callee": ["f"] * 4})], "--json").out, parse_constant=pytest.fail
    )
    assert (result["events"], result["reward"], result["not_summarised"]) == (4, None, ["callee"])
    assert result["features"]["void"]["mean"] is None
    assert result["features"]["ratio"]["non_finite"] == {"nan": 1, "+inf": 1, "-inf": 0}
    assert result["features"]["size"]["quantiles"]["0.5"] == 2.5


def test_an_empty_log(stats, tmp_path):
    assert stats([], "--html", tmp_path / "page.html").out == "0 event(s) in 0 episode(s).\n"
    assert json.loads(stats([], "--json").out)["events_per_episode"]["mean"] is None
    assert "no features" in stats([], "--vocab", tmp_path / "vocab", status=1).err


def test_salvage(stats, tmp_path):
    (tmp_path / "cut").write_text('{"a": 1}\n{"a": 2}\n{"a"')
    assert "line 3, byte offset 18" in stats(tmp_path / "cut", status=1).err
    out, err = stats(tmp_path / "cut", "--salvage")
    assert out.startswith("2 event(s)") and "skipped: " in err


def test_ml_compiler_opt_reads_the_vocabulary(stats, shared, tmp_path, tf, require, monkeypatch):
    require(find_spec("compiler_opt"), "ml-compiler-opt is not installed")
    for name in ("tf_agents", "tf_agents.typing"):  # imported for annotations alone
        monkeypatch.setitem(sys.modules, name, MagicMock())
    from compiler_opt.rl.feature_ops import build_quantile_map

    log = shared / "logs" / "eviction.log"
    stats(log, "--vocab", tmp_path / "vocab")
    episodes, vocabulary = list(read_log(log)), build_quantile_map(str(tmp_path / "vocab"))
    assert vocabulary.keys() == set(episodes[0])
    for name, buckets in vocabulary.items():
        values = np.concatenate([episode[name].ravel() for episode in episodes]).astype(np.float64)
        expected = np.quantile(values[np.isfinite(values)], np.linspace(0, 1, 1000))
        np.testing.assert_allclose(buckets, expected, rtol=1e-12)
        assert buckets == sorted(buckets)


def test_names_that_get_no_buckets(stats, tmp_path):
    assert "'void' has no finite value" in stats([Episode(COLUMNS)], "--vocab", tmp_path / "vocab").err
    assert {path.stem for path in (tmp_path / "vocab").iterdir()} == {"size", "flat", "ratio"}
    refusal = stats([Episode({"../up": [1]})], "--vocab", tmp_path / "vocab", status=1)
    assert "'../up' cannot be the name" in refusal.err
    assert not (tmp_path / "up.buckets").exists()


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_the_page_in_a_browser(stats, tmp_path, require):
    require(shutil.which("chromium"), "chromium is not installed")
    columns = {
        "<img src=x>": [0, 1, 1, 2],
        "huge": [-1.7e308, 0, 1, 1.7e308],
        "huger": [1e200, 1e250, 1e300, 1e300],
        "tiny": [0, 0, 5e-324, 1e-320],
        "close": [1, 1, 1, 1 + 2**-52],
        "large": np.uint64([2**64 - 1, 2**64 - 1, 2**63, 2**64 - 9000]),
        "flag": [True, False, True, True],
    }
    stats([Episode(COLUMNS | columns)], "--html", tmp_path / "page.html")
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    page = subprocess.run(
        [*command, tmp_path / "page.html"], capture_output=True, text=True, timeout=120
    ).stdout
    captions = re.findall("<figcaption>(.*?)</figcaption><svg", page)
    assert captions == ["size", "ratio", "&lt;img src=x&gt;", *list(columns)[1:]]
    assert not re.search(r'<(img|script|link)|href="[^#]|url\([^#]', page)
