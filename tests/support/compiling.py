"""Tiny sources, a stand-in compiler for protocol faults, and an independent host that uses TensorFlow."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

TFUTILS = [sys.executable, "-m", "tfutils"]

# Calls that the heuristic both takes and refuses, and more live values than there are registers.
SOURCE = """\
int sink(int);
static int scale(int x, int n) { int s = 0; for (int i = 0; i < n; i++) s += sink(x * i + SALT); return s; }
static int twice(int x) { return x + x; }
int one_SALT(int x) { return scale(x, 3) + twice(x); }
int two_SALT(int x) { return scale(twice(x), x) + scale(x, 9); }
int crowded_SALT(int *p) {
  int a = sink(p[0]), b = sink(p[1]), c = sink(p[2]), d = sink(p[3]), e = sink(p[4]);
  int f = sink(p[5]), g = sink(p[6]), h = sink(p[7]), i = sink(8), j = sink(9);
  for (int k = 0; k < p[9]; k++) {
    a += sink(b * j); b ^= sink(c + i); c += d * e; d -= sink(f); e += g;
    f *= h; g += a; h ^= b; i += sink(j); j += c;
  }
  return a + b + c + d + e + f + g + h + i + j;
}
"""

CHANNEL_FLAGS = {
    "inliner": ("-enable-ml-inliner=release", "-inliner-interactive-channel-base"),
    "eviction": ("-regalloc-enable-advisor=release", "-regalloc-evict-interactive-channel-base"),
}


def write_source(path, salt=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    callers = "".join(
        f"int more_{salt}_{n}(int x) {{ return scale(x, {n + 20}); }}\n" for n in range(salt - 1)
    )
    path.write_text(SOURCE.replace("SALT", str(salt)) + callers)
    return path


def write_program():
    """Sources in the current folder, for a program that exits with 0."""
    write_source(Path("a.c"), salt=1)
    write_source(Path("b.c"), salt=2)
    Path("main.c").write_text(
        "int one_1(int), one_2(int); int sink(int x) { return x; }\n"
        "static int is(int x, int y) { return x == y; }\n"
        "int main(int n, char **v) { return !is(one_1(n + 1), 13) || !is(one_2(n + 1), 16); }\n"
    )
    return ["main.c", "a.c", "b.c"]


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def text_size(path):
    return int(subprocess.check_output(["llvm-size-22", path], text=True).splitlines()[1].split()[0])


def channel_flags(advisor, base):
    enabling, channel = CHANNEL_FLAGS[advisor]
    return ["-mllvm", enabling, "-mllvm", f"{channel}={base}"]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def processes_naming(text):
    """The live processes with this text in their command line."""
    found = psutil.process_iter(["cmdline"])
    return [process for process in found if str(text) in " ".join(process.info["cmdline"] or ())]


def host_with_tensorflow(tf, model, advisor, command):
    """Shares no code with tfutils. Gives the decisions."""
    decisions = []
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(tf.compat.v1.Session(graph=tf.Graph()))
        signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(model)).signature_def[
            "action"
        ]
        decision = json.loads(Path(model, "output_spec.json").read_text())[0]["tensor_spec"]
        feed = {
            info.name: np.zeros([max(size.size, 1) for size in info.tensor_shape.dim])
            for info in signature.inputs.values()
        }
        base = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "channel")
        os.mkfifo(f"{base}.in")
        os.mkfifo(f"{base}.out")
        compiler = subprocess.Popen([*command, *channel_flags(advisor, base)])
        stack.callback(compiler.kill)
        replies = stack.enter_context(open(f"{base}.in", "wb", buffering=0))
        questions = stack.enter_context(open(f"{base}.out", "rb"))
        features = json.loads(questions.readline())["features"]
        for line in questions:
            if "observation" not in json.loads(line):
                continue
            for feature in features:
                dtype = np.dtype({"int64_t": np.int64, "float": np.float32}[feature["type"]])
                value = np.frombuffer(questions.read(np.prod(feature["shape"]) * dtype.itemsize), dtype)
                if (name := f"action_{feature['name']}:0") in feed:
                    feed[name] = value.reshape(feed[name].shape)
            questions.readline()
            decisions.append(session.run(f"{decision['name']}:{decision['port']}", feed).item())
            replies.write(np.int64(decisions[-1]).tobytes())
        assert compiler.wait() == 0
    return decisions
