import subprocess
import sys

import pytest

from tfutils.cli.main import COMMANDS

HEAVY = ["tensorflow", "numba", "matplotlib", "pyarrow", "distributed"]


def imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *words], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_importing_and_help_load_nothing_heavy():
    for words in (["-c", "import tfutils"], ["-m", "tfutils", "--help"]):
        modules = imported_by(*words)
        assert "tfutils" in modules
        assert not modules & {*HEAVY, "numpy"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_loads_nothing_heavy(command):
    assert not imported_by("-m", "tfutils", command, "--help") & set(HEAVY)


@pytest.mark.parametrize(
    "words", [("eval", "testdata/policy", "testdata/events.jsonl"), ("inspect", "testdata/policy")]
)
def test_a_second_run_loads_nothing_heavy(root, monkeypatch, words):
    monkeypatch.chdir(root)
    imported_by("-m", "tfutils", *words)
    assert not imported_by("-m", "tfutils", *words) & set(HEAVY)


def test_a_reader_that_leaves_is_no_error(shared):
    command = [sys.executable, "-m", "tfutils", "convert", shared / "logs/inliner.log", "-o", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"feature_lists: {\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141
