"""Batching beside tf.data, its memory over ten million rows, and what a fused featurizer costs."""

import subprocess
import sys
import tempfile
from collections import deque
from itertools import pairwise

import numpy as np
from timing import SHARED, best_seconds, report

from tfutils import ModelEvaluator, TensorSpec, read_log
from tfutils.pipeline import Feature, Normalize, StepFeaturizer, batch
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
random = np.random.default_rng(0)
(INLINER,) = read_log(SHARED / "logs/inliner.log")

MEMORY_SCRIPT = """
import re
from tfutils.pipeline import batch

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

rows = ({"id": n, "weight": n / 7} for n in range(10_000_000))
for index, _ in enumerate(batch(rows, 1000)):
    if index == 99:
        early = peak()
print(f"peak memory after 100,000 rows {early:.1f} MB, after ten million {peak():.1f} MB")
"""


def race(work, row_count, ours, dataset):
    seconds = best_seconds(lambda: deque(ours(), 0), lambda: deque(dataset, 0), rounds=3)
    report(work, *(each / row_count * 1e6 for each in seconds), "µs", target=2)


def race_rows(work, rows, size=32, padded=False):
    def spec(value):
        array = np.asarray(value)
        return tf.TensorSpec([None] * array.ndim if padded else array.shape, array.dtype)

    signature = {name: spec(value) for name, value in rows[0].items()}
    dataset = tf.data.Dataset.from_generator(lambda: iter(rows), output_signature=signature)
    dataset = dataset.padded_batch(size) if padded else dataset.batch(size)
    race(f"batch, rows: {work}", len(rows), lambda: batch(iter(rows), size, pad=padded), dataset)


def python_rows():
    race_rows("two numbers", [{"id": n, "weight": n / 7} for n in range(5000)])
    race_rows("39 inliner features", [{name: INLINER[name][n] for name in INLINER} for n in range(1000)])
    race_rows("a list of 64 floats", [{"x": random.random(64).tolist()} for _ in range(3000)])
    lengths = random.integers(1, 128, 3000)
    race_rows("padded lists", [{"ids": list(range(n)), "label": 1} for n in lengths], padded=True)
    race_rows("padded arrays", [{"ids": np.arange(n), "label": 1} for n in lengths], padded=True)
    race_rows("padded matrices", [{"x": np.ones((n, 64), np.float32)} for n in lengths], padded=True)


def log_columns():
    for name in ("inliner", "eviction", "priority"):
        episodes = list(read_log(SHARED / f"logs/{name}.log"))
        (columns,) = batch(episodes, 10**6)
        count = sum(map(len, episodes))
        for size in (32, 1024):
            dataset = tf.data.Dataset.from_tensor_slices(columns).batch(size)
            work = f"batch, {name} log, {len(episodes)} episode(s), size {size}"
            race(work, count, lambda rows=episodes, size=size: batch(rows, size), dataset)


def save_network(folder, widths):
    """Dense layers of the size of LLVM's inlining policy, over float inputs of these widths."""
    sizes = [sum(widths.values()), 40, 40, 20, 2]
    layers = [random.normal(size=shape).astype(np.float32) for shape in pairwise(sizes)]

    @tf.function(
        input_signature=[{name: tf.TensorSpec([1, n], tf.float32, name) for name, n in widths.items()}]
    )
    def network(inputs):
        values = tf.concat(list(inputs.values()), 1)
        for weights in layers[:-1]:
            values = tf.nn.relu(values @ weights + weights[0])
        return {"decision": tf.argmax(values @ layers[-1], 1)}

    tf.saved_model.save(tf.Module(), folder, network)


def fusing(work, widths, raw_type):
    featurizer = StepFeaturizer(
        Feature(TensorSpec(name, raw_type, [n]), [Normalize(random.normal(size=n), random.uniform(1, 9, n))])
        for name, n in widths.items()
    )
    with tempfile.TemporaryDirectory() as folder:
        save_network(folder, widths)
        models = [ModelEvaluator(folder, engine="native", featurizer=each) for each in (featurizer, None)]

    def calls(model):
        for name in widths:
            model.inputs[name] = random.integers(1, 100, widths[name])
        evaluate = model.evaluate
        return lambda: [evaluate() and None for _ in range(2000)]

    fused, plain = (seconds / 2000 * 1e6 for seconds in best_seconds(*map(calls, models), rounds=100))
    verdict = "met" if fused <= 1.2 * plain else "MISSED"
    report(f"normalised evaluate(), {work}", fused, plain, "µs")
    print(f"  adds {fused / plain - 1:.0%} (target at most 20%: {verdict})")


def fused_featurizers():
    fusing("38 floats", {f"x{n}": 1 for n in range(38)}, "float")
    fusing("38 int64s", {f"x{n}": 1 for n in range(38)}, "int64_t")
    fusing("one input of 70", {"x": 70}, "float")


def memory():
    subprocess.run([sys.executable, "-c", MEMORY_SCRIPT], check=True)


if __name__ == "__main__":
    for part in (python_rows, log_columns, fused_featurizers, memory):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
