"""ModelEvaluator beside LiteRT and TensorFlow, over real events.

python benchmarks/evaluator.py [calls|start]
"""

import compileall
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import SHARED, best_seconds, report

import tfutils
from tfutils import ModelEvaluator, read_log

TARGETS = {"inliner": (20, 20), "eviction": (6, 5)}
SAMPLED_EVENTS, CALLS_PER_EVENT = 200, 100

OURS = """
import sys, tfutils
tfutils.ModelEvaluator(sys.argv[1], engine="native").evaluate()[0]
"""
TENSORFLOW = """
import sys, numpy as np, tensorflow as tf
session = tf.compat.v1.Session(graph=tf.Graph())
signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], sys.argv[1]).signature_def["action"]
feeds = {
    t.name: np.zeros([d.size for d in t.tensor_shape.dim], tf.as_dtype(t.dtype).as_numpy_dtype)
    for t in signature.inputs.values()
}
session.run([t.name for t in signature.outputs.values()], feeds)
"""
# A child's ru_maxrss starts from its parent's, so the child reads its own peak.
PEAK_KILOBYTES = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def calls(name):
    from ai_edge_litert.interpreter import Interpreter

    model = ModelEvaluator(SHARED / "policies" / name, engine="native")
    decision = model.output_specs[0].name
    episodes = list(read_log(SHARED / "logs" / f"{name}.log"))
    records = np.concatenate([episode.to_records() for episode in episodes])
    load = model.inputs.bind(records.dtype)

    peer = Interpreter(str(SHARED / "policies" / name / "model.tflite"))
    peer.allocate_tensors()
    slots = {
        item["name"].removeprefix("action_").removesuffix(":0"): item["index"]
        for item in peer.get_input_details()
    }
    output = peer.get_output_details()[0]["index"]

    def ours():
        for _ in range(CALLS_PER_EVENT):
            model.evaluate()[decision]

    def theirs():
        for _ in range(CALLS_PER_EVENT):
            peer.invoke()
            peer.get_tensor(output)

    totals = np.zeros(2)
    for index in np.linspace(0, len(records) - 1, SAMPLED_EVENTS, dtype=int):
        load(records[index : index + 1].tobytes())
        for feature, slot in slots.items():
            peer.set_tensor(slot, model.inputs[feature].copy())
        totals += best_seconds(ours, theirs, rounds=3)
        assert model.evaluate()[decision] == peer.get_tensor(output)
    our_time, peer_time = totals / (SAMPLED_EVENTS * CALLS_PER_EVENT) * 1e6
    report(f"{name}: evaluate() and read the decision", our_time, peer_time, "us", TARGETS[name][0])

    def per_row(work):
        return best_seconds(work, rounds=30)[0] / len(records) * 1e6

    def each_event():
        for event in events:
            load(event)
            model.evaluate()[decision]

    whole, events = tfutils.Episode.from_records(records), [record.tobytes() for record in records]
    cores = os.sched_getaffinity(0)
    report(
        f"{name}: evaluate_batch, {len(cores)} cores",
        per_row(lambda: model.evaluate_batch(whole)),
        peer_time,
        "us",
    )
    os.sched_setaffinity(0, {min(cores)})
    report(
        f"{name}: evaluate_batch, 1 core",
        per_row(lambda: model.evaluate_batch(whole)),
        peer_time,
        "us",
        TARGETS[name][1],
    )
    os.sched_setaffinity(0, cores)
    if len(episodes) > 1:
        in_episodes = per_row(lambda: [model.evaluate_batch(episode) for episode in episodes])
        report(f"{name}: evaluate_batch, {len(episodes)} episodes", in_episodes, peer_time, "us")
    report(f"{name}: also loading a new event for each call", per_row(each_event), peer_time, "us")


def new_process(script, model, cache):
    started = time.perf_counter()
    command = [sys.executable, "-c", script + PEAK_KILOBYTES, model]
    done = subprocess.run(
        command, env=os.environ | {"TFUTILS_CACHE_DIR": cache}, capture_output=True, check=True
    )
    return time.perf_counter() - started, int(done.stdout) / 1000


def start(name):
    model, rounds = SHARED / "policies" / name, []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([new_process(script, model, cache) for script in (TENSORFLOW, OURS, OURS)])
    peer, cold, warm = np.min(rounds, axis=0)
    report(f"{name}: new process to first answer, cached", warm[0], peer[0], "s", 10)
    report(f"{name}: its peak memory (limit 120 MB)", warm[1], peer[1], "MB")
    report(f"{name}: the same, not cached", cold[0], peer[0], "s", 0.67)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["calls", "start"]:
        if part == "start":
            for folder in (Path(tfutils.__file__).parent, sysconfig.get_path("purelib")):
                compileall.compile_dir(folder, quiet=2)
        for policy in TARGETS:
            {"calls": calls, "start": start}[part](policy)
