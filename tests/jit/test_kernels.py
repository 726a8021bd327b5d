import os
import subprocess
import sys

import numpy as np
import pytest

from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import load8, put, starts_with, store16

MODULE = """
import sys
from parts import twice
from tfutils.jit.kernels import kernel

OFFSET = int(sys.argv[1])

@kernel
def answer(value):
    return twice(value) + OFFSET

print(answer(20), "tfutils.jit.kernel_compiler" in sys.modules)
"""
PARTS = """
from tfutils.jit.kernels import helper

@helper
def twice(value):
    return 2 * value
"""


@helper
def _first_two(at) -> tuple[int, int]:
    return load8(at), load8(at + 1)


@kernel
def swap_after_tag(at, size, out):
    if not starts_with(at, at + size, "tag"):
        return -1
    first, second = _first_two(at + 3)
    return put(store16(out, first << 8 | second), "!") - out


def test_a_kernel_sees_buffers_as_addresses():
    out = np.zeros(4, np.uint8)
    for data in (b"tagab", bytearray(b"tagab"), memoryview(b"xtagab")[1:], np.frombuffer(b"tagab", np.uint8)):
        out[:] = 0
        assert swap_after_tag(data, 5, out) == 3
        assert out.tobytes() == b"ba!\0"
    assert swap_after_tag(b"tagab", 2, out) == swap_after_tag(b"", 0, bytearray()) == -1


@kernel
def wraps(value):
    return (value + 1 < value) + 2 * (value - 1 > value) + 4 * (value > 0 > value * 2)


def test_integers_wrap_around():
    assert [wraps(value) for value in (5, 2**63 - 1, -(2**63))] == [0, 5, 2]


@pytest.fixture
def start(root, tmp_path):
    (tmp_path / "main.py").write_text(MODULE)
    (tmp_path / "parts.py").write_text(PARTS)
    settings = {"TFUTILS_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(root)}
    return lambda offset: subprocess.Popen(
        [sys.executable, "-B", tmp_path / "main.py", str(offset)],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        text=True,
    )


def output(process):
    return process.communicate()[0].strip()


def test_the_cache_spares_compiling_until_a_constant_or_a_helper_changes(start, tmp_path):
    assert [output(start(offset)) for offset in (2, 2, 3)] == ["42 True", "42 False", "43 True"]
    (tmp_path / "parts.py").write_text(PARTS.replace("2 *", "3 *"))
    assert output(start(2)) == "62 True"


def test_processes_share_a_cold_cache_and_mend_a_damaged_one(start, tmp_path):
    processes = [start(2) for _ in range(16)]
    assert sorted(map(output, processes)) == ["42 False"] * 15 + ["42 True"]  # only one compiles
    (entry,) = filter(os.path.isfile, (tmp_path / "cache").iterdir())
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [output(start(2)) for _ in range(2)] == ["42 True", "42 False"]
