"""Trains on real programs, then builds each through the launchers and runs its own tests.

`python benchmarks/training.py [CASE...]` prints a row for each. All the cases take about an hour and a half.
A CASE may end in `:MINUTES`. Set KEEP to a folder to keep the policies and their reports.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import projects
from project_table import C_PROGRAMS, CROSS, HELD_OUT, LARGE, PROJECTS, WITH_TESTS

from tfutils import llvm
from tfutils.learning import train

LLVM12 = Path(__file__).resolve().parents[2] / "shared/public/llvm12-inliner"
TFUTILS = str(Path(sys.executable).with_name("tfutils"))


@dataclass(frozen=True)
class Case:
    project: str
    flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    on_dask: bool = False


CASES = {name: Case(name) for name in ("ninja", *HELD_OUT, *C_PROGRAMS, CROSS)} | {
    "ninja-no-tables": Case(
        "ninja", ("-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
    ),
    "ninja-os": Case("ninja", ("-Os",)),
    "ninja-icf": Case("ninja", link_flags=("-Wl,--icf=all",)),
    "ninja-thin": Case("ninja", ("-flto=thin",)),
    "ninja-full": Case("ninja", ("-flto",)),
    LARGE: Case(LARGE, on_dask=True),
}


def run(name, minutes, scratch):
    case = CASES[name]
    flags = (*projects.FLAGS, *case.flags), (*projects.LINK_FLAGS, *case.link_flags)
    corpus = projects.prepare(case.project, scratch / "plain", *flags)
    link = projects.link_keywords(case.project, *flags)
    policy = Path(os.environ.get("KEEP", scratch), name)
    options = {"minutes": minutes, "overwrite": True, "progress": True, **link}
    if case.on_dask:
        from distributed import LocalCluster

        with (
            LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
            llvm.dask_executor(cluster.scheduler_address) as executor,
        ):
            training = train(corpus, policy, executor=executor, **options)
    else:
        training = train(corpus, policy, **options)

    [comparison] = training.comparisons
    peers = {"built-in": "builtin:cxx-size"} if PROJECTS[case.project].language == "c++" else {}
    peers |= {"llvm12-inliner": LLVM12} if LLVM12.exists() else {}
    others = llvm.compare(corpus, peers, baselines=False, **link).policies if peers else []
    trained = comparison.policies[0]
    row = {"case": name, "modules": len(trained.modules), "bytes": trained.total.plain}
    row |= {"seconds": round(training.seconds), "rounds": training.curve[-1].round}
    for label, verdict in [
        ("trained", trained),
        ("threshold", comparison.baselines[-1]),
        *((item.name, item) for item in others),
    ]:
        row[label] = (
            verdict.total and f"{verdict.total.percent:+.2f}% (code {verdict.parts['code'].percent:+.1f}%)"
        )
    if training.policy and case.project in WITH_TESTS:
        row |= really_built(case.project, flags, policy, scratch, trained.total.policy)
    print(json.dumps(row), flush=True)


def really_built(project, flags, policy, scratch, reported):
    launcher = (TFUTILS, "run", "--model", str(policy), "--")
    projects.configure(project, scratch / "trained", *flags, launcher, launcher)
    linked = projects.build(project, scratch / "trained", os.cpu_count())
    size = int(subprocess.check_output(["llvm-size-22", linked], text=True).splitlines()[1].split()[0])
    projects.run_tests(project, scratch / "trained", os.cpu_count())
    found = {"real less reported": size - reported, "tests": "pass"}
    if (workload := PROJECTS[project].workload) and flags == (projects.FLAGS, projects.LINK_FLAGS):
        projects.build(project, scratch / "plain", os.cpu_count())
        times = [[seconds(workload, scratch / side) for side in ("trained", "plain")] for _ in range(6)]
        ours, plain = map(min, zip(*times, strict=True))
        found["run time"] = f"{ours / plain:.2f} of plain"
    return found


def seconds(command, folder):
    began = time.perf_counter()
    subprocess.run(["sh", "-ec", command], cwd=folder, check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    for chosen in sys.argv[1:] or CASES:
        name, _, minutes = chosen.partition(":")
        with tempfile.TemporaryDirectory() as temporary:
            os.environ["TFUTILS_CACHE_DIR"] = os.path.join(temporary, "cache")  # as on a first use
            run(name, float(minutes or 5), Path(temporary))
