import shutil
import subprocess

import pytest

from tfutils.errors import CompilerError


@pytest.fixture(scope="session")
def run(require):
    for name in ("clang-19", "clang-22", "ld.lld-22", "llvm-size-22", "cmake", "ninja", "meson", "make"):
        require(shutil.which(name), f"{name} is not installed")

    def run(words, directory=None):
        done = subprocess.run(words, cwd=directory, capture_output=True, text=True)
        if done.returncode:
            raise CompilerError(f"{words}: {done.stdout}{done.stderr}")
        return done.stdout

    return run


@pytest.fixture(autouse=True)
def _in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def compiled(run, tmp_path):
    """`compiled("a.c", text, *flags)` gives the object."""

    def compiled(name, text, *flags):
        source = tmp_path / name
        source.write_text(text)
        run(["clang-22", "-Oz", *flags, "-c", source, "-o", f"{source}.o"])
        return tmp_path / f"{name}.o"

    return compiled
