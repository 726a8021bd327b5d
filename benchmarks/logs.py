"""The Logger and the log formats beside their peers.

    python benchmarks/logs.py [logger recording api dataset command cold]

The peer of `recording` and `cold` is the first release, which needs Numba for `cold`.
The two peers that loop over elements in Python would take minutes on the tenfold logs. Rows marked * hold
ours at ten times the size against their time per event at the usual size.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers_of_logs as peers
from timing import SHARED, best_seconds, report

import tfutils
from tfutils import Logger, read_log, write_log

ROOT = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "17f953c"
TARGETS = {  # inliner, eviction, priority
    "LLVM log to columns": (100, 20, 1),
    "LLVM log to TFRecord": (50, 20, 1),
    "TFRecord to columns": (2, 2, 1),
    "our text to columns": (50, 50, 1),
}


class Sample:
    """A real log, or that log several times over, in each format."""

    def __init__(self, name, times, folder):
        self.name, self.times = name, times
        episodes = list(read_log(SHARED / "logs" / f"{name}.log"))
        if len(episodes) == 1:  # a module ten times as large is still one episode
            episodes = [tfutils.Episode.from_records(episodes[0].to_records().repeat(times))]
        else:
            episodes = [e.replace(context=f"{e.context}.{copy}") for copy in range(times) for e in episodes]
        self.events = sum(map(len, episodes))
        self.specs = episodes[0].specs
        self.shapes = {spec.name: (spec.dtype.name, spec.shape) for spec in self.specs}
        self.log, self.tfrecord, self.text = (
            str(folder / f"{name}{times}{end}") for end in (".log", ".tfrecord", ".txt")
        )
        self.out = str(folder / "out")
        write_log(self.log, episodes)
        write_log(self.tfrecord, episodes)

    def works(self):
        """For each work: our input and output, and the peer's function and arguments."""
        if not os.path.exists(self.text):
            with open(self.text, "wb") as text:
                subprocess.run([*CONVERT, self.log], stdout=text, stderr=subprocess.DEVNULL, check=True)
        return {
            "LLVM log to columns": (self.log, None, peers.read_training_log, [self.log]),
            "LLVM log to TFRecord": (
                self.log,
                "tfrecord",
                peers.training_log_to_tfrecord,
                [self.log, self.out + ".peer"],
            ),
            "TFRecord to columns": (self.tfrecord, None, peers.parse_tfrecord, [self.tfrecord, self.shapes]),
            "our text to columns": (self.text, None, peers.parse_text, [self.text]),
        }


CONVERT = [sys.executable, "-m", "tfutils", "convert"]


def read_columns(path, specs=None):
    for episode in read_log(path, specs):
        assert episode.columns


def convert(path, out, format):
    Path(out).unlink(missing_ok=True)
    write_log(out, read_log(path), format)


def run(command, out=None):
    if out:
        Path(out).unlink(missing_ok=True)
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)


def benchmark_logger(folder):
    for name in ("inliner", "eviction"):
        episodes = list(read_log(SHARED / "logs" / f"{name}.log"))
        specs = episodes[0].specs
        records = [record for episode in episodes for record in episode.to_records()]

        def log_all(specs=specs, records=records):
            logger = Logger(specs)
            for record in records:
                logger.log_event(record)
            return logger

        scale = 1e6 / len(records)
        if name == "inliner":
            rows = [{spec.name: record[spec.name].tolist() for spec in specs} for record in records]
            ours, peer = best_seconds(log_all, partial(peers.append_to_example, rows), rounds=5)
            report("log_event of a packed record, inliner", ours * scale, peer * scale, "µs", 30)
        logger = log_all()
        ours, peer = best_seconds(logger.to_text, partial(str, logger.to_proto()), rounds=5)
        report(f"to_text, {name}", ours * scale, peer * scale, "µs", 4)


def benchmark_api(folder):
    for index, name in enumerate(("inliner", "eviction", "priority")):
        peer_times = {}
        for sample in (Sample(name, 1, folder), Sample(name, 10, folder)):
            for work, (path, format, peer, arguments) in sample.works().items():
                ours = (
                    partial(convert, path, sample.out, format)
                    if format
                    else partial(read_columns, path, sample.specs)
                )
                scale, label = 1e6 / sample.events, f"{work}, {name} x{sample.times}"
                if peer is peers.parse_tfrecord:
                    dataset = peers.parsed_dataset(*arguments)
                    times = best_seconds(ours, peers.traced_drain(dataset), rounds=5)
                    report(label, times[0] * scale, times[1] * scale, "µs", TARGETS[work][index])
                    continue
                if sample.times == 1:
                    rounds = 1 if peer is peers.parse_text else 2
                    peer_times[work] = best_seconds(partial(peer, *arguments), rounds=rounds)[0] * scale
                label += " *" * (sample.times > 1)
                report(
                    label,
                    best_seconds(ours, rounds=5)[0] * scale,
                    peer_times[work],
                    "µs",
                    TARGETS[work][index],
                )
    path = str(next((SHARED / "public" / "seqex-tfx").iterdir()))
    ours, peer = best_seconds(
        partial(read_columns, path), peers.traced_drain(peers.parsed_tfx_dataset(path)), rounds=3
    )
    report("TFRecord to columns, seqex-tfx, a record", ours * 1e6 / 15000, peer * 1e6 / 15000, "µs", 1)


