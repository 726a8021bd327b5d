"""What a description has found, as plain data. A compiled model keeps it, and so needs no second reading."""

import pickle
from pathlib import Path

from tfutils.model.interface import Interface
from tfutils.model.matching.signatures import Description, OutputSpecs
from tfutils.model.request import Request


def outline_bytes(description: Description) -> bytes:
    """Bytes, so that an evaluator's start does not pay for unpickling them."""
    facts = ("tags", "tag_sets", "signature", "signatures", "signature_outputs", "unused_inputs")
    return pickle.dumps({name: getattr(description, name) for name in facts})


class Outline(Description):
    """A compiled model: its description, already matched."""

    def __init__(self, interface: Interface, path: Path) -> None:
        vars(self).update(pickle.loads(interface.outline))
        self.description, self.interface, self.path = self, interface, path

    def choose_signature(self, request: Request, outputs: OutputSpecs) -> None:
        """It was chosen for the same request."""
