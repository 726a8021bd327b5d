import re

import numpy as np
import pytest
from log_samples import counting

from tfutils import Episode, write_log
from tfutils.cli.main import main


@pytest.fixture
def show(tmp_path, capsys, monkeypatch):
    def run(episodes, *words, width=100):
        monkeypatch.setenv("COLUMNS", str(width))
        write_log(tmp_path / "log.parquet", episodes)
        assert main(["show", str(tmp_path / "log.parquet"), *words]) == 0
        return capsys.readouterr().out

    return run


def test_a_row_for_each_event(show):
    episode = Episode({"depth": [[7, -1], [0, 12]], "weight": np.float32([0.1, np.nan])}, [0.25, -8], "main")
    expected = """\
Episode 0 main: 2 event(s)

  event    depth    weight    (reward)
-------  -------  --------  ----------
      0   [7 -1]       0.1        0.25
      1   [0 12]       nan        -8.0

The log has 1 episode(s).
"""
    assert show([episode]) == expected


def test_many_features_get_a_row_each_and_fit_the_terminal(show):
    columns = {f"feature_{index}": 1000 * index + np.arange(10) for index in range(20)}
    lines = show([Episode(columns)], width=50).splitlines()
    assert max(map(len, lines)) <= 50
    shown = [int(cell) for line in lines if line.startswith("feature_7 ") for cell in line.split()[1:]]
    assert shown == list(range(7000, 7010))


def test_what_is_left_out_is_said(show):
    episodes = [counting(12, f"f{index}", 100 * index) for index in range(7)]
    text = show(episodes)
    assert (text.count("Episode "), text.count("(2 more event(s)")) == (5, 5)
    assert text.endswith("More episodes follow; --episodes : shows all.\n")
    text = show(episodes, "--episodes", "6:", "--events", "11")
    assert (text.count("Episode "), "611" in text, "610" in text) == (1, True, False)


def test_long_tensors(show):
    episode = Episode({"mask": [np.arange(33)]})
    assert "[0 1 2 3 +29 more]" in show([episode])
    assert " 31 32]" in show([episode], "--full")


def test_select(show):
    assert show([counting(1)], "--select", "b").splitlines()[2].split() == ["event", "b"]


def test_names_cannot_steer_the_terminal(show):
    text = show([Episode({"a\x1b[2J": [b"\x07"]}, context="\x1b]0;x\n")])
    assert all(line.isprintable() for line in text.splitlines())
    assert r"a\x1b[2J" in text


def test_a_bad_range(cli):
    done = cli("show", "log", "--events", "5:2")
    assert done.returncode == 2
    assert "'5:2' is no range" in done.stderr


def test_a_real_log_from_a_pipe(cli, shared):
    done = cli(
        "show", "-", "--episodes", "506:", input=(shared / "logs/priority.log").read_bytes(), text=False
    )
    assert b"Episode 506 " in done.stdout
    assert done.stdout.endswith(b"The log has 507 episode(s).\n")


def test_the_examples_in_the_docs(root, capsys, monkeypatch):
    monkeypatch.chdir(root)
    monkeypatch.setenv("COLUMNS", "100")
    page = (root / "docs" / "show-and-stats.md").read_text()
    examples = re.findall(r"\$ tfutils (.*?)\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    for command, output in examples:
        assert main(command.split()) == 0
        assert capsys.readouterr().out == output
    exec(re.search("```python(.*?)```", page, re.DOTALL)[1])
    assert capsys.readouterr().out.startswith("6 2.66")
