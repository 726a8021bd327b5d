"""`inspect` and `validate` answer from the cache as they would afresh."""

import json
import shutil
import subprocess
import sys

import pytest
from full_disk import files_of_at_most
from small_models import save_function

from tfutils import ModelEvaluator, TensorSpec
from tfutils.model import ValidationError, formats, validate_model
from tfutils.model.inspection import inspect_model
from tfutils.pipeline import Cast, Feature, StepFeaturizer


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def policy(root, tmp_path):
    return shutil.copytree(root / "testdata/policy", tmp_path / "policy")


@pytest.fixture
def readings(monkeypatch):
    """Grows whenever a model is read for its description."""
    seen, describe = [], formats.describe
    monkeypatch.setattr(formats, "describe", lambda request: seen.append(request) or describe(request))
    return seen


def verdict(path, kind="inliner", **options):
    try:
        return "meets", validate_model(path, kind, **options)
    except ValidationError as error:
        return "fails", error.problems


def answers(path):
    return [inspect_model(path), *(verdict(path, kind) for kind in ("inliner", "priority", "embedding"))]


@pytest.mark.parametrize(
    "name", ["public/acpo-inline", "public/llvm12-inliner", "policies/inliner/model.tflite"]
)
def test_a_compiled_model_is_not_read_again(shared, readings, name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tfutils.model.recall._model_key", lambda request: None)
        afresh = answers(shared / name)
    assert len(readings) == 4
    assert answers(shared / name) == afresh  # from what `inspect` compiled
    assert answers(shared / name) == afresh  # from the answers
    assert len(readings) == 4


def test_the_commands_need_no_tensorflow_once_a_copy_has_been_evaluated(root, policy):
    ModelEvaluator(root / "testdata/policy")
    script = """
import sys
from tfutils.cli.main import main
assert main(["inspect", sys.argv[1]]) == main(["validate", sys.argv[1], "--kind", "inliner"]) == 0
assert "tensorflow" not in sys.modules
"""
    assert f"Model: {policy}\n" in subprocess.check_output([sys.executable, "-c", script, policy], text=True)


def test_a_verdict_follows_the_contract_the_featurizer_and_the_files(policy, tmp_path, readings):
    def renaming(name):
        return StepFeaturizer([Feature(TensorSpec(name, "int64_t", [1]), [Cast("int64")], "callee_users")])

    assert verdict(policy) == verdict(policy) == ("meets", [])
    assert len(readings) == 1
    assert verdict(policy, features=[])[0] == "fails"
    for rank, outcome in [(1, "meets"), (2, "fails")]:
        (tmp_path / "c.json").write_text(json.dumps({"inputs": [{"name": "callee_users", "rank": rank}]}))
        assert verdict(policy, tmp_path / "c.json")[0] == outcome
    assert verdict(policy, featurizer=renaming("node_count"))[0] == "meets"
    assert verdict(policy, featurizer=renaming("nodes"))[0] == "fails"
    (policy / "variables/variables.index").unlink()
    assert "weights are missing" in verdict(policy)[1][0]


def test_a_full_disk_is_not_remembered(policy):
    (policy / "assets").mkdir(exist_ok=True)
    (policy / "assets/large").write_bytes(bytes(200_000))
    with files_of_at_most(100_000):
        assert "TMPDIR" in verdict(policy)[1][0]
        assert "TMPDIR" in inspect_model(policy)["engine_reason"]
    assert verdict(policy) == ("meets", [])
    assert inspect_model(policy)["engine"] == "native"


def test_a_verdict_that_rests_on_an_op_library_is_not_remembered(tf, tmp_path, readings):
    from tensorflow.compiler.tf2xla.python import xla

    model = save_function(tmp_path / "model", lambda x: {"y": xla.sort(x["x"])}, {"x": ("float32", [2])})
    for _ in range(2):
        assert verdict(model, {"outputs": [{"name": "y"}]}) == ("meets", [])
    assert len(readings) == 2


def test_nothing_is_printed_if_tensorflow_was_imported_first(policy, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)
    script = """
import os, sys, tensorflow, tfutils.model
os.write(2, b"imported\\n")
tfutils.model.validate_model(sys.argv[1], "inliner")
"""
    done = subprocess.run([sys.executable, "-c", script, policy], capture_output=True, text=True, check=True)
    assert done.stderr.partition("imported\n")[2] == ""
