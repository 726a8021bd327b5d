"""Small policies whose right explanation is known, and events for them."""

import numpy as np
import pytest
from small_models import save_function

from tfutils import ModelEvaluator

WIDTH = 5


@pytest.fixture(scope="session")
def make_policy(tmp_path_factory):
    def make(decision, function, inputs, **options):
        folder = tmp_path_factory.mktemp("policy")
        return ModelEvaluator(save_function(folder, lambda x: {decision: function(x)}, inputs), **options)

    return make


@pytest.fixture(scope="session")
def calls():
    random = np.random.default_rng(1)
    return {name: random.integers(0, 200, (600, 1)) for name in ("size", "callee_users", "depth", "noise")}


@pytest.fixture(scope="session")
def rule():
    """Works on arrays and on tensors. `noise` is read, but is never large enough to count."""
    return lambda x: ((x["size"] + x["noise"] // 1000 < 100) & (x["callee_users"] < 170)) | (x["depth"] > 190)


@pytest.fixture(scope="session")
def inliner(tf, make_policy, calls, rule):
    inputs = dict.fromkeys([*calls, "unread"], (tf.int64, [1]))
    return make_policy("inlining_decision", lambda x: tf.cast(rule(x), tf.int64), inputs)


@pytest.fixture(scope="session")
def evictions():
    random = np.random.default_rng(2)
    mask = random.random((400, 1, WIDTH)) < 0.6
    mask[np.arange(400), 0, random.integers(0, WIDTH - 1, 400)] = True
    return {
        "mask": mask.astype(np.int64),
        "weight": (random.uniform(0.1, 1, mask.shape) * mask).astype(np.float32),
        "is_legal": mask.astype(np.float32),
    }


@pytest.fixture(scope="session")
def evictor(tf, make_policy):
    """Evicts the lightest. `is_legal` would sway it only in an event that could not occur."""

    def lightest(x):
        return tf.argmax(tf.where(x["mask"] == 1, 9 * x["is_legal"] - x["weight"], -99.0), axis=1)

    types = {"mask": tf.int64, "weight": tf.float32, "is_legal": tf.float32}
    return make_policy("index_to_evict", lightest, {name: (kind, [1, WIDTH]) for name, kind in types.items()})
