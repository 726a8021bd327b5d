import json
import re
import shutil

import numpy as np
import pytest

from tfutils import read_log, write_log
from tfutils.cli.main import main

HOSTILE = "</svg><script>\x1b[2J$x{"


@pytest.fixture
def explain(root, capsys):
    def run(*words):
        return main(["explain", str(root / "testdata/policy"), *map(str, words)]), *capsys.readouterr()

    return run


def test_json_has_the_features_in_order(root, explain):
    status, out, _ = explain(root / "testdata/events.jsonl", "--json", "--event", 2)
    found = json.loads(out)
    assert (status, found["events"], found["event"]["index"], found["against"]) == (0, 6, 2, None)
    changed = [each["changed"] for each in found["features"]]
    assert changed == sorted(changed, reverse=True) and changed[0] > 0
    assert {each["name"] for each in found["features"]} >= {"callee_users", "callee_basic_block_count"}


def test_names_stay_text_on_the_terminal_and_the_page(root, explain, tmp_path):
    (episode,) = read_log(root / "testdata/events.jsonl")
    names = {"caller": np.full((6, 1), b"main", object), "callee": np.full((6, 1), HOSTILE.encode(), object)}
    write_log(tmp_path / "calls.tfrecord", episode.replace(columns=episode.columns | names))
    words = [
        "--call",
        f"main:{HOSTILE}",
        "--against",
        root / "testdata/policy",
        "--html",
        tmp_path / "a.html",
    ]
    status, out, _ = explain(tmp_path / "calls.tfrecord", *words)
    assert status == 0 and "\x1b" not in out
    assert "5 more event(s) match" in out and "They agree on all 6" in out
    page = (tmp_path / "a.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and page.count("<svg") >= 3


def test_the_page_never_replaces_a_log(root, explain, tmp_path):
    log = shutil.copy(root / "testdata/events.jsonl", tmp_path)
    for read in (log, root / "testdata/events.jsonl"):
        status, _, error = explain(read, "--html", log)
        assert status == 1 and "would overwrite" in error
    assert len(next(read_log(log))) == 6
    (page := tmp_path / "old.html").write_text("<!DOCTYPE html>")
    assert explain(log, "--html", page)[0] == 0 and "<svg" in page.read_text()


def test_the_manuals_python_example(root, tmp_path, monkeypatch, capsys):
    shutil.copytree(root / "testdata", tmp_path / "testdata")
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (root / "docs/explain.md").read_text(), re.DOTALL)
    exec(example, {})
    assert "Which features matter" in capsys.readouterr().out and (tmp_path / "why.html").exists()
