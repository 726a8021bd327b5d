"""Matches specs with a TensorFlow graph, for evaluators and for contracts."""

import copy
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from tfutils.model.description import ModelDescription
from tfutils.model.interface import Interface, Port
from tfutils.model.matching.ports import Attempt, MatchedPorts, chosen_outputs
from tfutils.model.request import Request
from tfutils.model.saved_model.flat_graph import FlatGraph, static_shape
from tfutils.model.saved_model.fusion import fuse
from tfutils.model.saved_model.reading import RANDOM_OPS, SavedModel
from tfutils.specs import LoggedFeatureSpec

_FILE_WRITING_OPS = {"Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", "WriteFile"}


@dataclass(frozen=True)
class MatchedModel:
    description: ModelDescription
    interface: Interface
    flat: FlatGraph  # with the shapes of one event
    featurizer_graph: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        # TensorFlow's graph objects cannot be pickled, but they follow from the rest.
        return _rebuilt, (self.description.model, self.description.signature, self.interface)


def match(request: Request) -> MatchedModel:
    description = ModelDescription(SavedModel(request.files, request.tags), None)
    return match_specs(description, request, chosen_outputs(description, request))


def match_specs(
    description: ModelDescription,
    request: Request,
    output_specs: Sequence[LoggedFeatureSpec] | None,
    attempt: Attempt = nullcontext,
) -> MatchedModel:
    """The graph stays as it is: a featurizer goes into a copy."""
    featurizer_graph = b""
    if request.template is not None:
        model, signature = copy.deepcopy(description.model), description.signature
        featurizer_graph = fuse(ModelDescription(model, signature), request.featurizer, request.template)
        description = ModelDescription(model, signature)

    ports = MatchedPorts(description, request, output_specs, attempt)
    inputs, outputs = ports.inputs, ports.outputs
    flat = _graph_of_one_event(description, inputs)
    fed, fetched = [port.tensor_name for port in inputs], [port.tensor_name for port in outputs]
    op_types = {op_type for op in flat.reached_ops(fetched, fed) for op_type in flat.op_types(op)}
    if writers := sorted(op_types & _FILE_WRITING_OPS):
        ports.refuse(f"these outputs would write files ({', '.join(writers)}), so they are not run")
    shapes = [static_shape(flat.tensor(name)) for name in fetched]
    interface = ports.interface(shapes, is_sampling=bool(op_types & RANDOM_OPS))
    return MatchedModel(description, interface, flat, featurizer_graph)


def _graph_of_one_event(description: ModelDescription, inputs: Sequence[Port]) -> FlatGraph:
    with description.model.failures_as_model_errors("the input shapes do not suit its graph"):
        return FlatGraph(description.inlined, {port.tensor_name: port.graph_shape for port in inputs})


def _rebuilt(model: SavedModel, signature: str | None, interface: Interface) -> MatchedModel:
    description = ModelDescription(model, signature)
    return MatchedModel(description, interface, _graph_of_one_event(description, interface.inputs), b"")
