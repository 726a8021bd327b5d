import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tfutils import ModelEvaluator
from tfutils.errors import ModelError
from tfutils.model import folder

POLICY = Path(__file__).parents[2] / "testdata" / "policy"


@pytest.fixture
def builtin(tmp_path, monkeypatch):
    for name in ("small", "tiny"):
        shutil.copytree(POLICY, tmp_path / name)
    monkeypatch.setattr(folder, "BUILTIN", tmp_path)


def test_a_built_in_name_is_its_folder(builtin, tmp_path):
    assert folder.load_files("builtin:tiny").path == tmp_path / "tiny"


@pytest.mark.parametrize("name", ["huge", "", "tiny/../small"])
def test_an_unknown_name_lists_those_there_are(builtin, name):
    with pytest.raises(ModelError, match=r"there are: builtin:small, builtin:tiny$"):
        folder.load_files(f"builtin:{name}")


def test_the_built_in_policy_compiles_without_tensorflow(tmp_path, monkeypatch):
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path))
    script = "import sys, tfutils\ntfutils.ModelEvaluator('builtin:cxx-size')\n"
    script += "print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_the_built_in_policy_is_its_saved_model():
    quick, saved = (ModelEvaluator("builtin:cxx-size", engine=engine) for engine in ("auto", "tensorflow"))
    assert set(quick.needed_inputs) == set(saved.needed_inputs)
    assert [(item.name, item.spec.dtype, item.spec.shape) for item in quick.logged_specs] == [
        (item.name, item.spec.dtype, item.spec.shape) for item in saved.logged_specs
    ]
    random = np.random.default_rng(0)
    events = {name: random.geometric(0.3, 2000) - 1 for name in saved.needed_inputs}
    ours, theirs = (model.evaluate_batch(events)["inlining_decision"] for model in (quick, saved))
    assert (ours == theirs).all() and 0 < ours.mean() < 1
