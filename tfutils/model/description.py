"""What a SavedModel has: signatures, tensors, and which inputs an output depends on. Runs nothing."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tfutils.errors import ModelError, suggest
from tfutils.model.request import Request
from tfutils.model.saved_model.flat_graph import FlatGraph, inline_functions, static_shape
from tfutils.model.saved_model.reading import SavedModel, Tags, tf
from tfutils.model.saved_model.snapshot import Snapshot
from tfutils.model.shapes import Shape, shape_text
from tfutils.specs import ELEMENT_TYPES, type_name

_DEFAULT_SIGNATURES = ("serving_default", "action")
_INTERNAL_SIGNATURES = ("__saved_model_init_op", "__saved_model_train_op")
TIME_STEP_FIELDS = {"discount", "reward", "step_type"}


@dataclass(frozen=True)
class TensorInfo:
    """A graph tensor. `key` is its name in the signature, if any; `dtype` is None if no spec has it."""

    key: str | None
    name: str
    port: int
    dtype: np.dtype[Any] | None
    shape: Shape
    graph_type: str

    @property
    def tensor_name(self) -> str:
        return f"{self.name}:{self.port}"

    @property
    def type_name(self) -> str:
        return self.graph_type if self.dtype is None else type_name(self.dtype)

    def __str__(self) -> str:
        label = f"{self.key} = " if self.key else ""
        return f"{label}{self.tensor_name} {self.type_name} {shape_text(self.shape)}"


@dataclass(frozen=True)
class Signature:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


class ModelDescription:
    """One graph of a model, seen through one signature (or none, if specs name all the tensors)."""

    def __init__(self, model: SavedModel, signature: str | None) -> None:
        self.model = model
        self.signature = signature

    @cached_property
    def signatures(self) -> dict[str, Signature]:
        return {
            name: Signature(self._describe(definition.inputs), self._describe(definition.outputs))
            for name, definition in signature_definitions(self.model).items()
        }

    @property
    def inputs(self) -> list[TensorInfo]:
        return self.signatures[self.signature].inputs if self.signature else []

    @property
    def outputs(self) -> list[TensorInfo]:
        return self.signatures[self.signature].outputs if self.signature else []

    @property
    def reserved_inputs(self) -> list[str]:
        """The keys of a TF-Agents policy's discount, reward and step_type, which LLVM leaves at zero."""
        keys = [info.key for info in self.inputs if info.key and "observation/" not in info.key]
        found = {key: key.rpartition("/")[2] for key in keys if key.rpartition("/")[2] in TIME_STEP_FIELDS}
        return list(found) if set(found.values()) == TIME_STEP_FIELDS else []

    @cached_property
    def op_names(self) -> list[str]:
        return [node.name for node in self.model.meta_graph.graph_def.node]

    @cached_property
    def inlined(self) -> Any:
        """The GraphDef without function calls. Every op of the outer graph keeps its name."""
        with self.model.failures_as_model_errors("its graph is not valid"):
            return inline_functions(self.model.meta_graph.graph_def, self.op_names)

    @cached_property
    def flat(self) -> FlatGraph:
        with self.model.failures_as_model_errors("its graph is not valid"):
            return FlatGraph(self.inlined, {})

    def tensor(self, name: str, port: int, key: str | None = None) -> TensorInfo | None:
        outputs = self.op_outputs(name)
        if port >= len(outputs):
            return None
        dtype = outputs[port].dtype.base_dtype
        known = "string" if dtype == tf.string else dtype.name
        matching = (each for each in ELEMENT_TYPES.values() if known in (each.name, type_name(each)))
        return TensorInfo(key, name, port, next(matching, None), static_shape(outputs[port]), dtype.name)

    def op_outputs(self, name: str) -> list[Any]:
        return list(self.flat.graph.get_operation_by_name(name).outputs) if name in self.op_names else []

    def _describe(self, tensors: Mapping[str, Any]) -> list[TensorInfo]:
        described = []
        for key, declared in dense_tensors(tensors):
            name, _, port = declared.name.partition(":")
            if (info := self.tensor(name, int(port or 0), key)) is None:
                continue  # a signature may name an op that has no output
            shape = tf.TensorShape(info.shape)
            if declared.HasField("tensor_shape") and shape.is_compatible_with(declared.tensor_shape):
                shape = shape.merge_with(declared.tensor_shape)
            sizes = None if shape.rank is None else tuple(shape.as_list())
            described.append(TensorInfo(key, name, info.port, info.dtype, sizes, info.graph_type))
        return described


def as_output(info: TensorInfo) -> TensorInfo:
    """No spec has 16-bit floats, but a float holds each of them exactly."""
    return replace(info, dtype=np.dtype(np.float32)) if info.graph_type in ("float16", "bfloat16") else info


def describe_model(
    path: str | os.PathLike[str], tags: Tags = None, signature: str | None = None
) -> ModelDescription:
    request = Request(path, tags=tags, signature=signature)
    model = Snapshot(request.files, request.tags)
    return ModelDescription(model, choose_signature(model, signature))


def signature_definitions(model: SavedModel) -> dict[str, Any]:
    found = model.meta_graph.signature_def
    return {name: found[name] for name in sorted(found) if name not in _INTERNAL_SIGNATURES}


def default_signature(model: SavedModel) -> str | None:
    definitions = signature_definitions(model)
    with_outputs = [name for name, definition in definitions.items() if definition.outputs]
    usual = [name for name in _DEFAULT_SIGNATURES if name in definitions]
    return usual[0] if usual else with_outputs[0] if len(with_outputs) == 1 else None


def choose_signature(model: SavedModel, wanted: str | None) -> str:
    names = list(signature_definitions(model))
    if wanted is not None and wanted not in names:
        raise ModelError(f"{model.folder}: there is no signature {wanted!r}. {suggest(wanted, names)}")
    if chosen := wanted or default_signature(model):
        return chosen
    if names:
        raise ModelError(f"{model.folder}: choose one of its signatures: {', '.join(names)}")
    raise ModelError(f"{model.folder} has no signature, so its inputs and outputs need specs")


def dense_tensors(tensors: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A signature's tensors in key order. A sparse or ragged one is the dense tensors that make it up."""
    for key in sorted(tensors):
        declared = tensors[key]
        if declared.HasField("coo_sparse"):
            for part in ("indices", "values", "dense_shape"):
                yield (
                    f"{key}/{part}",
                    type(declared)(name=getattr(declared.coo_sparse, f"{part}_tensor_name")),
                )
        elif declared.HasField("composite_tensor"):
            for index, component in enumerate(declared.composite_tensor.components):
                yield f"{key}/{index}", component
        else:
            yield key, declared
