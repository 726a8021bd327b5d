"""`engine="auto"` beside TensorFlow's session callable as models grow.

python benchmarks/scaling.py [NAME...]
"""

import itertools
import os
import sys
import tempfile
import time
import tracemalloc

import numpy as np
from timing import best_seconds, report

from tfutils import ModelEvaluator
from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
from tensorflow.core.protobuf.config_pb2 import CallableOptions  # noqa: E402

BATCH = 4096
NETWORKS = {
    "1k": [20, 32, 10],
    "10k": [50, 100, 50, 2],
    "100k": [100, 256, 256, 33],
    "1M": [300, 700, 700, 400, 10],
    "5M": [1000, 1500, 1500, 800, 10],
    "20M": [2048, 3000, 3000, 1600, 10],
    "deep": [64] * 250,
}


def save_network(folder, widths):
    random, module = np.random.default_rng(0), tf.Module()
    module.layers = [
        [
            tf.Variable(random.standard_normal(shape, np.float32) * (2 / rows) ** 0.5)
            for shape in [(rows, columns), columns]
        ]
        for rows, columns in itertools.pairwise(widths)
    ]

    @tf.function(input_signature=[tf.TensorSpec([None, widths[0]], name="x")], autograph=False)
    def call(x):
        for weights, bias in module.layers:
            x = tf.nn.relu(tf.nn.bias_add(x @ weights, bias))
        return {"y": x}

    tf.saved_model.save(module, folder, call)


def session_callable(session, folder):
    signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder).signature_def[
        "serving_default"
    ]
    options = CallableOptions(feed=[signature.inputs["x"].name], fetch=[signature.outputs["y"].name])
    return session._make_callable_from_options(options)


def compare(name, folder, session):
    with session.graph.as_default():
        peer = session_callable(session, folder)
    started = time.perf_counter()
    model = ModelEvaluator(folder)
    seconds = time.perf_counter() - started
    os.environ["TFUTILS_CACHE_DIR"] += "/again"
    tracemalloc.start()
    ModelEvaluator(folder)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(
        f"{name}: the {model.engine} engine; compiling took {seconds:.2f} s and {megabytes:.0f} MB in Python"
    )

    rows = np.random.default_rng(1).standard_normal((BATCH, NETWORKS[name][0]), np.float32)
    first = model.inputs["x"] = rows[:1]
    np.testing.assert_allclose(
        model.evaluate_batch({"x": rows})["y"][:, 0], peer(rows)[0], rtol=1e-3, atol=1e-3
    )
    times = best_seconds(
        lambda: [model.evaluate() for _ in range(20)], lambda: [peer(first) for _ in range(20)]
    )
    report(f"{name}: batch 1", *(each / 20 * 1e6 for each in times), "us", 1 / 1.1)

    def on(cores):
        def run():
            for thread in os.listdir("/proc/self/task"):
                os.sched_setaffinity(int(thread), cores)
            started = time.perf_counter()
            model.evaluate_batch({"x": rows})
            return time.perf_counter() - started

        return run

    times = best_seconds(lambda: model.evaluate_batch({"x": rows}), lambda: peer(rows))
    report(f"{name}: batch {BATCH}", *(each * 1e3 for each in times), "ms", 1 / 1.1)
    if times[0] > 2e-3:
        cores = os.sched_getaffinity(0)
        one, every = np.min([[on({min(cores)})(), on(cores)()] for _ in range(7)], axis=0) * 1e3
        report(f"{name}: batch {BATCH} on {len(cores)} cores, beside ours on 1", every, one, "ms", 1.7)


if __name__ == "__main__":
    for network in sys.argv[1:] or NETWORKS:
        with (
            tempfile.TemporaryDirectory() as scratch,
            tf.compat.v1.Session(graph=tf.Graph()).as_default() as session,
        ):
            os.environ["TFUTILS_CACHE_DIR"] = f"{scratch}/cache"
            save_network(f"{scratch}/model", NETWORKS[network])
            compare(network, f"{scratch}/model", session)
            session.close()
