"""An evaluator is the files that it loaded, whatever becomes of their folder."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time

import pytest
from small_models import save_weighted

from tfutils import ModelEvaluator
from tfutils.errors import ModelError
from tfutils.model import folder as loading

UNPICKLE = """
import pickle, sys
print(pickle.load(sys.stdin.buffer).evaluate()["y"].item(), "tensorflow" in sys.modules)
"""


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_reseeding_and_pickling_keep_the_loaded_weights(tmp_path, monkeypatch, engine):
    folder = save_weighted(tmp_path / "model", 1)
    graph = (folder / "saved_model.pb").read_bytes()
    model = ModelEvaluator(folder, engine=engine)
    newer = ModelEvaluator(save_weighted(folder, 100), engine=engine)
    model.reseed(1)
    assert (model.evaluate()["y"], newer.evaluate()["y"]) == (1, 100)

    shutil.rmtree(folder)
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path / "another machine's cache"))
    copy = pickle.loads(pickle.dumps(model))
    assert copy.evaluate()["y"] == 1
    assert copy.digest == model.digest != newer.digest
    assert copy.files["saved_model.pb"] == graph


def test_a_pickle_of_a_cached_model_needs_no_folder_and_no_tensorflow(tmp_path):
    pickled = pickle.dumps(ModelEvaluator(save_weighted(tmp_path / "model", 3)))
    shutil.rmtree(tmp_path / "model")
    assert subprocess.check_output([sys.executable, "-c", UNPICKLE], input=pickled) == b"3.0 False\n"


def test_evaluators_of_one_model_share_its_files(root):
    model = ModelEvaluator(root / "testdata/policy")
    assert ModelEvaluator(model.path).files is pickle.loads(pickle.dumps(model)).files is model.files


def test_an_export_between_two_reads_is_loaded_whole(tmp_path, monkeypatch):
    folder, read = save_weighted(tmp_path, 1, constant=10), loading._read

    def read_then_export(file):
        monkeypatch.undo()
        content = read(file)
        save_weighted(folder, 2, constant=20)
        return content

    monkeypatch.setattr(loading, "_read", read_then_export)
    assert ModelEvaluator(folder).evaluate()["y"] == 22


def test_new_weights_wait_for_their_graph(tmp_path, monkeypatch):
    folder, new = save_weighted(tmp_path / "old", 1, 10), save_weighted(tmp_path / "new", 2, 20)
    shutil.copytree(new / "variables", folder / "variables", dirs_exist_ok=True)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: (new / "variables/variables.index").stat().st_mtime)
        patch.setattr(time, "sleep", lambda _: shutil.copy(new / "saved_model.pb", folder))
        model = ModelEvaluator(folder)
    assert model.evaluate()["y"] == 22


def test_a_folder_that_never_rests_is_refused(tmp_path, monkeypatch):
    folder, read, times = save_weighted(tmp_path, 1), loading._read, iter(range(10**6))
    monkeypatch.setattr(loading, "_read", lambda file: os.utime(file, (0, next(times))) or read(file))
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(time, "time", lambda: 10**7)
    with pytest.raises(ModelError, match="keeps changing"):
        ModelEvaluator(folder)


def test_assets_that_are_read_at_each_evaluation_stay_and_are_then_removed(tmp_path, tf, monkeypatch):
    (tmp_path / "word.txt").write_text("old")
    module = tf.Module()
    module.asset = tf.saved_model.Asset(str(tmp_path / "word.txt"))
    module.call = tf.function(lambda: {"word": tf.io.read_file(module.asset)}, [], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"), module.call)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with ModelEvaluator(tmp_path / "model") as model:
        (tmp_path / "model/assets/word.txt").write_text("new")
        assert model.evaluate()["word"] == b"old"
    gc.collect()
    assert not list(scratch.glob("tfutils-*"))


def test_errors_name_the_users_folder(tmp_path):
    (save_weighted(tmp_path, 1) / "variables/variables.index").unlink()
    with pytest.raises(ModelError, match=f"^{tmp_path}: .*there is no {tmp_path}/variables"):
        ModelEvaluator(tmp_path)


def test_reset_returns_to_the_saved_state_with_new_draws(tmp_path, tf):
    module = tf.Module()
    module.count = tf.Variable(5)
    module.call = tf.function(
        lambda: {"count": module.count.assign_add(1), "draw": tf.random.uniform([])}, [], autograph=False
    )
    tf.saved_model.save(module, str(tmp_path / "model"), module.call)
    model = ModelEvaluator(tmp_path / "model", seed=1)
    shutil.rmtree(tmp_path / "model")
    results = [model.evaluate(), model.evaluate()]
    model.reset()
    results += [model.evaluate(), model.evaluate()]
    assert model.is_stateful
    assert [result["count"] for result in results] == [6, 7, 6, 7]
    assert len({result["draw"].item() for result in results}) == 4


@pytest.mark.parametrize("engine", ["native", "tensorflow"])
def test_reset_leaves_a_stateless_model_alone(tmp_path, engine):
    model, twin = (
        ModelEvaluator(folder, engine=engine, seed=1) for folder in [save_weighted(tmp_path, 1)] * 2
    )
    assert not model.is_stateful
    for _ in range(2):
        assert model.evaluate()["draw"] == twin.evaluate()["draw"]
        model.reset()
