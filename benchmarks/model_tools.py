"""Looking at a model, and what is built on one: `python benchmarks/model_tools.py [PART...]`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import SHARED, best_seconds, report

from tfutils import Episode, ModelEvaluator, export_policy, read_log, write_log
from tfutils.learning import explain, score
from tfutils.pipeline import Cast, Feature, StepFeaturizer, batch
from tfutils.quiet_tensorflow import import_tensorflow

LLVM_POLICY, POLICIES = SHARED / "public/llvm12-inliner", SHARED / "policies"
(INLINER,) = read_log(SHARED / "logs/inliner.log")
DECISION = "inlining_decision"
SIZES = (100, len(INLINER), 10 * len(INLINER))

LOAD_SAVED_MODEL = """
import sys, tensorflow.compat.v1 as tf
tf.saved_model.loader.load(tf.Session(graph=tf.Graph()), ["serve"], sys.argv[1])
"""
LOAD_TFLITE = """
import sys
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(sys.argv[1])
interpreter.allocate_tensors()
interpreter.invoke()
"""
FIRST_ANSWER = "import sys, tfutils; tfutils.ModelEvaluator(sys.argv[1]).evaluate()"


def python(*words, cache=None):
    """A function that runs a new process."""
    environment = os.environ | ({"TFUTILS_CACHE_DIR": str(cache)} if cache else {})
    return lambda: subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)


def race(work, ours, peer, rounds=5, calls=1):
    rivals = (lambda rival=rival: [rival() and None for _ in range(calls)] for rival in (ours, peer))
    scale, unit = (1e6 / calls, "µs") if calls > 1 else (1e3, "ms")
    report(work, *(each * scale for each in best_seconds(*rivals, rounds=rounds)), unit)


def decided(count):
    events = INLINER[np.arange(count) % len(INLINER)]
    decisions = np.random.default_rng(0).integers(0, 2, (count, 1))
    return Episode(Episode({**events, DECISION: decisions}).to_records())


def commands(scratch):
    """The peer only loads the model with TensorFlow. A first look follows one evaluator of a copy."""
    (peer,) = best_seconds(python("-c", LOAD_SAVED_MODEL, LLVM_POLICY), rounds=1)
    for model in (LLVM_POLICY, POLICIES / "inliner"):
        for compiled in (model, *model.glob("model.tflite")):
            ModelEvaluator(compiled)
        copies = [shutil.copytree(model, scratch / f"{model.name}-{n}") for n in range(3)]
        for command, *options in (["inspect"], ["validate", "--kind", "inliner"]):
            runs = [python("-m", "tfutils", command, copy, *options) for copy in copies]
            for look in ("first", "later"):
                report(f"{command} {model.name}, {look}", min(best_seconds(*runs, rounds=1)), peer, "s")


def tflite(scratch):
    """From a new process to the first answer, against LiteRT."""
    for name in ("inliner", "eviction"):
        file = POLICIES / name / "model.tflite"
        ours, peer = python("-c", FIRST_ANSWER, file, cache=scratch), python("-c", LOAD_TFLITE, file)
        race(f"{name}/model.tflite, not cached", ours, peer, rounds=1)
        race(f"{name}/model.tflite, cached", ours, peer, rounds=3)


def scores(scratch):
    """The peer evaluates with tfutils too, and counts with pandas."""
    model = ModelEvaluator(LLVM_POLICY)

    def crosstab(episodes):
        pairs = [(each[DECISION], model.evaluate_batch(each)[DECISION]) for each in episodes]
        recorded, ours = (np.concatenate(side).ravel() for side in zip(*pairs, strict=True))
        return len(pd.DataFrame({"recorded": recorded, "model": ours}).value_counts())

    for count in SIZES:
        whole = decided(count)
        for episodes in ([whole], [whole[start : start + 20] for start in range(0, count, 20)]):
            work = f"score, {count:,} events in {len(episodes):,} episode(s)"
            race(work, lambda e=episodes: score(model, e), lambda e=episodes: crosstab(e), rounds=3)
        write_log(log := scratch / f"{count}.log", whole)
        evaluate = ("-m", "tfutils", "eval", LLVM_POLICY, log, "--json")
        start = python("-c", FIRST_ANSWER, LLVM_POLICY)
        race(f"eval --json, {count:,} events, against one answer", python(*evaluate), start, rounds=2)


def labels(scratch):
    names = list(INLINER)
    for count in SIZES:
        episode = decided(count)
        frame = episode.to_pandas()

        def frame_batches(frame=frame):
            x, y = frame[names].to_numpy(np.float32), frame[DECISION].to_numpy()
            return [(x[at : at + 256].copy(), y[at : at + 256].copy()) for at in range(0, len(x), 256)]

        for layout, rows in (("records", episode), ("columns", Episode.from_pandas(frame))):
            race(
                f"(x, y) in 256s from {layout}, {count:,} events",
                lambda rows=rows: list(batch(rows, 256, label=DECISION, features=names)),
                frame_batches,
            )


def predict(scratch):
    """The peer is `evaluate()`, after setting each input by name."""
    plain = ModelEvaluator(POLICIES / "inliner")
    specs = [spec for spec in INLINER.specs if spec.name in plain.inputs]
    model = ModelEvaluator(plain.path, featurizer=StepFeaturizer(Feature(s, [Cast(s.dtype)]) for s in specs))
    row = {spec.name: INLINER[spec.name][7].item() for spec in specs}
    arrays = {name: INLINER[name][7:8] for name in row}

    def by_name():
        plain.inputs.update(row)
        return plain.evaluate()

    for form, raw in (("a row", [row]), ("lists", {name: [row[name]] for name in row}), ("arrays", arrays)):
        race(f"predict, {len(row)} features as {form}", lambda r=raw: model.predict(r), by_name, calls=100)


def explanations(scratch):
    """The peer is only the 200,000 evaluations that a ranking of the whole log takes at least."""
    model, events = ModelEvaluator(LLVM_POLICY), decided(200_000)
    other = ModelEvaluator(POLICIES / "inliner/model.tflite")
    for count in SIZES:
        episode = decided(count)
        for name, options in (("", {}), (" event", {"event": 7}), (" against", {"against": other})):
            race(
                f"explain{name}, {count:,} events",
                lambda episode=episode, options=options: explain(model, episode, **options),
                lambda: model.evaluate_batch(events),
                rounds=1,
            )


def exports(scratch):
    """The peer is Keras's own export and TFLite's converter, which check nothing."""
    tf, names = import_tensorflow(), [name for name in INLINER if name != "inlining_default"]
    for width in (8, 40, 400):
        layers = [tf.keras.layers.Dense(size, "tanh") for size in (width, width, 2)]
        model = tf.keras.Sequential([tf.keras.Input((len(names),)), *layers])

        def converted(model=model, folder=str(scratch / f"peer-{width}")):
            model.export(folder, verbose=False)
            return tf.lite.TFLiteConverter.from_saved_model(folder).convert()

        def exported(model=model, folder=scratch / str(width)):
            export_policy(model, folder, names, inputs="matrix", output="logits")

        race(f"export_policy, {model.count_params():,} weights", exported, converted, rounds=1)


if __name__ == "__main__":
    for part in (commands, tflite, scores, labels, predict, explanations, exports):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))
