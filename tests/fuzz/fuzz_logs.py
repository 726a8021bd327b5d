"""Fuzzes the parsers of LLVM logs and SequenceExamples with atheris, under caps on memory and time.

    python tests/fuzz/fuzz_logs.py TARGET [-max_total_time=600 and libFuzzer's other options]

The targets are those of tests/support/log_fuzzing.py. Kernels are compiled with a counter in each basic
block, so that the search is guided through machine code as well as through Python.
"""

import ctypes
import itertools
import os
import re
import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

COUNTERS = (ctypes.c_uint8 * 65536)()


def count_blocks_of_kernels():
    from tfutils.jit import kernel_compiler

    plain_ir, numbers = kernel_compiler.kernel_ir, itertools.count()

    def counted(terminator):
        number = next(numbers)
        counter = f"ptr inttoptr (i64 {ctypes.addressof(COUNTERS) + number % len(COUNTERS)} to ptr)"
        return (
            f"  %seen{number} = load volatile i8, {counter}\n  %more{number} = add i8 %seen{number}, 1\n"
            f"  store volatile i8 %more{number}, {counter}\n{terminator[0]}"
        )

    kernel_compiler.kernel_ir = lambda kernel: re.sub(r"(?m)^  (br|ret|switch) ", counted, plain_ir(kernel))
    library = ctypes.CDLL(str(next(Path(atheris.__file__).parent.glob("core_with_libfuzzer*"))))
    library["__sanitizer_cov_8bit_counters_init"](COUNTERS, ctypes.byref(COUNTERS, len(COUNTERS)))


def main(folder):
    os.environ["TFUTILS_CACHE_DIR"] = folder  # the counted code has this process's addresses in it
    name, *options = sys.argv[1:]
    count_blocks_of_kernels()
    with atheris.instrument_imports(include=["tfutils.logging"], exclude=KERNEL_MODULES):
        import log_fuzzing
    from tfutils.quiet_tensorflow import import_tensorflow

    needs_protobuf = name in ("message", "text")
    target = log_fuzzing.targets(import_tensorflow().train.SequenceExample if needs_protobuf else None)[name]
    corpus = Path(folder) / "corpus"
    corpus.mkdir()
    for index, seed in enumerate(log_fuzzing.seeds(folder)[name]):
        (corpus / str(index)).write_bytes(seed)
        target(seed)  # compiles the kernels before the clock starts
    with log_fuzzing.guarded_outputs():
        caps = [
            "-rss_limit_mb=2000",
            "-malloc_limit_mb=256",
            "-timeout=20",
            "-max_len=4096",
            "-max_total_time=60",
        ]
        atheris.Setup([sys.argv[0], str(corpus), *caps, *options], target)
        atheris.Fuzz()


# A kernel whose bytecode atheris has rewritten no longer matches its source.
KERNEL_MODULES = [
    "tfutils.logging.formats.numbers",
    "tfutils.logging.formats.rows",
    "tfutils.logging.formats.training_log.kernels",
    *(
        f"tfutils.logging.formats.sequence_example.{name}"
        for name in (
            "codec.wire",
            "codec.survey",
            "codec.filling",
            "codec.encoder",
            "text_tokens",
            "text_parser",
            "text_printer",
        )
    ),
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
