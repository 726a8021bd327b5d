import os
import re
import signal
import subprocess
import sys

import pytest

from tfutils.cli.main import COMMANDS

HEAVY = ["tensorflow", "matplotlib", "pyarrow", "distributed"]


def imported_by(*words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *words], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_importing_and_help_load_nothing_heavy():
    for words in (["-c", "import tfutils"], ["-m", "tfutils", "--help"]):
        modules = imported_by(*words)
        assert "tfutils" in modules
        assert not modules & {*HEAVY, "numpy", "importlib.metadata"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_ends_with_an_example_that_parses(cli, command):
    program, *words = cli(command, "--help").stdout.splitlines()[-1].split()
    parse = "import sys; from tfutils.cli.main import _parse; print(_parse(sys.argv[1:])[1].subcommand)"
    assert program == "tfutils"
    assert subprocess.check_output([sys.executable, "-c", parse, *words], text=True).strip() == command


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


def test_the_version_is_the_projects(root, cli):
    (version,) = re.findall(r'^version = "(.*)"', (root / "pyproject.toml").read_text(), re.MULTILINE)
    done = cli("--version")
    assert (done.returncode, done.stdout) == (0, f"tfutils {version}\n")


@pytest.mark.parametrize("module", ["numpy", "jinja2"])  # one loads with the command, and one while it runs
def test_ctrl_c_during_an_import_is_quiet(root, tmp_path, module):
    script = f"""if True:
        import signal, sys
        from tfutils.cli.main import main

        def interrupt(event, arguments):
            if event == "import" and arguments[0] == {module!r}:
                try:
                    signal.raise_signal(signal.SIGINT)
                except KeyboardInterrupt:
                    raise ImportError("as an extension module does") from None

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(interrupt)
        sys.exit(main())
    """
    words = ["stats", root / "testdata/events.jsonl", "--select", "reward", "--html", tmp_path / "a.html"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True)
    assert done.returncode in (-signal.SIGINT, 128 + signal.SIGINT)
    assert (done.stderr, os.listdir(tmp_path)) == (b"", [])
