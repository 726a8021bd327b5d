"""What a row's columns are: by their specs, or else by a guess that widens as more values are seen."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfutils.errors import DataError
from tfutils.logging.columns.keys import LABELS, REWARD, Role
from tfutils.logging.formats.rows.names import fitted_shape, meanings
from tfutils.logging.formats.rows.parsing.layout import STRING, Field
from tfutils.specs import TensorSpec

_GUESSES = [np.dtype(name) for name in ("bool", "int64", "uint64", "float64")]  # each wider than the last
_INTEGER = re.compile(r"[-+]?0*[0-9]{1,20}")
_FLOAT = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|nan|inf|infinity)", re.IGNORECASE)


class Cells(NamedTuple):
    """One column of one row, as the file has it."""

    key: str
    shape: tuple[int, ...]
    texts: Sequence[str]  # a null is empty
    looks_numeric: bool | None  # None if it could be either, as "3" in JSON, or is empty


class ColumnTypes:
    """`have_widened` once a guess has changed, so that rows which were read before have the wrong type."""

    def __init__(self, specs: Mapping[str, TensorSpec]) -> None:
        self.have_widened = self.can_widen = self._is_settled = False
        self._orders: dict[frozenset[str], list[str]] = {}
        self._specs = specs
        self._guesses: dict[tuple[Role, str, tuple[int, ...]], np.dtype[Any]] = {}
        self._with_missing: set[tuple[Role, str, tuple[int, ...]]] = set()

    def fields(self, row: list[Cells], rows_below: Iterator[list[Cells]]) -> list[Field]:
        """`rows_below` tell a column of remarks from a column of numbers whose first cell is bad."""
        fields = []
        looks_below: dict[str, set[bool | None]] = {}
        for (role, name, spec), cells in zip(
            meanings([cells.key for cells in row], self._specs), row, strict=True
        ):
            if role in LABELS:
                if cells.shape:
                    raise DataError(f"{cells.key!r} tells episodes apart; a feature would be 'name:{name}'")
                fields.append(Field(role, TensorSpec(name, STRING, ()), is_guessed=False))
                continue
            shape = fitted_shape(cells.shape, spec)
            if spec:
                if role is Role.REWARD and spec.dtype == STRING:
                    raise DataError(f"{name!r} is the reward, so it cannot be a string")
                fields.append(Field(role, spec, is_guessed=False))
                continue
            dtype = self._guesses.get((role, name, shape))
            if dtype is None and self._is_settled and (role, name, shape) in self._with_missing:
                dtype = _GUESSES[-1]  # it has been given out as NaNs
            if dtype is None and role is Role.FEATURE and any(cells.texts) and not cells.looks_numeric:
                for item in chain.from_iterable(rows_below):
                    looks_below.setdefault(item.key, set()).add(item.looks_numeric)
                looks = {cells.looks_numeric, *looks_below.get(cells.key, ())}
                dtype = STRING if False in looks and True not in looks else None
            if dtype is None and role is Role.REWARD and name == REWARD:
                dtype = _GUESSES[-1]  # trainers expect floats, also where every reward is whole
            is_unseen = dtype is None and not any(cells.texts)
            if dtype is None or (dtype != STRING and not self._is_settled):
                dtype = _GUESSES[-1] if is_unseen else _guessed_type(cells.texts, dtype)
            has_missing = not self._is_settled and (
                "" in cells.texts or (role, name, shape) in self._with_missing
            )
            fields.append(Field(role, TensorSpec(name, dtype, shape), True, has_missing, is_unseen))
        if all(field.role in LABELS for field in fields):
            raise DataError("the row has no features")
        return fields

    def feature_order(self, fields: list[Field]) -> list[str]:
        """As in the first row that had these features."""
        names = [field.spec.name for field in fields if field.role is Role.FEATURE]
        return self._orders.setdefault(frozenset(names), names)

    def accept(self, fields: list[Field]) -> bool:
        """Later guesses will be at least as wide as these. Returns whether any is wider than before."""
        guessed = [field for field in fields if field.is_guessed]
        guesses = {field.identity: field.spec.dtype for field in guessed if not field.is_unseen}
        # What was missing has been read as a double's NaN, or skipped in case a fraction was yet to come.
        self._with_missing |= {field.identity for field in guessed if field.has_missing or field.is_unseen}
        widens = any(
            self._guesses.get(key, _GUESSES[-1] if key in self._with_missing else dtype) != dtype
            or (key in self._with_missing and dtype in _GUESSES[:-1] and not self._is_settled)
            for key, dtype in guesses.items()
        )
        self.can_widen |= len(guesses) < len(guessed) or any(
            dtype in _GUESSES[:-1] for dtype in guesses.values()
        )
        self.have_widened |= widens
        self._guesses |= guesses
        return widens

    def settle(self) -> None:
        """From now on, a value that does not fit the guess for its column is a fault."""
        self._is_settled = True


def is_number(text: str) -> bool:
    return _FLOAT.fullmatch(text.strip()) is not None


def is_value(text: str) -> bool:
    return text.lower() in ("true", "false") or is_number(text)


def _guessed_type(texts: Sequence[str], earlier: np.dtype[Any] | None) -> np.dtype[Any]:
    """The narrowest of bool, int64, uint64 and double that holds these numbers and those before them."""
    width = 0 if earlier is None else _GUESSES.index(earlier)
    has_negatives = False
    for text in {text.strip() for text in texts}:
        if _INTEGER.fullmatch(text):
            value = int(text.lstrip("+-").lstrip("0") or 0) * (-1 if text[0] == "-" else 1)
            width = max(width, 1 if -(2**63) <= value < 2**63 else 2 if 0 < value < 2**64 else 3)
            has_negatives |= value < 0
        elif is_number(text):
            width = 3
    return _GUESSES[3 if width == 2 and has_negatives else width]
