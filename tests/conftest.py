import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tfutils.quiet_tensorflow import import_tensorflow

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.register_profile("long", deadline=None, max_examples=5000, database=None, print_blob=True)
settings.load_profile("quick")


def _require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def require():
    """`require(present, reason)` skips the test, except under CI=true, where it must run."""
    return _require


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """Real logs and other people's models, kept beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():  # as in a stranger's clone, also under CI
        pytest.skip(f"{folder} is absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_compile_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFUTILS_CACHE_DIR", str(tmp_path_factory.mktemp("compile-cache")))
        yield


@pytest.fixture(scope="session")
def tf():
    return import_tensorflow()


@pytest.fixture(scope="session")
def cli():
    """Runs the command in a new process: `cli("eval", model, log)` gives a CompletedProcess."""

    def run(*words, text=True, **options):
        command = [sys.executable, "-m", "tfutils", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=text, timeout=600, **options)

    return run
