"""Makes testdata/policy and testdata/events.jsonl: `python testdata/make.py`.

The policy has the form of LLVM's inlining policies (bucketized features, dense layers, an argmax, and
TF-Agents' three extra inputs), with weights set so that it inlines small callees that have few users.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfutils import LoggedFeatureSpec, TensorSpec

HERE = Path(__file__).resolve().parent
BOUNDARIES = {
    "callee_basic_block_count": [1, 2, 2, 3, 5, 8, 13, 40],
    "callee_users": [1, 2, 2, 2, 3, 4, 8, 20],
    "nr_ctant_params": [0, 0, 0, 1, 1, 2, 3, 4],
}


class Policy(tf.Module):
    def __init__(self):
        self.hidden = tf.Variable([[1.0, 0.0], [0.75, 0.0], [0.0, 1.0]])
        self.scores = tf.Variable([[1.0, 0.0], [0.0, 0.5]])
        self.bias = tf.Variable([0.0, 0.5])

    @tf.function
    def action(self, **inputs):
        buckets = [tf.raw_ops.Bucketize(input=inputs[name], boundaries=at) for name, at in BOUNDARIES.items()]
        features = tf.cast(tf.stack(buckets, axis=1), tf.float32) / 8
        logits = tf.nn.relu(features @ self.hidden) @ self.scores + self.bias
        return {"inlining_decision": tf.argmax(logits, axis=1)}


def save_policy(folder):
    types = dict.fromkeys(BOUNDARIES, tf.int64) | {"discount": tf.float32, "reward": tf.float32}
    specs = {
        name: tf.TensorSpec([1], dtype, name) for name, dtype in (types | {"step_type": tf.int32}).items()
    }
    policy = Policy()
    shutil.rmtree(folder, ignore_errors=True)
    tf.saved_model.save(policy, str(folder), {"action": policy.action.get_concrete_function(**specs)})
    decision = LoggedFeatureSpec(TensorSpec("StatefulPartitionedCall", "int64_t", [1]), "inlining_decision")
    (folder / "output_spec.json").write_text(json.dumps([decision.to_dict()], indent=2) + "\n")


def save_events(path):
    random = np.random.default_rng(3)
    with path.open("w") as file:
        for _ in range(6):
            values = random.geometric([0.2, 0.4, 0.5]) - [0, 0, 1]
            event = dict(zip(BOUNDARIES, values.tolist(), strict=True))
            print(json.dumps(event | {"reward": int(random.integers(-8, 9)) / 4}), file=file)


if __name__ == "__main__":
    save_policy(HERE / "policy")
    save_events(HERE / "events.jsonl")
