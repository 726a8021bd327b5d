"""A spec is `{"name": str, "port": int, "type": str, "shape": [int]}`. Data is row-major."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.errors import SpecError
from tfutils.specs.element_types import element_type, type_name

MAX_TENSOR_BYTES = 1 << 30
MAX_RANK = 32

_REQUIRED_KEYS = {"name": "a string", "type": "an element type such as int64_t", "shape": "a list of sizes"}


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """A tensor's name, element type and shape. In a model, `name` and `port` are an op and its output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    port: int

    def __init__(self, name: str, dtype: object, shape: Iterable[int], port: int = 0) -> None:
        _check_name("name", name)
        if not _is_integer(port) or port < 0:
            raise SpecError(f'"port" is {port!r}; allowed: an integer from 0 up')
        self.__dict__.update(name=name, dtype=element_type(dtype), shape=_sizes(shape), port=int(port))
        if self.byte_size > MAX_TENSOR_BYTES:
            raise SpecError(f'"shape" is {list(self.shape)}; allowed: a tensor of at most 1 GiB')

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)

    @property
    def element_byte_size(self) -> int:
        return self.dtype.itemsize

    @property
    def byte_size(self) -> int:
        return self.element_count * self.element_byte_size

    @property
    def type_name(self) -> str:
        """LLVM's name for the element type."""
        return type_name(self.dtype)

    def is_element_type(self, dtype: object) -> bool:
        return self.dtype == element_type(dtype)

    def renamed(self, name: str) -> TensorSpec:
        return TensorSpec(name, self.dtype, self.shape, self.port)

    @classmethod
    def from_json(cls, source: str | bytes | Mapping[str, Any]) -> TensorSpec:
        """Parses JSON text, or what `json.loads` made of it. Other keys are ignored, as LLVM does."""
        fields = parse_json(source) if isinstance(source, str | bytes) else source
        if not isinstance(fields, Mapping):
            raise SpecError(f'a spec is an object with "name", "type" and "shape", not {fields!r:.80}')
        for key, allowed in _REQUIRED_KEYS.items():
            if key not in fields:
                raise SpecError(f'"{key}" is missing (the keys are {list(fields)}); allowed: {allowed}')
        return cls(fields["name"], fields["type"], fields["shape"], fields.get("port", 0))

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "type": self.type_name, "port": self.port, "shape": list(self.shape)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def __repr__(self) -> str:
        return f"TensorSpec({self.name!r}, {self.type_name!r}, {self.shape}, port={self.port})"


@dataclass(frozen=True)
class LoggedFeatureSpec:
    """A spec, and the name that it goes by in a log if that is not its own."""

    spec: TensorSpec
    logging_name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.spec, TensorSpec):
            raise SpecError(f"expected a TensorSpec, not {self.spec!r:.80}")
        if self.logging_name is not None:
            _check_name("logging_name", self.logging_name)

    @property
    def name(self) -> str:
        """The name in the log."""
        return self.logging_name or self.spec.name

    @classmethod
    def of(cls, spec: TensorSpec | LoggedFeatureSpec) -> LoggedFeatureSpec:
        """Either kind of spec as this kind."""
        return spec if isinstance(spec, LoggedFeatureSpec) else cls(spec)

    def to_dict(self) -> dict[str, Any]:
        return {"logging_name": self.name, "tensor_spec": self.spec.to_dict()}


def same_but_for_ones(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether two shapes lay out their elements alike: real files write one element as [], [1] or [1, 1]."""
    return [size for size in first if size != 1] == [size for size in second if size != 1]


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object_without_repeats)
    except (ValueError, RecursionError) as error:
        raise SpecError(f"not valid JSON: {error}") from None


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise ValueError(f'"{key}" is given twice, with different values')
    return fields


def _check_name(key: str, name: object) -> None:
    if not isinstance(name, str) or not name or name.encode(errors="replace").decode() != name:
        raise SpecError(f'"{key}" is {name!r:.80}; allowed: a non-empty string of valid Unicode')


def _is_integer(value: object) -> bool:
    if isinstance(value, float):
        return value.is_integer()  # some JSON writers spell 3 as 3.0
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _sizes(shape: Iterable[int]) -> tuple[int, ...]:
    if np.iterable(shape) and not isinstance(shape, str | bytes | Mapping | set):
        sizes = tuple(shape)
        if len(sizes) <= MAX_RANK and all(_is_integer(size) and size > 0 for size in sizes):
            return tuple(map(int, sizes))
    raise SpecError(f'"shape" is {shape!r:.80}; allowed: a list of up to {MAX_RANK} positive integers')