def benchmark_dataset(folder):
    for name in ("inliner", "eviction", "priority"):
        for sample in (Sample(name, 1, folder), Sample(name, 10, folder)):
            ours, peer = (
                tfutils.as_dataset(sample.tfrecord),
                peers.parsed_dataset(sample.tfrecord, sample.shapes),
            )
            times = best_seconds(peers.traced_drain(ours), peers.traced_drain(peer), rounds=4)
            report(f"as_dataset, {name} x{sample.times}", *(1e6 * t / sample.events for t in times), "µs", 1)


def both_sources(folder):
    """Where this tfutils is, and where the first release is."""
    release = Path(tempfile.mkdtemp(dir=folder))
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE, "tfutils"])
    subprocess.run(["tar", "-xC", release], input=archive, check=True)
    for source in (ROOT, release):
        compileall.compile_dir(source / "tfutils", quiet=1)
    return ROOT, release


def cpu_seconds(source, setup, work, cache, rounds=1):
    """The best round of the work, in a new process that takes tfutils from `source`."""
    timing = f"timeit.repeat({work!r}, timer=time.process_time, repeat={rounds}, number=1, globals=globals())"
    script = f"import time, timeit; from tfutils import *; {setup}; print(min({timing}))"
    environment = os.environ | {"TFUTILS_CACHE_DIR": str(cache)}
    return float(subprocess.check_output([sys.executable, "-c", script], cwd=source, env=environment))


def benchmark_recording(folder):
    sources = both_sources(folder)
    works = {
        "log_tensor_value": "[log.log_tensor_value(*item) for row in rows for item in enumerate(row)]",
        "log_events of records": "log.log_events(records)",
        "log_events of columns": "log.log_events(columns)",
        "log_events of 32 records": "[log.log_events(records[i:][:32]) for i in range(0, len(records), 32)]",
    }
    for name in ("inliner", "priority"):
        events = tfutils.Episode.concatenate(read_log(SHARED / "logs" / f"{name}.log"))
        np.save(path := str(folder / "records.npy"), events.to_records())
        setup = (
            f"import numpy; records = numpy.load({path!r}); specs = Episode.from_records(records).specs; "
            "columns = {name: records[name].copy() for name in records.dtype.names}; "
            "rows = list(zip(*(column.ravel().tolist() for column in columns.values())))"
        )
        for label, work in works.items():
            whole = f"log = Logger(specs); {work}; log.episode().to_records()"
            times = [cpu_seconds(source, setup, whole, folder, rounds=5) for source in sources]
            report(f"{label}, then the episode, {name}", *(1e6 * t / len(events) for t in times), "µs")


def benchmark_cold(folder):
    """The first use of a format, with an empty compile cache."""
    sources = both_sources(folder)
    setup = "episode = Episode({'count': [[1], [2]], 'weight': [[0.5], [3.0]]})"
    for extension in ("log", "tfrecord", "pbtxt", "jsonl", "csv"):
        path = str(folder / f"cold.{extension}")
        for verb, work in {
            "write": f"write_log({path!r}, episode)",
            "read": f"[*read_log({path!r})]",
        }.items():
            times = [cpu_seconds(source, setup, work, tempfile.mkdtemp(dir=folder)) for source in sources]
            report(f"first {verb} of .{extension}", *times, "s", 2)


def time_peer_process(peer, arguments):
    """The seconds of a new process, and of the work within it."""
    call = f"peers_of_logs.{peer.__name__}(*{arguments!r})"
    script = f"import peers_of_logs, timeit; print(timeit.timeit(lambda: {call}, number=1))"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, cwd=Path(__file__).parent
    )
    return time.perf_counter() - start, float(done.stdout)


def benchmark_command(folder):
    """Whole processes, start-up included. Ours also writes what it read, as an LLVM log."""
    compileall.compile_dir(Path(tfutils.__file__).parent, quiet=1)
    for index, name in enumerate(("inliner", "eviction")):
        small, large = Sample(name, 1, folder), Sample(name, 10, folder)
        for work, (_, _, peer, arguments) in small.works().items():
            whole, working = time_peer_process(peer, arguments)
            for sample in (small, large):
                path, format, _, arguments = sample.works()[work]
                command = [*CONVERT, path, "-o", sample.out, "--format", format or "log"]
                (ours,) = best_seconds(partial(run, command, sample.out), rounds=3)
                label = f"command: {work}, {name} x{sample.times}"
                if sample is large and peer is peers.parse_tfrecord:
                    whole, _ = time_peer_process(peer, arguments)
                elif sample is large:
                    whole, label = whole + 9 * working, label + " *"
                report(label, ours, whole, "s", TARGETS[work][index])


if __name__ == "__main__":
    parts = {
        "logger": benchmark_logger,
        "recording": benchmark_recording,
        "api": benchmark_api,
        "dataset": benchmark_dataset,
        "command": benchmark_command,
        "cold": benchmark_cold,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
