import contextlib
import os
import resource
import shutil
import subprocess
import sys
import tempfile

import pytest
from small_models import save_function

from tfutils import ModelEvaluator, TensorSpec
from tfutils.errors import ModelError
from tfutils.jit import cache as compile_cache
from tfutils.model.engines import choice as engine_choice

FIRST_ANSWER = """
import sys, tfutils
print(tfutils.ModelEvaluator(sys.argv[1], engine="native").evaluate()[0].item(), "tensorflow" in sys.modules)
"""


def entries(cache):
    return [path for path in cache.iterdir() if path.name != "locks"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(root, cache, monkeypatch):
    """Opens a model, and tells whether that compiled it."""
    calls, compile_model = [], engine_choice._compile
    monkeypatch.setattr(engine_choice, "_compile", lambda read: calls.append(1) or compile_model(read))

    def open_model(path=root / "testdata/policy", *specs):
        calls.clear()
        model = ModelEvaluator(path, *specs, engine="native")
        assert model.evaluate()[0] == 1
        return bool(calls)

    return open_model


def test_the_key_is_the_content_the_specs_and_the_cpu(root, tmp_path, compiles, monkeypatch):
    assert compiles()
    assert not compiles(shutil.copytree(root / "testdata/policy", tmp_path / "copy"))
    assert compiles(tmp_path / "copy", None, [TensorSpec("inlining_decision", "int64_t", ())])
    monkeypatch.setenv("TFUTILS_CPU", "generic")
    assert compiles()


def test_a_model_saved_over_another_is_compiled_anew(tmp_path, cache):
    for number in (1, 2):
        save_function(tmp_path / "model", lambda x, n=number: {"y": x["x"] + n}, {"x": ("float32", [1])})
        for file in (tmp_path / "model").rglob("*"):
            os.utime(file, (0, 0))
        assert ModelEvaluator(tmp_path / "model").evaluate()[0] == number


@pytest.mark.parametrize(
    "spoil",
    [
        lambda entry: entry.write_bytes(b""),
        lambda entry: entry.write_bytes(entry.read_bytes()[:-1]),
        lambda entry: entry.write_bytes(entry.read_bytes().replace(b"\x7fELF", b"\x7fELG")[:-1] + b"!"),
        lambda entry: entry.chmod(0o620),
        lambda entry: entry.chmod(0o602),
        lambda entry: entry.symlink_to(entry.rename(entry.parent.parent / "elsewhere")),
        lambda entry: (entry.unlink(), os.mkfifo(entry)),
    ],
)
def test_a_damaged_or_exposed_entry_is_rebuilt(cache, compiles, spoil):
    compiles()
    (entry,) = entries(cache)
    spoil(entry)
    assert compiles()
    assert not compiles()


def test_another_users_entry_is_not_loaded(compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert compiles()


def test_an_unwritable_folder_only_costs_time(cache, compiles):
    cache.write_text("a file where the folder should be")
    assert compiles()
    assert compiles()


@contextlib.contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_fails_leaves_nothing(cache, compiles, monkeypatch):
    monkeypatch.setattr(compile_cache, "store", full_disk()(compile_cache.store))
    assert compiles()
    assert not entries(cache)


def test_only_a_model_that_is_not_cached_needs_room_for_a_copy(tmp_path, compiles, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ModelError, match=r"needs a copy in TMPDIR: .*too large"), full_disk():
        compiles()
    assert not list(tmp_path.glob("tfutils-*"))
    assert compiles()
    with full_disk():
        assert not compiles()


def test_sixteen_processes_on_a_cold_cache_compile_once(root, cache):
    command = [sys.executable, "-c", FIRST_ANSWER, root / "testdata/policy"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(16)]
    assert sorted(process.communicate()[0] for process in processes) == ["1 False\n"] * 15 + ["1 True\n"]
    assert len(entries(cache)) == 1
    assert subprocess.run(command, **pipes).stdout == "1 False\n"
