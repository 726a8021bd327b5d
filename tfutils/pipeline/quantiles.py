"""The `Quantiles` step, and the `.buckets` files that configure it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import SpecError
from tfutils.pipeline.arrays import Namespace
from tfutils.pipeline.checks import checked_switch
from tfutils.pipeline.fitting import fit_boundaries
from tfutils.pipeline.rows import Rows
from tfutils.pipeline.steps import DOUBLE, FLOAT, Step, finite_numbers

_MAX_FILE_CHARACTERS = 4 << 20


@dataclass(frozen=True, init=False)
class Quantiles(Step):
    """The input layer of ml-compiler-opt's policies. Each element becomes a new last axis of floats.

    With q the share of the boundaries that are at or below the element, they are q, q * q, sqrt(q), and the
    element's z-score among the boundaries. With `log`, that is the z-score of log(element + the least
    positive boundary), as the eviction policy has it.
    """

    boundaries: tuple[float, ...]
    sqrt: bool
    z_score: bool
    log: bool

    def __init__(
        self, boundaries: ArrayLike, *, sqrt: bool = True, z_score: bool = True, log: bool = False
    ) -> None:
        switches = {"sqrt": sqrt, "z_score": z_score, "log": log}
        options = {key: checked_switch(f'"{key}"', value) for key, value in switches.items()}
        self.__dict__.update(options, boundaries=finite_numbers("boundaries", boundaries, FLOAT))
        if len(falls := np.flatnonzero(self._edges[1:] < self._edges[:-1])):
            before, after = self.boundaries[falls[0] : falls[0] + 2]
            raise SpecError(f'"boundaries" must not fall, but {after!r} follows {before!r}')
        if z_score and not np.isfinite(self._scaling).all():
            raise SpecError(f'"log" is true, but a boundary, {self.boundaries[0]!r}, has no logarithm')

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: bool) -> Quantiles:
        """From a `.buckets` file: one boundary a line."""
        if not isinstance(path, str | os.PathLike):
            raise SpecError(f"expected a path, not {path!r:.80}")
        try:
            return cls(_read_lines_of_numbers(Path(path)), **options)
        except SpecError as error:
            raise SpecError(f"{path}: {error}") from None

    @classmethod
    def fit(cls, rows: Rows, name: str, **options: bool) -> Quantiles:
        """From the finite values of a log's column: 1,000 boundaries, as ml-compiler-opt takes them."""
        return cls(fit_boundaries(rows, name), **options)

    def _apply(self, xp: Namespace, tensor: Any, batch_axes: int) -> Any:
        is_double = self._numeric_type(xp, tensor) == DOUBLE
        tensor = xp.expand_dims(tensor, -1)
        values = xp.cast(tensor, FLOAT)
        # TensorFlow's boundaries are floats. It rounds an integer to compare it with them, but not a double.
        ranks = xp.bucketize(tensor if is_double else values, self._edges)
        share = xp.cast(ranks, FLOAT) / np.float32(len(self._edges))
        parts = [share, share * share]
        if self.sqrt:
            parts.append(xp.sqrt(share))
        if self.z_score:
            shift, mean, std = self._scaling
            parts.append(((xp.log(values + shift) if self.log else values) - mean) / std)
        return xp.concat(parts, -1)

    @cached_property
    def _edges(self) -> NDArray[np.float32]:
        return np.array(self.boundaries, FLOAT)

    @cached_property
    def _scaling(self) -> NDArray[np.float32]:
        values = np.array(self.boundaries)
        shift = next((value for value in self.boundaries if value > 0), 0.0)
        with np.errstate(all="ignore"):
            values = np.log(values + shift) if self.log else values
            return np.array([shift, values.mean(), values.std() + 1e-8], FLOAT)


def _read_lines_of_numbers(path: Path) -> list[float]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise SpecError("not UTF-8 text") from None
    except (OSError, ValueError) as error:
        raise SpecError(getattr(error, "strerror", error)) from None
    if len(text) > _MAX_FILE_CHARACTERS:
        raise SpecError("too large for a .buckets file; the limit is 4 MiB")
    numbers = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            numbers += [float(line)] if line.strip() else []
        except ValueError:
            raise SpecError(f"line {number} is {line!r:.80}; allowed: one number, such as 1.5") from None
    if not numbers:
        raise SpecError("it is empty; allowed: one or more lines, each a number")
    return numbers
