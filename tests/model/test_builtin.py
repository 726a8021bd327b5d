import shutil
from pathlib import Path

import pytest

from tfutils.errors import ModelError
from tfutils.model import folder

POLICY = Path(__file__).parents[2] / "testdata" / "policy"


@pytest.fixture(autouse=True)
def builtin(tmp_path, monkeypatch):
    for name in ("small", "tiny"):
        shutil.copytree(POLICY, tmp_path / name)
    monkeypatch.setattr(folder, "BUILTIN", tmp_path)


def test_a_built_in_name_is_its_folder(tmp_path):
    assert folder.find_model("builtin:tiny") == tmp_path / "tiny"


@pytest.mark.parametrize("name", ["huge", "", "tiny/../small"])
def test_an_unknown_name_lists_those_there_are(name):
    with pytest.raises(ModelError, match=r"there are: builtin:small, builtin:tiny$"):
        folder.load_files(f"builtin:{name}")
