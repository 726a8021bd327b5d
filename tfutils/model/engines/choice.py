"""Decides which engine runs a model. A cached native model needs neither TensorFlow nor the compiler."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tfutils.errors import UnsupportedModelError
from tfutils.jit.cache import building
from tfutils.jit.machine import host_target
from tfutils.model.engines.engine import Engine, Validity
from tfutils.model.engines.forks import with_live_tensorflow
from tfutils.model.engines.front_end import FrontEnd
from tfutils.model.engines.native_engine import NativeEngine
from tfutils.model.engines.native_model import NativeModel, cache_key, declared_featurizer_key
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Interface
from tfutils.model.request import Request

ENGINES = ("auto", "native", "tensorflow")


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str
    interface: Interface
    start: Callable[[Inputs, Validity, int | None], Engine]


def choose_engine(request: Request, wanted: str) -> Choice:
    if wanted == "tensorflow":
        return _fallback(_front_end(request), "it was asked for")
    if all(option is None for option in request.options().values()) and (twin := request.files.twin):
        request = Request(twin)  # it compiles without TensorFlow

    declared = declared_featurizer_key(request)
    front_end = _front_end(request) if declared is None else None
    key = cache_key(request, front_end.featurizer_graph if front_end else declared or "")
    if model := NativeModel.load(key):
        return _native(model)
    with building(key):
        if model := NativeModel.load(key):
            return _native(model)
        front_end = front_end or _front_end(request)
        is_tflite = request.files.tflite is not None
        try:
            model = (_compile if is_tflite else with_live_tensorflow(_compile))(front_end)
        except UnsupportedModelError as error:
            if wanted == "native" or is_tflite:
                raise UnsupportedModelError(
                    f"{request.files.path} cannot run on the native engine: {error}"
                ) from None
            return _fallback(front_end, f"the native engine cannot take it: {error}")
        model.store(key)
    return _native(model)


def _front_end(request: Request) -> FrontEnd:
    if request.files.tflite is not None:
        from tfutils.model.engines.tflite_front_end import TFLiteFrontEnd

        return TFLiteFrontEnd(request)
    from tfutils.model.engines.saved_model_front_end import SavedModelFrontEnd

    return SavedModelFrontEnd(request)


def _compile(front_end: FrontEnd) -> NativeModel:
    from tfutils.native.compiler import compile_graph

    graph, fault_messages = front_end.lower()
    outputs = tuple(
        replace(port, shape=node.shape)
        for port, node in zip(front_end.interface.outputs, graph.outputs, strict=True)
    )
    return NativeModel(
        replace(front_end.interface, outputs=outputs), compile_graph(graph, host_target()), fault_messages
    )


def _native(model: NativeModel) -> Choice:
    return Choice("native", "every op has a native form", model.interface, partial(NativeEngine, model))


def _fallback(front_end: FrontEnd, reason: str) -> Choice:
    return Choice("tensorflow", reason, front_end.interface, front_end.start_fallback)
