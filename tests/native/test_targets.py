"""Code for other CPUs than this one."""

import llvmlite.binding as llvm
import numpy as np
import pytest
from differential import assert_engines_agree, ordinary, save_for, with_edges

from tfutils import ModelEvaluator
from tfutils.jit.machine import Target
from tfutils.model.request import Request
from tfutils.model.saved_model.lowering import lower
from tfutils.model.saved_model.matching import match
from tfutils.native.builder import Vectors
from tfutils.native.compiler import compile_graph

ELF_MACHINES = {"aarch64": 183, "powerpc64le": 21, "riscv64": 243}


@pytest.fixture(scope="module")
def model(tmp_path_factory, tf):
    weights, folder = ordinary("float32", (70,), 37) / 9, tmp_path_factory.mktemp("model")

    def function(x, edges):
        buckets = tf.raw_ops.Bucketize(input=edges, boundaries=np.linspace(-3, 3, 100).tolist())
        hidden = tf.tanh(x @ weights)
        return [
            tf.nn.softmax(hidden),
            tf.matmul(hidden, hidden, transpose_b=True),
            buckets,
            tf.argmax(edges),
            tf.round(edges),
        ]

    return folder, save_for(folder, function, ordinary("float32", (5, 37)), with_edges("float64", (41,)))


@pytest.mark.parametrize("cpu", ["host", "generic"])
@pytest.mark.parametrize("vectors", [Vectors(16, 16), Vectors(16, 32), Vectors(32, 16), Vectors(64, 32)])
def test_the_code_for_each_kind_of_vectors_is_right(model, tmp_path, monkeypatch, cpu, vectors):
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TFUTILS_CPU", cpu)
    monkeypatch.setattr(Vectors, "of", lambda target: vectors)
    assert_engines_agree(*model, tolerance=20)


@pytest.mark.parametrize("architecture", ELF_MACHINES)
def test_other_architectures_compile(model, require, architecture):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    graph, _ = lower(match(Request(model[0], None, None, None, None, None)))
    cpu = "generic-rv64" if architecture == "riscv64" else "generic"
    code = compile_graph(graph, Target(f"{architecture}-unknown-linux-gnu", cpu, "")).code
    assert int.from_bytes(code[18:20], "little") == ELF_MACHINES[architecture]


def test_the_callers_float_mode_is_restored(model):
    evaluator = ModelEvaluator(model[0], engine="native")
    for work in (evaluator.evaluate, lambda: evaluator.evaluate_batch(model[1])):
        work()
        assert (np.float32(1e-38) / np.float32(100)).view(np.uint32) != 0
