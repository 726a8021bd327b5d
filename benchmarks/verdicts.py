"""Checks `compare` on real projects: `python benchmarks/verdicts.py [PROJECT...]`

With the link, its figure must equal that of building through the launchers, to the byte. Without, its
estimate must be within 1.5 points. Each project's own tests must pass when built under the policy.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import projects
from timing import SHARED

from tfutils import llvm
from tfutils.llvm.corpus.adapting import Adapter
from tfutils.llvm.corpus.target import load_target

MODEL = SHARED / "public" / "llvm12-inliner"
LAUNCHER = [sys.executable, "-m", "tfutils", "run", "--model", str(MODEL), "--"]
LTO = {"no LTO": (), "ThinLTO": ("-flto=thin",), "full LTO": ("-flto",)}


def built_size(name, folder, flags, launcher):
    projects.configure(name, folder, flags, launcher=launcher, linker_launcher=launcher)
    listing = subprocess.check_output(["llvm-size-22", projects.build(name, folder, 2)], text=True)
    return int(listing.splitlines()[1].split()[0])


def check(name, lto, scratch):
    flags, plain, hosted = (*projects.FLAGS, *LTO[lto]), scratch / "plain", scratch / "hosts"
    real = built_size(name, plain, flags, ()), built_size(name, hosted, flags, LAUNCHER)
    projects.run_tests(name, hosted, 2)
    keywords = projects.link_keywords(name, flags)
    total = llvm.compare(plain, MODEL, baselines=False, **keywords).policies[0].total
    is_right = (total.plain, total.policy) == real
    line = f"{name:<10} {lto:<9} built {real[0]:>8} -> {real[1]:>8}"
    line += f"  compare {total.plain:>8.0f} -> {total.policy:>8.0f} {total.percent:+6.2f}%"
    if not LTO[lto]:
        modules = load_target(
            plain, Adapter(None, (), ()), keywords.get("link"), keywords.get("program")
        ).modules
        [guess] = llvm.compare(modules, MODEL, baselines=False).policies
        summed = (
            100 * sum(item.difference for item in guess.modules) / sum(item.plain for item in guess.modules)
        )
        is_right &= abs(guess.total.percent - total.percent) <= 1.5
        line += f"  estimate {guess.total.percent:+6.2f}%  objects summed {summed:+6.2f}%"
    print(f"{line}  tests pass  {'met' if is_right else 'MISSED'}", flush=True)
    return is_right


if __name__ == "__main__":
    verdicts = []
    for project in sys.argv[1:] or ["ninja", "tinyxml2", "fribidi", "bzip2"]:
        for kind in LTO:
            with tempfile.TemporaryDirectory() as temporary:
                verdicts.append(check(project, kind, Path(temporary)))
    sys.exit(not all(verdicts))
