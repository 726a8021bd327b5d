"""Fuzzes the reading, lowering, compiling and running of TFLite files with atheris.

    python tests/fuzz/fuzz_tflite.py [libFuzzer's options]

A folder among the options keeps the corpus between runs. The checks are in tests/support/tflite_fuzzing.py.
"""

import os
import sys
import tempfile
from pathlib import Path

import atheris

CAPS = ["-rss_limit_mb=2000", "-timeout=20", "-max_len=4096", "-max_total_time=60"]


def main(folder):
    os.environ["TFUTILS_CACHE_DIR"] = str(folder / "cache")
    sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
    with atheris.instrument_imports(include=["tfutils"], exclude=["tfutils.jit", "tfutils.logging"]):
        import tflite_fuzzing

    corpus = folder / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(tflite_fuzzing.seeds()):
        (corpus / str(index)).write_bytes(seed)
    atheris.Setup([sys.argv[0], *CAPS, *sys.argv[1:], str(corpus)], tflite_fuzzing.check)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
