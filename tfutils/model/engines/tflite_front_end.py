"""The front end for TFLite files. They have no other engine to fall back on."""

from typing import NoReturn

from tfutils.errors import UnsupportedModelError
from tfutils.model.engines.engine import Validity
from tfutils.model.inputs import Inputs
from tfutils.model.matching.ports import chosen_outputs
from tfutils.model.request import Request
from tfutils.model.tflite.description import TFLiteDescription
from tfutils.model.tflite.matching import MatchedTFLite


class TFLiteFrontEnd:
    featurizer_graph = b""

    def __init__(self, request: Request) -> None:
        description = TFLiteDescription(request)
        matched = MatchedTFLite(description, request, chosen_outputs(description, request))
        self.interface, self.lower, self._path = matched.interface, matched.lower, description.path

    def start_fallback(self, inputs: Inputs, validity: Validity, seed: int | None) -> NoReturn:
        raise UnsupportedModelError(f"{self._path} is a TFLite model, which runs only on the native engine")
