"""Evaluators in threads, forks and workers, and by the thousand."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from differential import ordinary
from small_models import save_function, save_weighted

from tfutils import ModelEvaluator
from tfutils.errors import EvaluationError

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
ENGINES = ["native", "tensorflow"]
WIDTH = 1100  # wide enough that both engines use their threads, and that evaluate() lets go of the GIL
COLUMNS = {"x": ordinary("float32", (WIDTH,), 300)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tf):
    weights = tf.constant(ordinary("float32", (WIDTH,), WIDTH))

    def function(inputs):
        return {
            "best": tf.argmax(inputs["x"] @ weights, 1),
            "draw": tf.random.uniform(tf.shape(inputs["x"])[:1]),
        }

    return save_function(tmp_path_factory.mktemp("model"), function, {"x": ("float32", [None, WIDTH])})


def in_fork(function):
    reader, writer = multiprocessing.Pipe()

    def child():
        try:
            writer.send(function())
        except Exception as error:
            writer.send(error)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    try:
        assert reader.poll(120), "the child hangs"
        return reader.recv()
    finally:
        process.kill()


@pytest.mark.parametrize("engine", ENGINES)
def test_one_evaluator_in_each_thread(folder, engine):
    expected = ModelEvaluator(folder, engine=engine).evaluate_batch(COLUMNS)["best"].ravel().tolist()

    def work(_):
        model, answers = ModelEvaluator(folder, engine=engine), []
        for row in COLUMNS["x"]:
            model.inputs["x"] = row
            answers.append(model.evaluate()["best"].item())
        return answers, model.evaluate_batch(COLUMNS)["best"].ravel().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [(expected, expected)] * 4


@pytest.mark.parametrize("engine", ENGINES)
def test_forks_answer_alike_and_draw_differently(folder, engine):
    model = ModelEvaluator(folder, engine=engine, seed=1)
    model.evaluate_batch(COLUMNS)
    results = [in_fork(lambda: model.evaluate_batch(COLUMNS)) for _ in range(2)] + [
        model.evaluate_batch(COLUMNS)
    ]
    assert len({result["best"].tobytes() for result in results}) == 1
    assert len({result["draw"][0].item() for result in results}) == 3


def test_a_fork_can_compile_though_its_parent_ran_tensorflow(folder, tmp_path, monkeypatch):
    expected = ModelEvaluator(folder, engine="tensorflow").evaluate_batch(COLUMNS)["best"]
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path))
    answers = in_fork(lambda: ModelEvaluator(folder, engine="native").evaluate_batch(COLUMNS))
    np.testing.assert_array_equal(answers["best"], expected)


def test_state_is_not_silently_left_behind(shared):
    model = ModelEvaluator(shared / "public/serving-counter", signature="incr_counter")
    assert pickle.loads(pickle.dumps(model)).evaluate()[0] == model.evaluate()[0] == 1
    with pytest.raises(EvaluationError, match="a copy would lose"):
        pickle.dumps(model)
    assert "forked from" in str(in_fork(model.evaluate))
    assert in_fork(lambda: (model.reset(), model.evaluate()[0])[1]) == 1
    assert model.evaluate()[0] == 2


def test_a_fork_keeps_the_weights_of_a_folder_that_is_exported_over(tmp_path):
    model = ModelEvaluator(save_weighted(tmp_path, 1), engine="tensorflow")
    save_weighted(tmp_path, 100)
    assert in_fork(lambda: model.evaluate()["y"].item()) == 1


@pytest.mark.parametrize("engine", ENGINES)
def test_a_worker_gets_the_model_and_its_inputs(folder, engine):
    model = ModelEvaluator(folder, engine=engine)
    model.inputs["x"] = COLUMNS["x"][0]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        first, second = (pool.apply(ModelEvaluator.evaluate, [model]) for _ in range(2))
    assert first["best"] == model.evaluate()["best"] != 0
    assert first.keys() == ("best", "draw")
    assert first["draw"] != second["draw"]


@pytest.mark.parametrize(("engine", "count"), [("native", 10_000), ("tensorflow", 150)])
def test_creating_and_closing_leaks_nothing(root, require, engine, count):
    libc = ctypes.CDLL(None)
    require(hasattr(libc, "mallinfo2"), "needs glibc")
    libc.mallinfo2.restype = type(
        "Heap", (ctypes.Structure,), {"_fields_": [("words", ctypes.c_size_t * 10)]}
    )

    def usage_after(rounds):
        for _ in range(rounds):
            with ModelEvaluator(root / "testdata/policy", engine=engine) as model:
                model.evaluate()
        gc.collect()
        heap = libc.mallinfo2().words
        spans = [
            line.split()[0].split("-")
            for line in Path("/proc/self/maps").read_text().splitlines()
            if "xp " in line
        ]
        return {
            "heap bytes": heap[4] + heap[7],
            "Python objects": sys.getallocatedblocks(),
            "code bytes": sum(int(end, 16) - int(start, 16) for start, end in spans),
            "files": len(os.listdir("/proc/self/fd")),
            "threads": len(os.listdir("/proc/self/task")),
        }

    usage_after(1)
    for number in range(1_000_000):  # pathlib interns names, and Python's table of them doubles once with use
        sys.intern(str(number))
    before, after = usage_after(100), usage_after(count)
    slack = {"heap bytes": 300_000, "Python objects": 500}  # libraries have bounded caches
    assert not {
        key: after[key] - before[key] for key in after if after[key] - before[key] > slack.get(key, 0)
    }


def test_results_are_freed(root):
    import tracemalloc

    model = ModelEvaluator(root / "testdata/policy", engine="native")
    tracemalloc.start()
    for _ in range(50_000):
        model.evaluate()[0]
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 20_000


EXITING = """
import atexit, os, sys
atexit.register(lambda: print(os.kept.evaluate()[0].size))  # the last to run
import tfutils
os.kept = tfutils.ModelEvaluator(sys.argv[1], engine="tensorflow")  # it outlives TensorFlow's modules
"""


def test_a_process_that_holds_an_evaluator_exits_quietly(root):
    command = [sys.executable, "-c", EXITING, root / "testdata/policy"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")
