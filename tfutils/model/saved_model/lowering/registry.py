"""What a lowering is given, and how it is found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.saved_model.lowering.folding import is_array
from tfutils.native.checks import Checks
from tfutils.native.draws import Draws
from tfutils.native.graph import Constant, Node

Lowering = Callable[..., Any]
LOWERINGS: dict[str, Lowering] = {}


def lowers[Function: Lowering](*op_types: str) -> Callable[[Function], Function]:
    """Registers `function(op, *inputs)`, which returns the op's output or a list of them."""

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


@dataclass(frozen=True)
class Op:
    """A TensorFlow operation being lowered. `is_skipped` is true for events that take another branch."""

    operation: Any
    checks: Checks
    draws: Draws
    is_skipped: Node | None
    run_function: Callable[[str, Sequence[Node], Node | None], list[Node]]

    def __getitem__(self, attribute: str) -> Any:
        return self.operation.get_attr(attribute)

    @property
    def type(self) -> str:
        return str(self.operation.type)

    def output_dtype(self, port: int = 0) -> np.dtype[Any]:
        if not is_array(tensor := self.operation.outputs[port]):
            raise UnsupportedModelError(f"it uses the type {tensor.dtype.name}")
        scalar_type: type[np.generic] = tensor.dtype.as_numpy_dtype
        return np.dtype(scalar_type)

    def call(self, attribute: str, arguments: Sequence[Node]) -> list[Node]:
        """Lowers the function that this attribute names."""
        return self.run_function(self[attribute].name, arguments, self.is_skipped)

    def require(self, condition: Node, problem: str) -> None:
        self.checks.require(condition, f"{problem} ({self.type} {self.operation.name})", self.is_skipped)


def known(node: Node) -> Any:
    """A constant's value as Python numbers."""
    if not isinstance(node, Constant):
        raise UnsupportedModelError("a shape, axis or count depends on the inputs' values")
    return node.value.tolist()


def known_list(node: Node) -> list[int]:
    return list(map(int, np.ravel(known(node))))
