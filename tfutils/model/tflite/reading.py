"""A flatbuffer as plain data. Every offset is followed by Python, which refuses one outside the file."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfutils.errors import ModelError
from tfutils.model.shapes import Shape
from tfutils.model.tflite.schema import names_of, schema
from tfutils.native.graph import Array

_SCHEMA_VERSION = 3
_MAX_RANK = 16
MAX_ELEMENTS = 1 << 28
_NUMPY_TYPES = {"bool", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_TYPES, _OPS, _OPTIONS = map(names_of, (schema.TensorType, schema.BuiltinOperator, schema.BuiltinOptions))


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    type_name: str
    dtype: np.dtype[Any] | None  # None unless it holds plain numbers
    shape: Shape
    value: Array | None
    encoding: str | None  # "quantised" or "sparse", if its numbers do not stand for themselves


@dataclass(frozen=True, eq=False)
class Operator:
    type: str
    inputs: list[Tensor | None]  # None for an optional one that is left out
    outputs: list[Tensor]
    options: Any  # the schema's table, or None


@dataclass(frozen=True)
class Function:
    """A signature, and the operator that makes each tensor of its subgraph."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    producers: dict[Tensor, Operator]


@contextmanager
def failures_as_damage(path: Path, place: str = "") -> Iterator[None]:
    try:
        yield
    except (struct.error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = "an offset leads outside the file" if isinstance(error, struct.error) else f"{error!s:.200}"
        raise ModelError(f"{path}: it is damaged: {place}{cause}") from error


def read_functions(path: Path, content: bytes) -> dict[str, Function]:
    """By signature. A file without any has its first subgraph as "main", keyed by the tensors' names."""
    if content[4:8] != b"TFL3":
        raise ModelError(f"{path}: it is not a TFLite model: it lacks the mark TFL3")
    with failures_as_damage(path):
        model = schema.Model.GetRootAs(content)
        if model.Version() != _SCHEMA_VERSION:
            raise ValueError(f"its schema's version is {model.Version()}, not {_SCHEMA_VERSION}")
        functions = {
            _text(signature.SignatureKey()): _function(model, content, signature)
            for signature in _tables(model, "SignatureDefs")
        }
        return dict(sorted(functions.items())) or {"main": _function(model, content, None)}


def _function(model: Any, content: bytes, signature: Any) -> Function:
    graph = _table(model, "Subgraphs", 0 if signature is None else signature.SubgraphIndex())
    tensors = _Numbered("tensor", [_tensor(model, content, table) for table in _tables(graph, "Tensors")])
    types = _Numbered("op code", list(map(_op_type, _tables(model, "OperatorCodes"))))
    inputs, outputs = ([tensors[index] for index in _numbers(graph, side)] for side in ("Inputs", "Outputs"))
    operators = [
        Operator(
            types[table.OpcodeIndex()],
            [None if index == -1 else tensors[index] for index in _numbers(table, "Inputs")],
            [tensors[index] for index in _numbers(table, "Outputs")],
            _options(table),
        )
        for table in _tables(graph, "Operators")
    ]
    producers = _producers(operators, inputs)
    if signature is None:
        return Function(_by_name(inputs), _by_name(outputs), producers)

    def keyed(side: str, allowed: list[Tensor]) -> dict[str, Tensor]:
        found = {_text(entry.Name()): tensors[entry.TensorIndex()] for entry in _tables(signature, side)}
        if "" in found or not set(found.values()) <= set(allowed):
            raise ValueError(f"a signature's {side.lower()} are not its subgraph's")
        return dict(sorted(found.items()))

    return Function(keyed("Inputs", inputs), keyed("Outputs", outputs), producers)


def _producers(operators: list[Operator], inputs: list[Tensor]) -> dict[Tensor, Operator]:
    """Operators are in the order in which they run, so there is no cycle once this has passed."""
    producers: dict[Tensor, Operator] = {}
    settled: set[Tensor | None] = set(inputs)
    for operator in operators:
        settled.update(operator.inputs)
        for tensor in operator.outputs:
            if tensor in settled or tensor.value is not None:
                raise ValueError(f"{operator.type} writes {tensor.name!r}, which is already in use")
            settled.add(tensor)
            producers[tensor] = operator
    return producers


def _by_name(tensors: list[Tensor]) -> dict[str, Tensor]:
    keyed = {
        tensor.name.removesuffix(":0").removeprefix("action_").removeprefix("serving_default_"): tensor
        for tensor in tensors
    }
    if "" in keyed or len(keyed) < len(set(tensors)):
        raise ValueError("it has no signature, and its inputs or outputs lack names of their own")
    return keyed


def _tensor(model: Any, content: bytes, table: Any) -> Tensor:
    name, type_name = _text(table.Name()), _TYPES.get(table.Type(), f"type {table.Type()}").lower()
    dtype = np.dtype(type_name) if type_name in _NUMPY_TYPES else None
    sizes = _numbers(table, "Shape")
    declared = _numbers(table, "ShapeSignature") or sizes
    for shape in (sizes, declared):
        if (
            len(shape) > _MAX_RANK
            or min(shape, default=0) < -1
            or math.prod(filter(None, map(abs, shape))) > MAX_ELEMENTS
        ):
            raise ValueError(f"{name!r} has the shape {shape}")
    scales = table.Quantization()
    encoding = "quantised" if scales and scales.ScaleLength() else "sparse" if table.Sparsity() else None
    value = None
    data = _data(_table(model, "Buffers", table.Buffer()), content) if table.Buffer() else b""
    if len(data) and dtype is not None and encoding is None and not table.IsVariable():
        if len(data) != math.prod(sizes) * dtype.itemsize:
            raise ValueError(f"{name!r} has {len(data)} bytes, but is {type_name} {sizes}")
        value = (
            np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)
        ).reshape(sizes)
    return Tensor(
        name, type_name, dtype, tuple(None if size < 0 else size for size in declared), value, encoding
    )


def _data(buffer: Any, content: bytes) -> Any:
    if buffer.Offset() > 1:  # it lies after the flatbuffer
        return np.frombuffer(content, np.uint8, buffer.Size(), buffer.Offset())
    return buffer.DataAsNumpy() if buffer.DataLength() else b""


def _op_type(code: Any) -> str:
    number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    name = _OPS.get(number, f"builtin op {number}")
    return f"the custom op {_text(code.CustomCode())}" if name == "CUSTOM" else name


def _options(operator: Any) -> Any:
    kind = getattr(schema, _OPTIONS.get(operator.BuiltinOptionsType(), "NONE"), None)
    if kind is None or (table := operator.BuiltinOptions()) is None:
        return None
    options = kind()
    options.Init(table.Bytes, table.Pos)
    return options


class _Numbered:
    """Unlike a list, it does not count a negative number from the end."""

    def __init__(self, noun: str, items: list[Any]) -> None:
        self._noun, self._items = noun, items

    def __getitem__(self, index: int) -> Any:
        if not 0 <= index < len(self._items):
            raise ValueError(f"there is no {self._noun} {index}")
        return self._items[index]


def _table(owner: Any, field: str, index: int) -> Any:
    if index >= getattr(owner, f"{field}Length")():  # the schema's accessors do not check
        raise ValueError(f"{field} has no entry {index}")
    return getattr(owner, field)(index)


def _tables(owner: Any, field: str) -> Iterator[Any]:
    return map(getattr(owner, field), range(getattr(owner, f"{field}Length")()))


def _numbers(owner: Any, field: str) -> list[int]:
    array = getattr(owner, f"{field}AsNumpy")()
    return [] if isinstance(array, int) else list(array.tolist())  # an absent vector comes as 0


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")
