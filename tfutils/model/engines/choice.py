"""Decides which engine runs a model. A cached native model needs neither TensorFlow nor the compiler."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from tfutils.errors import UnsupportedModelError
from tfutils.jit.cache import building
from tfutils.jit.machine import host_target
from tfutils.model.engines.engine import Engine, Health
from tfutils.model.engines.forks import with_live_tensorflow
from tfutils.model.engines.native_engine import NativeEngine
from tfutils.model.engines.native_model import NativeModel, cache_key, declared_featurizer_key
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Interface
from tfutils.model.request import Request

if TYPE_CHECKING:
    from tfutils.model.saved_model.matching import MatchedModel

ENGINES = ("auto", "native", "tensorflow")


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str
    interface: Interface
    start: Callable[[Inputs, Health, int | None], Engine]


def choose_engine(request: Request, wanted: str) -> Choice:
    if wanted == "tensorflow":
        return _tensorflow(_match(request), "it was asked for")

    featurizer: str | bytes | None = declared_featurizer_key(request)
    matched = None
    if featurizer is None:
        matched = _match(request)
        featurizer = matched.featurizer_graph
    key = cache_key(request, featurizer)
    if model := NativeModel.load(key):
        return _native(model)
    with building(key):
        if model := NativeModel.load(key):
            return _native(model)
        matched = matched or _match(request)
        try:
            model = with_live_tensorflow(_compile)(matched)
        except UnsupportedModelError as error:
            if wanted == "native":
                raise UnsupportedModelError(
                    f"{request.files.folder} cannot run on the native engine: {error}"
                ) from None
            return _tensorflow(matched, f"the native engine cannot take it: {error}")
        model.store(key)
    return _native(model)


def _match(request: Request) -> "MatchedModel":
    from tfutils.model.saved_model.matching import match

    return match(request)


def _compile(matched: "MatchedModel") -> NativeModel:
    from tfutils.model.saved_model.lowering import lower
    from tfutils.native.compiler import compile_graph

    graph, fault_messages = lower(matched)
    outputs = tuple(
        replace(port, shape=node.shape)
        for port, node in zip(matched.interface.outputs, graph.outputs, strict=True)
    )
    return NativeModel(
        replace(matched.interface, outputs=outputs), compile_graph(graph, host_target()), fault_messages
    )


def _native(model: NativeModel) -> Choice:
    return Choice("native", "every op has a native form", model.interface, partial(NativeEngine, model))


def _tensorflow(matched: "MatchedModel", reason: str) -> Choice:
    from tfutils.model.engines.tensorflow_engine import TensorFlowEngine

    return Choice("tensorflow", reason, matched.interface, partial(TensorFlowEngine, matched))
