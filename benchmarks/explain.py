"""`tfutils explain`: planted features, exact Shapley values, the time of a log, and one event beside SHAP.

The peer is ml-compiler-opt's way: SHAP's KernelExplainer, calling the TensorFlow signature a row at a time,
against an all-zero background.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shap
from timing import SHARED, best_seconds, report

from tfutils import Episode, ModelEvaluator, read_log
from tfutils.learning import explain
from tfutils.learning.explaining.events import Events
from tfutils.learning.explaining.one_event import explain_event
from tfutils.learning.explaining.subject import Subject
from tfutils.llvm.hosting.advisors import INLINER
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
POLICY, LOG = SHARED / "policies/inliner", SHARED / "logs/inliner.log"
PLANTED = {"callee_users": 1.0, "callsite_height": 0.8, "caller_basic_block_count": -0.9}
EVENT, SAMPLES = 100, 2**13


def check(claim: str, holds: bool) -> None:
    print(f"{claim}: {'met' if holds else 'MISSED'}", flush=True)


def network(folder: Path, columns: dict[str, np.ndarray]) -> ModelEvaluator:
    """A policy that reads all these features, and weighs the planted ones far above the rest."""
    squashed = np.arcsinh(np.hstack(list(columns.values())))
    middle, scale = squashed.mean(axis=0), np.maximum(squashed.std(axis=0), 0.5)
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.1, (len(columns), 16)) + [[PLANTED.get(name, 0)] for name in columns]

    def decide(inputs):
        matrix = tf.cast(tf.stack([inputs[name] for name in columns], axis=1), tf.float32)
        squashed = tf.sign(matrix) * tf.math.log(tf.abs(matrix) + tf.sqrt(matrix * matrix + 1))
        hidden = tf.tanh((squashed - middle) / scale @ weights.astype(np.float32))
        return {"inlining_decision": tf.cast(tf.reduce_sum(hidden, axis=1) > 0, tf.int64)}

    module = tf.Module()
    signature = {name: tf.TensorSpec([1], tf.int64, name) for name in columns}
    module.call = tf.function(decide, input_signature=[signature], autograph=False)
    tf.saved_model.save(module, str(folder), module.call)
    return ModelEvaluator(folder)


def planted_features(folder: Path, columns: dict[str, np.ndarray]) -> None:
    top = explain(network(folder, columns), columns).features[:4]
    listing = ", ".join(f"{each.name} {each.changed:.1%}" for each in top)
    check(
        f"Planted features rank first of {len(columns)} ({listing})", {e.name for e in top[:3]} == {*PLANTED}
    )


def exact_values(folder: Path, columns: dict[str, np.ndarray]) -> None:
    names = [*PLANTED, "cost_estimate", "threshold", "call_penalty", "caller_users", "edge_count"]
    small = {name: columns[name][::10] for name in names}
    model, matrix = network(folder, small), np.hstack(list(small.values()))

    def decide(rows):
        batch = dict(zip(names, rows.T.astype(np.int64), strict=True))
        return model.evaluate_batch(batch)["inlining_decision"].ravel().astype(float)

    background = shap.maskers.Independent(matrix, max_samples=len(matrix))
    expected = dict(zip(names, shap.ExactExplainer(decide, background)(matrix[7:8]).values[0], strict=True))
    for kind, samples, allowed in (("Exact", 2**18, 1e-9), ("Sampled", 2**17, 0.01)):
        event = explain(model, small, event=7, samples=samples).event
        error = max(abs(each.shapley - expected[each.name]) for each in event.contributions)
        is_right = error < allowed and event.is_exact == (kind == "Exact")
        check(f"{kind} Shapley values are within {allowed} of SHAP's exact ones ({error:.2g})", is_right)


def whole_log(folder: Path) -> None:
    for extra in ([], ["--event", str(EVENT)], ["--html", str(folder / "page.html")]):
        command = [sys.executable, "-m", "tfutils", "explain", POLICY, LOG, *extra]
        (seconds,) = best_seconds(lambda words=command: subprocess.check_output(words), rounds=3)
        check(f"{' '.join(['tfutils explain', *extra[:1]])} is under 2 s ({seconds:.2f} s)", seconds < 2)


def one_event(columns: dict[str, np.ndarray]) -> None:
    model = ModelEvaluator(POLICY)
    names = list(model.needed_inputs)
    # The graph loader needs no tensorflow-probability, and a callable is quicker than an eager signature.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(POLICY)).signature_def[
            "action"
        ]
        feeds = [f"action_{name}:0" for name in names]
        others = [each for each in signature.inputs.values() if each.name not in feeds]
        zeros = [np.zeros(1, tf.as_dtype(each.dtype).as_numpy_dtype) for each in others]
        (output,) = signature.outputs.values()
        run = session.make_callable(output.name, feeds + [each.name for each in others])

        def decide(rows):
            return np.array([run(*row, *zeros)[0] for row in rows.astype(np.int64)[:, :, None]], float)

        explainer = shap.KernelExplainer(decide, np.zeros((1, len(names))))
        row = np.hstack([columns[name][EVENT] for name in names])

        def race(work: str, asked: int | str, ours: Callable[[int], object]) -> None:
            (peer,) = best_seconds(lambda: explainer.shap_values(row, nsamples=asked, silent=True), rounds=1)
            samples = explainer.nsamplesRun  # fewer than asked for, if that already covers every subset
            (seconds,) = best_seconds(lambda: ours(samples), rounds=5)
            report(f"{work}, {samples:,} samples", seconds, peer, "s", 50)

        def event_alone(samples: int) -> None:
            subject = Subject(model, Events([Episode(columns)]), INLINER, 0)
            explain_event(subject, [EVENT], samples, np.random.default_rng(0))

        race("One event and its flips", "auto", event_alone)
        race(
            "The same and the log's ranking",
            SAMPLES,
            lambda n: explain(model, columns, event=EVENT, samples=n),
        )


if __name__ == "__main__":
    (episode,) = read_log(LOG)
    features = {name: column for name, column in episode.items() if name != "inlining_default"}
    with tempfile.TemporaryDirectory() as scratch:
        planted_features(Path(scratch, "planted"), features)
        exact_values(Path(scratch, "small"), features)
        whole_log(Path(scratch))
    one_event(features)
