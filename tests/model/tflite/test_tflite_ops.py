"""Each op against LiteRT."""

import re

import numpy as np
import pytest
from tflite_cases import CASES, RANDOM_CASES, floats, integers, options, weights
from tflite_models import litert_answers, one_op, packed

from tfutils import ModelEvaluator
from tfutils.errors import EvaluationError
from tfutils.model.tflite.lowering.registry import LOWERINGS


def both_answers(case, folder):
    model, columns = one_op(*case)
    (folder / "model.tflite").write_bytes(content := packed(model))
    evaluator = ModelEvaluator(folder, seed=0)
    ours = evaluator.evaluate_batch(columns or {"events": [0]})
    assert evaluator.is_sampling == (case[0] in [each[0] for each in RANDOM_CASES])
    return zip(ours.values(), litert_answers(content, columns, delegates=False), strict=True)


def test_every_op_has_a_case():
    assert {case[0] for case in CASES + RANDOM_CASES} == LOWERINGS.keys()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_op_answers_as_in_litert(case, tmp_path):
    for ours, theirs in both_answers(case, tmp_path):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
        else:
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("case", RANDOM_CASES, ids=lambda case: case[0])
def test_draws_have_litert_s_distribution(case, tmp_path):
    ((ours, theirs),) = both_answers(case, tmp_path)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    for point in np.quantile(theirs, [0.05, 0.25, 0.5, 0.75, 0.95]):
        assert np.mean(ours <= point) == pytest.approx(np.mean(theirs <= point), abs=0.04)


@pytest.mark.parametrize("index", [-1, 5, 2**40])
def test_an_index_out_of_range_fails(index, tmp_path):
    model, _ = one_op("GATHER", [weights(5), integers(1)], options("Gather"), np.float32)
    (tmp_path / "model.tflite").write_bytes(packed(model))
    with pytest.raises(EvaluationError, match=r"index is not in \[0, 5\) \(GATHER y0\)"):
        ModelEvaluator(tmp_path).evaluate_batch({"x1": [[index]]})


def test_weights_may_follow_the_flatbuffer(tmp_path):
    model, columns = one_op("MUL", [floats(3), factors := weights(3)], options("Mul"))
    vars(model.buffers[1]).update(data=None, offset=4096, size=factors.nbytes)
    (tmp_path / "model.tflite").write_bytes(packed(model).ljust(4096, b"\0") + factors.tobytes())
    assert (ModelEvaluator(tmp_path).evaluate_batch(columns)["y0"] == columns["x0"] * factors).all()


def test_the_docs_list_every_op(root):
    section = (root / "docs/engines.md").read_text().split("## TFLite ops")[1].split("\n## ")[0]
    assert set(re.findall(r"`([A-Z0-9_]+)`", section)) == LOWERINGS.keys()
