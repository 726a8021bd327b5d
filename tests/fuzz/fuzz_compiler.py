"""Fuzzes what tfutils.llvm parses with atheris, under caps on memory and time.

python tests/fuzz/fuzz_compiler.py corpus|command|measurement|protocol [libFuzzer's options]
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris
import numpy  # noqa: F401 (before instrumenting begins)

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

CAPS = ["-rss_limit_mb=1000", "-malloc_limit_mb=256", "-timeout=5", "-max_len=2048", "-max_total_time=60"]
TOKENS = """-o -c -S -x -- -MF -MD -Xclang -Xpreprocessor -cc1 -O0 -E .c .ll ~2 ../ opt clang @
null true 1e400 [] {} features advice context mask priority float double uint8_t modules arguments command"""


def main(folder):
    name, *options = sys.argv[1:]
    with atheris.instrument_imports(include=["tfutils"]):
        import compiler_fuzzing
    target = getattr(compiler_fuzzing, name)
    findings = f"-artifact_prefix={os.getcwd()}/"
    os.chdir(folder)
    os.mkdir("seeds")
    for index, seed in enumerate(compiler_fuzzing.SEEDS[target]):
        Path("seeds", str(index)).write_bytes(seed)
    Path("tokens").write_text("".join(f'"{token}"\n' for token in TOKENS.split()))
    atheris.Setup([sys.argv[0], "seeds", "-dict=tokens", findings, *CAPS, *options], target)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
