"""Decides which engine runs a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tfutils.model.engine import Engine, Health
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Interface
from tfutils.model.request import Request

ENGINES = ("auto", "native", "tensorflow")


@dataclass(frozen=True)
class Choice:
    name: str
    reason: str
    interface: Interface
    start: Callable[[Inputs, Health, int | None], Engine]


def choose_engine(request: Request, wanted: str, digest: str) -> Choice:
    from tfutils.model.matching import match
    from tfutils.model.tensorflow_engine import TensorFlowEngine

    matched = match(request)
    return Choice("tensorflow", "it was asked for", matched.interface, partial(TensorFlowEngine, matched))
