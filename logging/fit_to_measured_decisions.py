"""Fits a Keras model to the decisions that `tfutils train --data` measured, and judges it on a build.

    tfutils train build/ -o policy --data measured.parquet
    python logging/fit_to_measured_decisions.py measured.parquet policy other_policy build/

The log has only the decisions that were worth a trial, so the rest are learned from the trained policy.
"""

import argparse
import tempfile
from pathlib import Path

import keras
import numpy as np

from tfutils import Episode, export_policy, read_log
from tfutils.llvm import collect, compare
from tfutils.llvm.report import as_text

DECISION = "inlining_decision"
FEATURES = [
    *("cost_estimate", "callee_users", "callee_basic_block_count", "is_callee_avail_external"),
    *("call_penalty", "callsite_cost", "unsimplified_common_instructions", "last_call_to_static_bonus"),
]
USUAL_BYTES, MOST_BYTES = 10, 300  # the weight of a decision that was not measured, and the most of any


def matrix(episode):
    return np.stack([episode[name].ravel() for name in FEATURES], axis=1).astype(np.float32)


def fitted_model(measured, usual, epochs):
    saved = measured.rewards.ravel()
    # Where a decision cost bytes, the opposite one was right.
    right = (measured[DECISION].ravel() != 0) == (saved > 0)
    features = np.concatenate([matrix(measured), matrix(usual)])
    targets = np.concatenate([right, usual[DECISION].ravel() != 0]).astype(np.float32)
    weights = np.concatenate([np.minimum(abs(saved), MOST_BYTES), np.full(len(usual), USUAL_BYTES)])

    keras.utils.set_random_seed(0)
    inputs = keras.Input([len(FEATURES)])
    hidden = keras.ops.sign(inputs) * keras.ops.log(1 + keras.ops.abs(inputs))
    for width in (64, 32):
        hidden = keras.layers.Dense(width, activation="relu")(hidden)
    model = keras.Model(inputs, keras.layers.Dense(1)(hidden))
    model.compile(keras.optimizers.Adam(0.003), keras.losses.BinaryCrossentropy(from_logits=True))
    model.fit(
        features, targets, sample_weight=weights / weights.mean(), batch_size=256, epochs=epochs, verbose=0
    )
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="from tfutils train --data")
    parser.add_argument("trained", help="the policy of that run")
    parser.add_argument("folder", help="for the new policy")
    parser.add_argument("corpus", nargs="+")
    parser.add_argument("--compiler")
    parser.add_argument("--flags", default="")
    parser.add_argument("--program")
    parser.add_argument("--epochs", type=int, default=60)
    arguments = parser.parse_args()
    build = {"compiler": arguments.compiler, "flags": arguments.flags}

    with tempfile.TemporaryDirectory() as scratch:
        collect(arguments.corpus, Path(scratch, "usual.tfrecord"), arguments.trained, **build)
        usual = Episode.concatenate(read_log(Path(scratch, "usual.tfrecord")), "")
    measured = Episode.concatenate(read_log(arguments.data), "")
    print(f"{len(measured):,} measured decisions, of which {np.mean(measured.rewards > 0):.0%} saved bytes")

    model = fitted_model(measured, usual, arguments.epochs)
    export_policy(model, arguments.folder, FEATURES, inputs="matrix", output="logits", check_on=usual)
    print(
        as_text(
            compare(
                arguments.corpus, [arguments.folder, arguments.trained], program=arguments.program, **build
            )
        )
    )


if __name__ == "__main__":
    main()
