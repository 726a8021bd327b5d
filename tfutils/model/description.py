"""What a SavedModel has: signatures, tensors, and which inputs an output depends on. Runs nothing."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from tfutils.errors import ModelError
from tfutils.model.matching.signatures import DTYPES, Description, Signature, TensorInfo
from tfutils.model.request import Request
from tfutils.model.saved_model.flat_graph import FlatGraph, inline_functions, static_shape
from tfutils.model.saved_model.reading import SavedModel, Tags, all_nodes, tf

_INTERNAL_SIGNATURES = ("__saved_model_init_op", "__saved_model_train_op")


class ModelDescription(Description):
    """One graph of a model, seen through one signature (or none, if specs name all the tensors)."""

    def __init__(self, model: SavedModel, signature: str | None) -> None:
        self.model, self.signature = model, signature
        self.path, self.tags, self.tag_sets = model.folder, model.tags, model.tag_sets

    @cached_property
    def signatures(self) -> dict[str, Signature]:  # type: ignore[override]
        return {
            name: Signature(self._describe(definition.inputs), self._describe(definition.outputs))
            for name, definition in signature_definitions(self.model).items()
        }

    @cached_property
    def signature_outputs(self) -> dict[str, dict[str, str]]:
        return {
            name: {key: declared.name for key, declared in dense_tensors(definition.outputs)}
            for name, definition in signature_definitions(self.model).items()
        }

    def sources(self, fetched: Sequence[str], fed: Collection[str]) -> set[str]:
        return self.flat.sources(fetched, fed)

    def check_weights(self) -> None:
        self.model.start_session().close()

    def needs_op_library(self) -> bool:
        graph = self.model.meta_graph.graph_def
        functions = {function.signature.name for function in graph.library.function}
        return not all(node.op in functions or hasattr(tf.raw_ops, node.op) for node in all_nodes(graph))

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
        graph_type = outputs[port].dtype.base_dtype.name
        return TensorInfo(key, name, port, DTYPES.get(graph_type), static_shape(outputs[port]), graph_type)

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


def describe_model(
    path: str | os.PathLike[str], tags: Tags = None, signature: str | None = None
) -> ModelDescription:
    request = Request(path, tags=tags, signature=signature)
    if request.files.tflite is not None:
        raise ModelError(f"{request.files.path} is a TFLite model, not a SavedModel")
    description = ModelDescription(SavedModel(request.files, request.tags), None)
    description.signature = description.named_signature(signature)
    return description


def signature_definitions(model: SavedModel) -> dict[str, Any]:
    found = model.meta_graph.signature_def
    return {name: found[name] for name in sorted(found) if name not in _INTERNAL_SIGNATURES}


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
