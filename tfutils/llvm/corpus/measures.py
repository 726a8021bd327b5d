"""How good an object file is: its text size, or what a user's command or function says. Less is better."""

import math
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfutils.errors import CompilerError, DataError, SpecError
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.drivers.quoting import Word
from tfutils.llvm.hosting.advisors import INLINER, Advisor
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.specs.tensor_spec import parse_json

Measurement = float | dict[str, float]  # one value, or one for each function
Measure = Word | Sequence[Word] | Callable[[Path], float | Mapping[str, float]]

_LIMIT = 1e30  # keeps every reward within float32, also for the sum over a million functions
_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_CODE_SYMBOL = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [TtWi] (.+)$", re.MULTILINE)


def reward(value: float, baseline: float) -> float:
    """As ml-compiler-opt defines it."""
    return 1 - (value + 0.01) / (baseline + 0.01)


def total(measurement: Measurement) -> float:
    return math.fsum(measurement.values()) if isinstance(measurement, dict) else measurement


def require_measure(advisor: Advisor, measure: Measure | None) -> None:
    if advisor is not INLINER and measure is None:
        raise SpecError(
            f"the {advisor.name} advisor needs a measure (--measure): size is not what it optimises"
        )


def measure_object(
    path: Path, measure: Measure | None, compiler: Command, supervisor: Supervisor, timeout: float | None
) -> Measurement:
    """A command gets the path in place of `{}`, or else as its last argument."""
    if measure is None:
        return int(_inspect(path, ["size", "-B"], compiler, supervisor).splitlines()[1].split()[0])
    if callable(measure):
        return _checked(measure(path))
    assert not isinstance(measure, str | os.PathLike)
    words = [os.fspath(word) for word in measure]
    if not any("{}" in word for word in words):
        words.append("{}")
    return parse_measurement(
        supervisor.run(Command(word.replace("{}", str(path)) for word in words), timeout)
    )


def parse_measurement(text: str) -> Measurement:
    """One number, lines of `FUNCTION VALUE`, or a JSON object of those."""
    try:
        if text.lstrip().startswith("{"):
            return _checked(parse_json(text))
        rows = [line.strip().rsplit(None, 1) for line in text.splitlines() if line.strip()]
        if len(rows) == 1 and len(rows[0]) == 1:
            return _checked(float(rows[0][0]))
        values = {name: float(value) for name, value in rows}
        # No function's name begins with a digit: that is a row of numbers, such as `size` prints.
        if len(values) == len(rows) and not any(name[0].isdigit() for name in values):
            return _checked(values)
    except DataError:
        raise
    except ValueError:
        pass
    raise DataError(
        f"the measure printed {text!r:.200}; allowed: one number, lines of `FUNCTION VALUE`, "
        "or a JSON object of those"
    )


def function_sizes(path: Path, compiler: Command, supervisor: Supervisor) -> dict[str, int]:
    """Bytes of code by demangled name. Variants of a constructor share a name; aliases count once."""
    listing = _inspect(path, ["nm", "--print-size", "--defined-only", "--demangle"], compiler, supervisor)
    bodies: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for address, size, name in _CODE_SYMBOL.findall(listing):
        bodies[name].add((address, int(size, 16)))
    return {name: sum(size for _, size in found) for name, found in bodies.items()}


def _checked(measurement: Any) -> Measurement:
    if isinstance(measurement, Mapping) and measurement:
        return {str(name): _number(value, f" for {name!r:.200}") for name, value in measurement.items()}
    return _number(measurement, "")


def _number(value: Any, subject: str) -> float:
    # Below zero, the reward's formula would turn better into worse.
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not 0 <= value < _LIMIT
    ):
        raise DataError(f"the measure{subject} is {value!r:.80}; allowed: a number from 0 to {_LIMIT:g}")
    return float(value)


def _inspect(path: Path, words: list[str], compiler: Command, supervisor: Supervisor) -> str:
    """Runs LLVM's tool of this name, which reads every target's objects, or else the system's."""
    with open(path, "rb") as file:
        if file.read(4) in _BITCODE_MAGICS:
            raise CompilerError(
                "the output is bitcode, which has no text size; for clang, add the flag -fno-lto"
            )
    home = os.path.dirname(os.path.realpath(shutil.which(compiler.program[-1]) or "/"))
    tool = shutil.which(f"llvm-{words[0]}", path=os.pathsep.join([home, *os.get_exec_path()])) or words[0]
    return supervisor.run(Command([tool, *words[1:], path]))
