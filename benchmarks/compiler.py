"""Real compiles: what hosting costs, and how `collect` scales. `python benchmarks/compiler.py [MEASUREMENT]`

Needs clang-22 and Debian's googletest. A ratio is the peer's time over ours, so "at most 1.15 times the
replay" is a target of 0.87x.
"""

import argparse
import compileall
import json
import os
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import projects
from timing import SHARED, best_seconds, report

import tfutils
from tfutils import read_log
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.corpus.target import load_target
from tfutils.llvm.drivers import driver_for
from tfutils.llvm.hosting.advisors import ADVISORS, GROWTH_FLAG, GROWTH_LIMIT
from tfutils.llvm.hosting.launcher import log_in_folder

GOOGLETEST = Path("/usr/src/googletest/googletest")
FLAGS = ["-Oz", f"-I{GOOGLETEST}", f"-I{GOOGLETEST}/include"]
INLINER = SHARED / "public" / "llvm12-inliner"
BUILT_IN = "builtin:cxx-size"
FIRST_RELEASE = "17f953c"
TFUTILS = [sys.executable, "-m", "tfutils"]


def at_once(*commands, **options):
    processes = [subprocess.Popen(command, **options) for command in commands]
    if any([process.wait() for process in processes]):  # noqa: C419
        raise SystemExit(f"failed: {commands}")


def against_replay(jobs, model=INLINER, advisor=ADVISORS["inliner"], flags=FLAGS, target=0.87, rounds=3):
    """The peer is the compiler alone, reading the same decisions from a plain file."""
    compiling = ["clang++-22", *flags, "-c", GOOGLETEST / "src" / "gtest.cc", "-o"]
    hosting = [*TFUTILS, "run", "--model", model]
    at_once([*hosting, "--log", "run.log", "--", *compiling, "hosted0.o"])  # also fills the model's cache
    replies = b"".join(episode[advisor.decision].tobytes() for episode in read_log("run.log"))
    hosted, replayed = [], []
    for job in range(jobs):
        Path(f"{job}.in").write_bytes(replies)
        hosted.append([*hosting, "--", *compiling, f"hosted{job}.o"])
        channel = ["-mllvm", advisor.enabling_flag, "-mllvm", f"{advisor.channel_flag}={job}"]
        replayed.append([*compiling, f"replayed{job}.o", *channel])
    # The timeout is for a replay that runs out of decisions, on which the compiler would spin.
    replayed = [["timeout", "120", *command] for command in replayed]
    ours, peer = best_seconds(partial(at_once, *hosted), partial(at_once, *replayed), rounds=rounds)
    if Path("hosted0.o").read_bytes() != Path("replayed0.o").read_bytes():
        raise SystemExit("the objects differ")
    report(f"run, gtest.cc, {advisor.name}, -j{jobs} / replay from a file", ours, peer, "s", target)


def scaling():
    """The peer is the same command, confined to one core."""
    sources = sorted(GOOGLETEST.glob("samples/*.cc"))
    command = [*TFUTILS, "collect", "-o", "out", "--overwrite", "--model", INLINER]
    command += ["--compiler", "clang++-22", "--flags", " ".join(FLAGS)]
    cores = sorted(os.sched_getaffinity(0))

    def on(count):
        confine = partial(os.sched_setaffinity, 0, cores[:count])
        at_once([*command, *sources], preexec_fn=confine, stderr=subprocess.DEVNULL)

    on(2)  # fills the caches, or the first side alone would parse the sources
    two, one = best_seconds(partial(on, 2), partial(on, 1), rounds=3)
    report(f"collect, {len(sources)} modules, two cores / one", two, one, "s", 1.8)


def comparing(name):
    """The peer is the first release, which runs the whole compiler for every build, and has no baselines."""
    root, folder = Path(__file__).resolve().parent.parent, projects.prepare(name, "build")
    Path("release").mkdir()
    archive = subprocess.check_output(["git", "-C", root, "archive", FIRST_RELEASE, "tfutils"])
    subprocess.run(["tar", "-xCrelease"], input=archive, check=True)
    target = load_target(folder, Adapter(None, (), ()), None, projects.PROJECTS[name].program)
    entries = [
        {"directory": item.command.directory, "arguments": item.command.words} for item in target.modules
    ]
    Path("compile_commands.json").write_text(json.dumps(entries))
    models = [f"--model={path}" for path in (INLINER, SHARED / "policies/inliner", root / "testdata/policy")]

    def seconds(source, *words):
        environment = os.environ | {"PYTHONPATH": str(source), "TFUTILS_CACHE_DIR": os.path.abspath("cache")}
        command = [*TFUTILS, "compare", *models, *words]
        return best_seconds(partial(at_once, command, env=environment, stdout=subprocess.DEVNULL), rounds=1)[
            0
        ]

    for source in (root, "release"):  # compiles the models, and none of the project
        compileall.compile_dir(Path(source, "tfutils"), quiet=1)
        seconds(source, root / "testdata/example.c", "--compiler=clang-22", "--flags=-Oz")
    first, peer = seconds(root, ".", "--no-baselines"), seconds("release", ".")
    report(f"compare, {name}, three policies / first release", first, peer, "s", 2)
    report("  a second run", seconds(root, ".", "--no-baselines"), peer, "s", 3)


