import itertools
import runpy

import pytest

from tfutils.errors import TFUtilsError
from tfutils.jit.kernels import helper, kernel
from tfutils.jit.primitives import load8

OFFSET = -3


@helper
def ordered(a, b) -> tuple[int, int]:
    return (a, b) if a < b else (b, a)


def arithmetic(a, b, c):
    total = (a + b) * c - (a & b) + (a | c) * 10**3 + (b ^ ~c) + (a << 5) + (-b >> 1) + OFFSET
    total ^= abs(a) * min(b, c) + max(a, c)
    return total


def logic(a, b, c):
    first = second = (a and b) + 20 * (a or b or c) + 400 * (not c)
    second += int(a < b <= c) + 2 * (a == b != c) + 4 * (a > b >= c)
    return first * 16 + second


def tuples(a, b, c):
    a, b = ordered(a, b)
    b, c = c, b
    return 400 * a + 20 * b + c


def counting(a, b, c):
    total = index = 0
    for index in range(a, b, c or 1):
        total = total * 3 + index
        b += 1  # the bounds were read before the loop
    for row in range(a):
        for column in range(b, 4):
            if column == c:
                continue
            if column > row:
                break
            total += column
        row += 5
    return total * 20 + index


def looping(a, b, c):
    while True:
        if a > 9:
            return a
        elif a == b:
            break
        else:
            a += 1
    while c < a:
        c += 2
    return c


@pytest.mark.parametrize("function", [arithmetic, logic, tuples, counting, looping])
def test_a_kernel_computes_what_python_does(function):
    cases = list(itertools.product([-7, -2, -1, 0, 1, 2, 8], repeat=3))
    assert list(itertools.starmap(kernel(function), cases)) == list(itertools.starmap(function, cases))


@kernel
def guarded_loads(at):
    return (at and load8(at)) + (not at or load8(at)) + (load8(at) if at else 0) + (0 < at > load8(at))


def test_what_python_would_skip_is_not_computed():
    assert [guarded_loads(0), guarded_loads(b"\5")] == [1, 16]


@pytest.fixture
def module_with(tmp_path):
    def load(line):
        (tmp_path / "module.py").write_text(f"def answer(a):\n    {line}\n    return a\n")
        return runpy.run_path(tmp_path / "module.py")["answer"]

    return load


@pytest.mark.parametrize(
    "line",
    [
        "a //= 2",
        "a = 0.5",
        "a = a in (1, 2)",
        "a = len(a)",
        "a = unknown",
        "a = 2**64",
        "a = a, a",
        "assert a",
    ],
)
def test_the_rest_of_python_is_refused(module_with, line):
    with pytest.raises(SyntaxError, match=r"a kernel cannot use .* \(module.py, line 2\)"):
        kernel(module_with(line))(1)


def test_a_source_that_changed_after_the_import_is_refused(module_with):
    imported = module_with("a += 1")
    module_with("a += 2")
    with pytest.raises(TFUtilsError, match="has changed since it was imported"):
        kernel(imported)(1)
