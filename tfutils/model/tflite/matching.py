"""Matches specs with a TFLite file. It is lowered at once, since only that settles the outputs' shapes."""

from contextlib import nullcontext

from tfutils.errors import ModelError, UnsupportedModelError
from tfutils.model.interface import input_record
from tfutils.model.matching.nodes import input_nodes, output_node
from tfutils.model.matching.ports import Attempt, MatchedPorts
from tfutils.model.matching.signatures import OutputSpecs
from tfutils.model.request import Request
from tfutils.model.tflite.description import TFLiteDescription
from tfutils.model.tflite.lowering import Lowered
from tfutils.native.graph import Graph


class MatchedTFLite:
    def __init__(
        self,
        description: TFLiteDescription,
        request: Request,
        output_specs: OutputSpecs,
        attempt: Attempt = nullcontext,
    ) -> None:
        if request.template is not None:
            raise ModelError(
                f"{description.path}: a featurizer's numerical steps cannot be compiled into a TFLite model; "
                "use the SavedModel, or make the steps part of the model"
            )
        self.description = description
        ports = MatchedPorts(description, request, output_specs, attempt)
        fetched = [port.tensor_name for port in ports.outputs]
        self.interface = ports.interface([port.shape for port in ports.outputs], is_sampling=False)
        try:
            self._lowered = Lowered(description, input_nodes(description, ports.inputs), fetched)
        except UnsupportedModelError as error:
            with attempt():
                raise UnsupportedModelError(f"{description.path}: tfutils cannot run it: {error}") from None
        else:
            shapes = [node.shape for node in self._lowered.outputs]
            self.interface = ports.interface(shapes, is_sampling=self._lowered.is_sampling)

    def lower(self) -> tuple[Graph, list[str]]:
        outputs = list(map(output_node, self.interface.outputs, self._lowered.outputs, strict=True))
        checks = self._lowered.checks
        return Graph(input_record(self.interface.inputs), outputs, checks.status), checks.messages