def launcher():
    """The peer is the compiler alone."""
    for name in ("a.c", "b.cc"):
        Path(name).write_text(
            "static int f(int x) { return x * x; }\nint main(int n, char **) { return f(n); }\n"
        )
    [start] = best_seconds(partial(at_once, [sys.executable, "-c", ""]))
    print(f"Python alone starts in {start * 1000:.0f} ms, which each launcher below includes")

    def measure(label, options, command, target=None):
        hosted = [*TFUTILS, "run", *options, "--", *command]
        ours, peer = best_seconds(partial(at_once, hosted), partial(at_once, command), rounds=15)
        report(f"run, two lines, {label} / no launcher", ours * 1000, peer * 1000, "ms", target)

    in_c, in_cxx = ["clang-22", "-std=c23"], ["clang++-22", "-Oz", "-c", "b.cc"]
    measure("C++, built-in", ["--model", BUILT_IN], in_cxx, 1 / 3)
    measure("C++, built-in, --log", ["--model", BUILT_IN, "--log", "logs/"], in_cxx)
    measure("clang -Oz -c a.c", ["--model", INLINER], [*in_c, "-Oz", "-c", "a.c"], 1 / 3)
    for words in ("-O0 -c a.c", "-c a.c", "-E a.c -o a.i", "a.o"):
        measure(f"clang {words}", ["--model", INLINER], [*in_c, *words.split()])


def whole_build(name, model, is_logged=False, target=None):
    """A project at -j2, once. The peer is the plain build.

    A policy also changes how much the compiler has to do. So the second line's peer is the same compiles with
    each one's decisions read from a file: what is left is the cost of hosting. Only a logged build has it.
    """
    hosting = [*map(str, [*TFUTILS, "run", "--model", model])]
    logging = ["--log", f"{Path.cwd()}/logs/"] * is_logged
    language = "c" if projects.PROJECTS[name].language == "c" else "cc"
    Path(f"warm.{language}").write_text("static int f(void) { return 1; }\nint g(void) { return f(); }\n")
    at_once([*hosting, *logging, "--", projects.CC, "-Oz", "-c", f"warm.{language}"])  # fills the caches

    def seconds(folder, launcher=()):
        projects.configure(name, folder, launcher=launcher)
        before = os.times()
        projects.build(name, folder, jobs=2)
        after = os.times()
        return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])

    def compare(peer_name, ours, peer, target=None):
        work = f"{name}, {Path(model).name}{', --log' * is_logged} / {peer_name}"
        report(work, ours[0], peer[0], "s", target)
        report("  the same in CPU time", ours[1], peer[1], "s")

    hosted = seconds("build", [*hosting, *logging, "--"])
    compare("plain", hosted, seconds("plain"), target)
    if is_logged:
        program = projects.build(name, "build").read_bytes()
        compare("replay", hosted, seconds("build", replaying_launcher()))
        if projects.build(name, "build").read_bytes() != program:
            raise SystemExit("the programs differ")


def replaying_launcher():
    """A script that gives each compile in the folder `build` its logged decisions, with no host."""
    advisor, flags = ADVISORS["inliner"], set()
    for entry in json.loads(Path("build/compile_commands.json").read_text()):
        command = driver_for(shlex.split(entry["command"]), entry["directory"])
        if Path(log := log_in_folder("logs", command, "log")).exists():
            episodes = list(read_log(log))
            Path(f"{command.output}.in").write_bytes(
                b"".join(each[advisor.decision].tobytes() for each in episodes)
            )
            flags |= {
                f"-mllvm {GROWTH_FLAG}={each[GROWTH_LIMIT].item(0)}"
                for each in episodes
                if GROWTH_LIMIT in each
            }
            os.unlink(command.output)
    script = Path("replay").absolute()
    script.write_text(
        '#!/bin/sh\nfor word; do [ "$last" = -o ] && output=$word; last=$word; done\n'
        f'exec timeout 120 "$@" -mllvm {advisor.enabling_flag} -mllvm {advisor.channel_flag}="$output" '
        + " ".join(flags)
    )
    script.chmod(0o755)
    return [str(script)]


MEASUREMENTS = {
    "run": partial(against_replay, 1),
    "run-j2": partial(against_replay, 2),
    "eviction": partial(
        against_replay, 1, SHARED / "policies" / "eviction", ADVISORS["eviction"], [*FLAGS, "-O2"], None, 1
    ),
    "collect": scaling,
    **{f"compare-{name}": partial(comparing, name) for name in ("ninja", "yaml-cpp", "leveldb")},
    "launcher": launcher,
    "build": partial(whole_build, "ninja", BUILT_IN, target=1 / 1.1),
    "build-llvm12": partial(whole_build, "ninja", INLINER, target=1 / 1.1),
    "build-log": partial(whole_build, "ninja", BUILT_IN, is_logged=True),
    "build-c": partial(whole_build, "cmark", INLINER),
    "build-c-log": partial(whole_build, "cmark", INLINER, is_logged=True),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", nargs="?", choices=MEASUREMENTS)
    chosen = parser.parse_args().measurement
    compileall.compile_dir(Path(tfutils.__file__).parent, quiet=1)  # as an install does
    for name in [chosen] if chosen else MEASUREMENTS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            MEASUREMENTS[name]()
