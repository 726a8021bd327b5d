"""What the choice of an engine asks of a model format."""

from typing import TYPE_CHECKING, Protocol

from tfutils.model.engines.engine import Engine, Validity
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Interface

if TYPE_CHECKING:  # a cached model does not wait for the compiler's modules
    from tfutils.native.graph import Graph


class FrontEnd(Protocol):
    """A model's files, read and matched with a `Request`. It must pickle, for the sake of forks."""

    interface: Interface
    featurizer_graph: bytes  # for the cache's key

    def lower(self) -> tuple[Graph, list[str]]:
        """The graph, and the message for each status after 0; or an `UnsupportedModelError`."""

    def start_fallback(self, inputs: Inputs, validity: Validity, seed: int | None) -> Engine:
        """The format's own runtime."""
