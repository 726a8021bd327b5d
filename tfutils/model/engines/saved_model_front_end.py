"""The front end for SavedModels. Importing it loads TensorFlow."""

from functools import partial

from tfutils.model.engines.tensorflow_engine import TensorFlowEngine
from tfutils.model.request import Request
from tfutils.model.saved_model.lowering import lower
from tfutils.model.saved_model.matching import match


class SavedModelFrontEnd:
    def __init__(self, request: Request) -> None:
        matched = match(request)
        self.interface, self.featurizer_graph = matched.interface, matched.featurizer_graph
        self.lower = partial(lower, matched)
        self.start_fallback = partial(TensorFlowEngine, matched)
