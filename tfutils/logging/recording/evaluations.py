"""Finds a Logger's features among a model's inputs and outputs."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import SpecError, UnknownNameError, suggest
from tfutils.logging.recording.packing import Field, raw_layout
from tfutils.specs import LoggedFeatureSpec


class Evaluator(Protocol):
    """What is needed of a `ModelEvaluator`."""

    @property
    def input_specs(self) -> Sequence[LoggedFeatureSpec]: ...

    @property
    def output_specs(self) -> Sequence[LoggedFeatureSpec]: ...

    @property
    def inputs(self) -> Any: ...


class Tensors(Protocol):
    def __getitem__(self, key: int, /) -> NDArray[Any]: ...


class Binding:
    """An evaluation's bytes are the model's input record, then the outputs that are logged."""

    def __init__(
        self, wanted: Sequence[LoggedFeatureSpec], fields: Sequence[Field], model: Evaluator
    ) -> None:
        if not hasattr(model, "output_specs"):
            raise SpecError(f"expected a ModelEvaluator, not {model!r:.80}")
        self.model = model
        self.inputs: dict[str, str] = {}
        self.outputs: dict[str, int] = {}
        record: Any = model.inputs.record.dtype
        places, size = {}, record.itemsize
        tensors = [*model.output_specs, *model.input_specs]
        for logged in wanted:
            index = _find(logged, tensors)
            found = tensors[index]
            if index < len(model.output_specs):
                self.outputs[logged.name] = index
                places[logged.name] = (np.dtype((found.spec.dtype, found.spec.shape)), size)
                size += found.spec.byte_size
            else:
                self.inputs[logged.name] = found.name
                places[logged.name] = record.fields[found.name]
        self.layout = raw_layout(fields, places, size)


def _find(logged: LoggedFeatureSpec, tensors: Sequence[LoggedFeatureSpec]) -> int:
    """The surest match: the same spec and name; the graph's tensor; the spec's own name; the logging name."""
    name, port = logged.spec.name, logged.spec.port
    for matches in (
        lambda tensor: tensor.spec == logged.spec and tensor.name == logged.name,
        lambda tensor: (tensor.spec.name, tensor.spec.port) == (name, port),
        lambda tensor: tensor.name == name,
        lambda tensor: tensor.name == logged.name,
    ):
        for index, tensor in enumerate(tensors):
            if matches(tensor):
                return index
    names = (tensor.name for tensor in tensors)
    raise UnknownNameError(f"the model has no input or output {logged.name!r}. {suggest(logged.name, names)}")
