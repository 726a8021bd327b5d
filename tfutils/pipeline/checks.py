"""Checks of the names, counts and columns that a caller gives."""

import sys
from collections.abc import Collection, Iterable, Mapping, Set, Sized
from typing import Any

import numpy as np

from tfutils.errors import SpecError, UnknownNameError, suggest


def check_known(names: Iterable[str], columns: Collection[str]) -> None:
    for name in names:
        if name not in columns:
            raise UnknownNameError(f"there is no column {name!r}. {suggest(name, map(str, columns))}")


def checked_count(subject: str, value: object, most: int = sys.maxsize) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 < int(value) <= most:
        allowed = "up" if most == sys.maxsize else f"to {most:,}"
        raise SpecError(f"{subject} is {value!r:.80}; allowed: an integer from 1 {allowed}")
    return int(value)


def checked_switch(subject: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SpecError(f"{subject} is {value!r:.80}; allowed: true or false")
    return bool(value)


def column_length(column: Any) -> int | None:
    """How many rows it has; None if it is no column."""
    is_single = isinstance(column, str | bytes | Mapping | Set) or getattr(column, "shape", None) == ()
    return len(column) if isinstance(column, Sized) and not is_single else None
