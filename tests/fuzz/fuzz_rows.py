"""Fuzzes the readers of JSON Lines, CSV, Parquet and spec files with atheris, under caps on memory and time.

    python tests/fuzz/fuzz_rows.py jsonl|csv|kernels|parquet|specs [libFuzzer's options]

A folder among the options keeps the corpus between runs. What is checked is in tests/support/row_fuzzing.py.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import atheris
from fuzz_logs import KERNEL_MODULES, count_blocks_of_kernels

CAPS = ["-rss_limit_mb=2000", "-malloc_limit_mb=256", "-timeout=20", "-max_len=4096", "-max_total_time=60"]
WORDS = [
    *("episode", "context", "reward", "name:", "reward:", "%ff", "[0]", "[1]", "null", "true", "NaN", "-inf"),
    *(".0", "e-", "e19", "\\ud800", '""', "sep=", *(str(2**bits) for bits in (7, 53, 63, 64))),
]
# A kernel whose bytecode atheris has rewritten no longer matches its source.
ROW_KERNELS = ("parsing.cell_kernels", "parsing.csv_kernel", "parsing.json_kernel", "print_kernel")
OTHER_KERNELS = [name for name in KERNEL_MODULES if name != "tfutils.logging.formats.rows"]
UNTOUCHED = [
    "tfutils.jit",
    "tfutils.logging.formats.numbers",
    *(f"tfutils.logging.formats.rows.{name}" for name in ROW_KERNELS),
]


def main(folder):
    os.environ["TFUTILS_CACHE_DIR"] = folder  # the counted code has this process's addresses in it
    name, *options = sys.argv[1:]
    with atheris.instrument_imports(include=["tfutils"], exclude=[*UNTOUCHED, *OTHER_KERNELS]):
        count_blocks_of_kernels()
        import row_fuzzing

        seeds = row_fuzzing.seeds(folder)[name]
        with row_fuzzing.guarded_kernels():
            for seed in seeds:
                row_fuzzing.TARGETS[name](seed)  # imports and compiles before the clock starts
    corpus = Path(folder) / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(seeds):
        (corpus / str(index)).write_bytes(seed)
    words = Path(folder) / "words"
    words.write_text("".join(f"{json.dumps(word)}\n" for word in WORDS))

    def target(data):
        row_fuzzing.TARGETS[name](data)

    with row_fuzzing.guarded_kernels():
        atheris.Setup([sys.argv[0], *CAPS, f"-dict={words}", *options, str(corpus)], target)
        atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
