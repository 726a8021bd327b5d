import math
import sys
from importlib import import_module
from importlib.util import find_spec
from unittest.mock import MagicMock

import numpy as np
import pytest

from tfutils.errors import SpecError
from tfutils.pipeline import Quantiles

BOUNDARIES = [0, 0, 0, 0.1, 1, 1, 2.5, 2**24 + 2, 2**40]
VALUES = {
    "float32": [-0.5, -0.0, 0.1, 1, 2.4999, 2.5, 1e30, math.nan, math.inf, -math.inf],
    "float64": [0.1, float(np.float32(0.1)), 1 - 1e-12, 1, math.nan],
    "int64": [0, 1, 2, 3, 2**24 + 1, 2**40 - 1, 2**63 - 1],
    "int32": [0, 1, 2**24 + 1, 2**24 + 2],
}


@pytest.fixture
def feature_ops(tf, require, monkeypatch):
    """ml-compiler-opt's own layer. It imports TF-Agents for annotations alone."""
    require(find_spec("compiler_opt"), "ml-compiler-opt is not installed")
    for name in ("tf_agents", "tf_agents.typing"):
        monkeypatch.setitem(sys.modules, name, MagicMock())
    return import_module("compiler_opt.rl.feature_ops")


@pytest.mark.parametrize("dtype", VALUES)
@pytest.mark.parametrize(
    ("sqrt", "z_score", "log"), [(True, True, False), (False, False, False), (False, True, True)]
)
def test_equals_ml_compiler_opt(tf, feature_ops, dtype, sqrt, z_score, log):
    boundaries = list(map(float, BOUNDARIES))
    before = (lambda x: tf.math.log(x + 0.1)) if log else None
    layer = feature_ops.get_normalize_fn(boundaries, sqrt, z_score, preprocessing_fn=before)
    values = np.array([VALUES[dtype]], dtype)
    step = Quantiles(boundaries, sqrt=sqrt, z_score=z_score, log=log)
    for ours in (step(values), step(tf.constant(values)).numpy()):
        np.testing.assert_allclose(ours, layer(values).numpy(), rtol=1e-5, atol=1e-6, strict=True)


def test_takes_the_types_that_bucketize_does_not(tf):
    values = np.array([0, 200], np.uint8)
    step = Quantiles([1, 100], sqrt=False, z_score=False)
    assert step(values).tolist() == step(tf.constant(values)).numpy().tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("content", [b"1\n2.5\n", b"\xef\xbb\xbf1.0\r\n2.5\r\n\r\n", b" 1e0 \n\n+2.5"])
def test_reads_buckets_as_people_save_them(tmp_path, content):
    (tmp_path / "a.buckets").write_bytes(content)
    assert Quantiles.load(tmp_path / "a.buckets", sqrt=False) == Quantiles([1, 2.5], sqrt=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "one or more"),
        (b"1\n2,5\n", "line 2 is '2,5'"),
        (b"2\n1\n", "1.0 follows 2.0"),
        (b"1\nnan\n", "holds nan"),
        (b"1\n1e39\n", "out of range for float"),
        ("1\n".encode("utf-16"), "not UTF-8"),
        pytest.param(b"1\n" * 3_000_000, "the limit is 4 MiB", id="huge"),
        (None, "No such file"),
    ],
)
def test_a_bad_buckets_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.buckets").write_bytes(content)
    with pytest.raises(SpecError, match=rf"a\.buckets: .*{message}"):
        Quantiles.load(tmp_path / "a.buckets")


def test_log_needs_boundaries_that_have_one():
    with pytest.raises(SpecError, match="no logarithm"):
        Quantiles([-5, 1], log=True)
