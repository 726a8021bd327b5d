"""Preprocessing steps. Each is written once, and runs on NumPy arrays and on TensorFlow tensors alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import DataError, SpecError
from tfutils.pipeline.arrays import Namespace, namespace_of
from tfutils.pipeline.checks import checked_switch
from tfutils.pipeline.fitting import fit_moments
from tfutils.pipeline.rows import Rows
from tfutils.specs import TensorSpec, checked_elements, element_type, type_name
from tfutils.specs.inference import refuse_masked

FLOAT = np.dtype(np.float32)
DOUBLE = np.dtype(np.float64)

_MAX_FLOAT_MEAN_IN_STDS = 8  # keeps the rounding error in a z-score near zero below 1e-6


class Step(ABC):
    """A function of one tensor."""

    def __call__(self, tensor: Any, *, batched: bool = False) -> Any:
        """With `batched`, the first axis counts rows, and the step applies to each row."""
        xp, batched = namespace_of(tensor), checked_switch("batched", batched)
        try:
            refuse_masked(tensor)
            tensor = xp.asarray(tensor)
        except (TypeError, ValueError) as error:
            raise DataError(f"{type(self).__name__} needs a regular array: {error}") from None
        if batched and not len(tensor.shape):
            raise DataError(f"{type(self).__name__} needs a batch of rows, not a single value")
        with np.errstate(all="ignore"):  # NaN and infinities pass through, as they do in a graph
            return xp.asarray(self._apply(xp, tensor, int(batched)))

    @abstractmethod
    def _apply(self, xp: Namespace, tensor: Any, batch_axes: int) -> Any: ...

    def _numeric_type(self, xp: Namespace, tensor: Any) -> np.dtype[Any]:
        dtype = xp.dtype(tensor)
        if dtype.kind not in "biuf":
            raise DataError(f"{type(self).__name__} needs real numbers, not elements of type {dtype}")
        return dtype


@dataclass(frozen=True, init=False)
class Normalize(Step):
    """`(x - mean) / std`. Element i of the flattened tensor is in channel `i % len(mean)`."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        self.__dict__.update(mean=finite_numbers("mean", mean), std=finite_numbers("std", std))
        if len(self.mean) != len(self.std):
            raise SpecError(f'"mean" has {len(self.mean)} channel(s), but "std" has {len(self.std)}')
        if (least := min(self.std)) <= 0:
            raise SpecError(
                f'"std" is {least:g} in channel {self.std.index(least)}; allowed: numbers above zero'
            )

    @classmethod
    def fit(cls, rows: Rows, name: str, channels: int = 1) -> Normalize:
        """From the finite values of a log's column. A channel that never varies gets a std of 1."""
        mean, std = fit_moments(rows, name, channels)
        return cls(mean, np.where(std > 0, std, 1))

    def _apply(self, xp: Namespace, tensor: Any, batch_axes: int) -> Any:
        dtype, channels = self._numeric_type(xp, tensor), len(self.mean)
        shape = tuple(tensor.shape)[batch_axes:]
        count = _element_count(shape)
        if count is not None and count % channels:
            raise DataError(
                f"Normalize has {channels} channels, which do not divide the {count} element(s) "
                f"of shape {list(shape)}"
            )
        working = DOUBLE if dtype == DOUBLE else self._narrowest_type
        mean, std = self._constants.astype(working)
        values = xp.cast(tensor, working)
        if channels == 1:
            values = (values - mean[0]) / std[0]
        elif shape[-1:] == (channels,):
            values = (values - mean) / std
        else:
            grouped = (-1, count // channels, channels) if count else (-1, channels)
            original = xp.shape(tensor) if not count else (-1,) * batch_axes + shape
            values = xp.reshape((xp.reshape(values, grouped) - mean) / std, original)
        return xp.cast(values, DOUBLE if dtype == DOUBLE else FLOAT)

    @cached_property
    def _constants(self) -> NDArray[np.float64]:
        return np.array([self.mean, self.std])

    @cached_property
    def _narrowest_type(self) -> np.dtype[Any]:
        """Float rounds a value and the mean before they are subtracted, which a small std would magnify."""
        mean, std = np.abs(self._constants)
        fits_float = std.max() < 1e30 and std.min() > 1e-30 and (mean <= _MAX_FLOAT_MEAN_IN_STDS * std).all()
        return FLOAT if fits_float else DOUBLE


@dataclass(frozen=True, init=False)
class Reshape(Step):
    """The same elements in another shape. One size may be -1, for whatever is left."""

    shape: tuple[int, ...]

    def __init__(self, shape: Iterable[int]) -> None:
        sizes = list(shape) if isinstance(shape, list | tuple | np.ndarray) else None
        try:
            if sizes is None or sizes.count(-1) > 1:
                raise SpecError
            TensorSpec("sizes", "int8_t", [1 if size == -1 else size for size in sizes])
        except ValueError:
            raise SpecError(
                f'"shape" is {shape!r:.80}; allowed: a list of positive integers, one of which may be -1, '
                "for a tensor of at most 1 GiB"
            ) from None
        self.__dict__.update(shape=tuple(map(int, sizes)))

    def _apply(self, xp: Namespace, tensor: Any, batch_axes: int) -> Any:
        shape = tuple(tensor.shape)[batch_axes:]
        count, wanted, is_open = _element_count(shape), abs(math.prod(self.shape)), -1 in self.shape
        if count is None:  # the graph checks it when it runs
            return xp.reshape(tensor, [xp.shape(tensor)[0]] * batch_axes + list(self.shape))
        if count % wanted if is_open else count != wanted:
            raise DataError(
                f"cannot reshape {count} element(s), in shape {list(shape)}, to shape {list(self.shape)}, "
                f"which holds {'a multiple of ' * is_open}{wanted}"
            )
        sizes = [count // wanted if size == -1 else size for size in self.shape]
        return xp.reshape(tensor, [-1 if count else xp.shape(tensor)[0]] * batch_axes + sizes)


@dataclass(frozen=True, init=False)
class Cast(Step):
    """To another type. Integers drop a fraction, stop at the ends of their range, and take NaN as 0.

    A bare cast leaves those cases to the processor, so its answer would depend on the engine.
    """

    dtype: np.dtype[Any]

    def __init__(self, dtype: object) -> None:
        self.__dict__.update(dtype=element_type(dtype))
        if self.dtype.kind == "O":
            raise SpecError(f'"type" is {type_name(self.dtype)!r}; allowed: a numeric type or bool')

    def _apply(self, xp: Namespace, tensor: Any, batch_axes: int) -> Any:
        source = self._numeric_type(xp, tensor)
        if self.dtype.kind not in "iu" or np.can_cast(source, self.dtype):
            return xp.cast(tensor, self.dtype)
        target = np.iinfo(self.dtype)
        if source.kind == "f":
            source = np.result_type(source, FLOAT)
            tensor, limit = xp.cast(tensor, source), source.type(target.max + 1)  # a power of two, so exact
            low, above, within = source.type(target.min), tensor >= limit, tensor < limit
        else:
            own = np.iinfo(source)
            low, high = source.type(max(target.min, own.min)), source.type(min(target.max, own.max))
            above, within = tensor > high, tensor <= high
        result = xp.cast(xp.where(within & (tensor >= low), tensor, source.type(0)), self.dtype)
        result = xp.where(tensor < low, self.dtype.type(target.min), result)
        return xp.where(above, self.dtype.type(target.max), result)


def _element_count(shape: Sequence[Any]) -> int | None:
    return None if None in shape else int(math.prod(shape))


def finite_numbers(key: str, values: object, within: np.dtype[Any] = DOUBLE) -> tuple[float, ...]:
    """A step's setting as doubles, each in the range of the type `within`."""
    try:
        array = checked_elements(values, DOUBLE, key)
        checked_elements(array, within, key)
    except DataError as error:
        raise SpecError(str(error)) from None
    has_bool = bool in map(type, values if isinstance(values, list) else [values])
    if array.ndim > 1 or not array.size or has_bool:
        raise SpecError(f'"{key}" is {values!r:.80}; allowed: a number, or a flat list of one or more')
    if not (finite := np.isfinite(array)).all():
        raise SpecError(f'"{key}" holds {array[~finite][0]}; allowed: finite numbers')
    return tuple(array.ravel().tolist())
