"""How good a file is, by a user's command or function. Less is better."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfutils.errors import DataError, SpecError
from tfutils.llvm.hosting.advisors import Advisor
from tfutils.llvm.process.command import Command, Word
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.specs.tensor_spec import parse_json

Measurement = float | dict[str, float]  # one value, or one for each function
Measure = Word | Sequence[Word] | Callable[[Path], float | Mapping[str, float]]

_LIMIT = 1e30  # keeps every reward within float32, also for the sum over a million functions


def reward(value: float, baseline: float) -> float:
    """As ml-compiler-opt defines it."""
    return 1 - (value + 0.01) / (baseline + 0.01)


def total(measurement: Measurement) -> float:
    return math.fsum(measurement.values()) if isinstance(measurement, dict) else measurement


def require_measure(advisor: Advisor, measure: Measure | None) -> None:
    if not advisor.inlines and measure is None:
        raise SpecError(
            f"the {advisor.name} advisor needs a measure (--measure): size is not what it optimises"
        )


def measure_file(path: Path, measure: Measure, supervisor: Supervisor, timeout: float | None) -> Measurement:
    """A command gets the path in place of `{}`, or else as its last argument."""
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
