import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from log_samples import all_specs, assert_same, counting, ten_types

from tfutils import read_log, write_log
from tfutils.cli.main import main

EPISODES = [ten_types("f"), ten_types("g")]
CONVERT = [sys.executable, "-m", "tfutils", "convert"]


@pytest.fixture
def log(tmp_path):
    write_log(tmp_path / "in.log", EPISODES)
    return tmp_path / "in.log"


def convert(*words):
    return main(["convert", *map(str, words)])


def test_several_inputs_make_one_output(log, tmp_path, capsys):
    assert convert(log, tmp_path / "*.log", "-o", tmp_path / "out", "--format", "tfrecord.gz") == 0
    assert capsys.readouterr() == ("", "converted 8 event(s) in 4 episode(s)\n")
    assert (tmp_path / "out").read_bytes().startswith(b"\x1f\x8b")
    assert_same(read_log(tmp_path / "out"), EPISODES * 2)


def test_text_on_stdout_pipes_back_to_the_same_log(cli, log, tmp_path):
    (tmp_path / "specs.json").write_text(json.dumps([spec.to_dict() for spec in all_specs(EPISODES[0])]))
    text = cli("convert", log, text=False).stdout
    assert text.startswith(b'# context: "f"\nfeature_lists: {\n')
    back = cli("convert", "-", "--specs", tmp_path / "specs.json", "--format", "log", input=text, text=False)
    assert back.stdout == log.read_bytes()


def test_select_in_place(log, capsys):
    assert convert(log, "-o", log, "--select", "int8, float32") == 0
    assert_same(read_log(log), [episode.select(["int8", "float32"]) for episode in EPISODES])
    assert convert(log, "--select", "int9") == 1
    assert (
        "in.log: --select: the episode has no column 'int9'. Did you mean 'int8'" in capsys.readouterr().err
    )


def test_a_failure_in_place_harms_nothing_and_salvage_keeps_what_is_whole(log, tmp_path, capsys):
    log.write_bytes(cut := log.read_bytes()[:-9])
    assert convert(log, "-o", log) == 1
    assert "in.log: record 3, byte offset" in capsys.readouterr().err
    assert log.read_bytes() == cut and os.listdir(tmp_path) == ["in.log"]
    assert convert(log, "-o", log, "--salvage") == 0
    assert capsys.readouterr().err.endswith("3 event(s) in 2 episode(s); skipped 1 damaged part(s)\n")
    assert list(map(len, read_log(log))) == [2, 1]


def test_salvaging_nothing_replaces_nothing(log):
    log.write_bytes(cut := log.read_bytes()[:50])
    assert convert(log, "-o", log, "--salvage") == 1
    assert log.read_bytes() == cut


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_killed_conversion_harms_nothing(log, tmp_path, number):
    with subprocess.Popen([*CONVERT, "-", "-o", log], stdin=subprocess.PIPE) as process:
        while len(os.listdir(tmp_path)) == 1 and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(number)
        assert process.wait(60) in (128 + number, -number)
    assert_same(read_log(tmp_path), EPISODES)
    assert number == signal.SIGKILL or os.listdir(tmp_path) == ["in.log"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_leaves_ends_it_quietly(tmp_path, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    write_log(tmp_path / "a.log", counting(100_000))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*CONVERT, tmp_path / "a.log"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 128 + signal.SIGPIPE)


def test_a_terminal_gets_a_progress_bar(log, tmp_path):
    screen, terminal = pty.openpty()
    subprocess.run(["stty", "cols", "80", "rows", "24"], stdin=terminal, check=True)
    subprocess.run([*CONVERT, log, "-o", tmp_path / "out.log"], stderr=terminal, check=True)
    shown = os.read(screen, 10_000)
    os.close(terminal)
    os.close(screen)
    assert b"0%|" in shown


@pytest.mark.parametrize("inputs", ["", "/*"])
@pytest.mark.parametrize("output", ["all.tfrecord", "", "parts/"])
def test_an_earlier_output_among_the_inputs_is_not_read(log, tmp_path, capsys, inputs, output):
    for _ in range(3):
        assert convert(f"{tmp_path}{inputs}", "-o", f"{tmp_path}/{output}", "--format", "tfrecord") == 0
        assert capsys.readouterr().err == "converted 4 event(s) in 2 episode(s)\n"


def test_the_output_is_known_under_another_name_and_as_standard_output(log, tmp_path):
    with open(tmp_path / "z.log", "wb") as output:
        subprocess.run([*CONVERT, tmp_path, "--format", "log"], stdout=output, check=True)
    (tmp_path / "link.log").symlink_to("z.log")
    assert convert(tmp_path, "-o", tmp_path / "z.log") == 0
    assert_same(read_log(tmp_path / "z.log"), EPISODES)
    with open(log, "ab") as output:
        assert subprocess.run([*CONVERT, log, "--format", "log"], stdout=output).returncode == 1
    assert_same(read_log(log), EPISODES)


def test_an_output_that_is_named_beside_other_inputs_is_refused(log, tmp_path, capsys):
    write_log(tmp_path / "all.log", EPISODES[:1])
    assert convert(tmp_path / "all.log", log, "-o", tmp_path / "all.log") == 1
    assert "all.log is both the output and an input" in capsys.readouterr().err
    assert_same(read_log(tmp_path / "all.log"), EPISODES[:1])


def test_shards_are_merged_with_one_type(tmp_path):
    (tmp_path / "a.csv").write_text("w\n1\n2\n")
    (tmp_path / "b.csv").write_text("w\n1.5\n")
    assert convert(tmp_path / "a.csv", tmp_path / "b.csv", "-o", tmp_path / "all.log") == 0
    assert [episode["w"].tolist() for episode in read_log(tmp_path / "all.log")] == [[[1], [2]], [[1.5]]]


@pytest.mark.parametrize("name", ["x.log", "x.csv", "episode-000000.log", "episode-000007.log"])
def test_data_among_the_inputs_is_not_replaced_unread(log, tmp_path, capsys, name):
    write_log(tmp_path / name, ten_types("other"))
    before = (tmp_path / name).read_bytes()
    output = [tmp_path, "--format", "log"] if name.startswith("episode") else [tmp_path / name]
    assert convert(tmp_path, "-o", *output) == 1
    assert f"{name} lies among the inputs and holds data" in capsys.readouterr().err
    assert (tmp_path / name).read_bytes() == before and len(os.listdir(tmp_path)) == 2
    assert convert(tmp_path, "-o", *output, "--overwrite") == 0
    assert [episode.context for episode in read_log(tmp_path)] == ["f", "g"] * 2


def test_neither_one_changed_value_nor_a_file_that_is_no_log_is_replaced(log, tmp_path):
    write_log(tmp_path / "x.log", [EPISODES[0], EPISODES[1].replace(rewards=EPISODES[1].rewards * 2)])
    assert convert(tmp_path, "-o", tmp_path / "x.log") == 1
    (tmp_path / "x.log").write_text("my notes")
    assert convert(tmp_path, "-o", tmp_path / "x.log") == 1
    assert (tmp_path / "x.log").read_text() == "my notes"


@pytest.mark.parametrize("name", ["all.log", "all.tfrecord.gz", "all.csv", "all.jsonl", "all.parquet"])
def test_a_merge_is_repeated_as_the_folder_grows(log, tmp_path, name):
    assert convert(tmp_path, "-o", tmp_path / name) == 0
    write_log(tmp_path / "early.log", ten_types("e"))
    assert convert(tmp_path, "-o", tmp_path / name) == 0
    assert [episode.context for episode in read_log(tmp_path / name)] == ["e", "f", "g"]
