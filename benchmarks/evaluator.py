"""ModelEvaluator beside LiteRT and TensorFlow, over real events.

python benchmarks/evaluator.py [calls|start|tflite]
"""

import compileall
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from functools import partial
from pathlib import Path
from timeit import Timer

import numpy as np
from timing import SHARED, best_seconds, report

import tfutils
from tfutils import ModelEvaluator, read_log

TARGETS = {"inliner": (20, 20, 25), "eviction": (6, 5, 15)}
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


def litert(file):
    """An interpreter, the index of each of its inputs by feature, and that of the decision."""
    from ai_edge_litert.interpreter import Interpreter

    peer = Interpreter(str(file))
    peer.allocate_tensors()
    slots = {
        item["name"].removeprefix("action_").removesuffix(":0"): item["index"]
        for item in peer.get_input_details()
    }
    return peer, slots, peer.get_output_details()[0]["index"]


def calls(name):
    model = ModelEvaluator(SHARED / "policies" / name, engine="native")
    decision = model.output_specs[0].name
    episodes = list(read_log(SHARED / "logs" / f"{name}.log"))
    records = np.concatenate([episode.to_records() for episode in episodes])
    load = model.inputs.bind(records.dtype)
    peer, slots, output = litert(SHARED / "policies" / name / "model.tflite")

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
            decide(event)

    decide = model.decider(records.dtype)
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
        report(f"{name}: evaluate_batch, {len(episodes)} episodes", in_episodes, peer_time, "us", 10)
    report(f"{name}: a new record to a Python number", per_row(each_event), peer_time, "us", TARGETS[name][2])
    assert list(map(decide, events)) == model.evaluate_batch(whole)[decision].ravel().tolist()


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


def tflite_decisions(file, records):
    model = ModelEvaluator(file)
    load, (peer, slots, output) = model.inputs.bind(records.dtype), litert(file)
    (batch,) = model.evaluate_batch(records).values()
    differing = 0
    for record, in_batch in zip(records, batch, strict=True):
        load(record.tobytes())
        for feature, slot in slots.items():
            peer.set_tensor(slot, model.inputs[feature].copy())
        peer.invoke()
        differing += not model.evaluate()[0].item() == in_batch.item() == peer.get_tensor(output).item()
    print(f"{file.parent.name}: {differing} of {len(records):,} decisions differ from LiteRT's", flush=True)
    assert not differing


def tflite(name):
    """A policy's model.tflite: against LiteRT's decisions, the SavedModel's speed and TensorFlow's start."""
    folder = SHARED / "policies" / name
    records = np.concatenate([episode.to_records() for episode in read_log(SHARED / "logs" / f"{name}.log")])
    for file in sorted(SHARED.glob(f"*/*{name}/model.tflite")):
        tflite_decisions(file, records)

    models = [ModelEvaluator(path, engine="native") for path in (folder / "model.tflite", folder)]
    events, whole = [record.tobytes() for record in records], tfutils.Episode.from_records(records)

    def each_event(model):
        load = model.inputs.bind(records.dtype)
        for event in events:
            load(event)
            model.evaluate()[0]

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # so that this thread's CPU time is all the work
    for label, work in (("each event", each_event), ("batch", lambda model: model.evaluate_batch(whole))):
        timers = [Timer(partial(work, model), timer=time.thread_time) for model in models]
        seconds = np.min([[timer.timeit(1) for timer in timers] for _ in range(30)], axis=0)
        report(f"{name}: TFLite beside the SavedModel, {label}", *seconds / len(records) * 1e6, "us", 0.95)
    os.sched_setaffinity(0, cores)

    rounds = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as cache:
            runs = (OURS, folder / "model.tflite"), (TENSORFLOW, folder)
            rounds.append([new_process(script, path, cache)[0] for script, path in runs])
    report(f"{name}: TFLite to first answer, not cached", *np.min(rounds, axis=0), "s", 5)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["calls", "start", "tflite"]:
        if part == "start":
            for folder in (Path(tfutils.__file__).parent, sysconfig.get_path("purelib")):
                compileall.compile_dir(folder, quiet=2)
        for policy in TARGETS:
            {"calls": calls, "start": start, "tflite": tflite}[part](policy)
