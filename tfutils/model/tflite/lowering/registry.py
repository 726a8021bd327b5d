"""What a lowering is given, and how it is found."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.errors import UnsupportedModelError
from tfutils.model.tflite.reading import Operator
from tfutils.native.checks import Checks
from tfutils.native.draws import Draws
from tfutils.native.graph import Node

_KINDS = {"F": "f", "N": "fiu", "A": "fiub", "I": "iu", "i": "iu", "b": "b", "a": "fiub", "n": "fiu"}


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    operands: str

    def check_operands(self, inputs: Sequence[Node | None]) -> None:
        """The primitives trust their operands' types, and a file may have any."""
        letters = self.operands.replace("*", self.operands[0] * (len(inputs) - 1)).removesuffix("?")
        needed = len(letters) - self.operands.endswith("?")
        if not needed <= len(inputs) <= len(letters) or None in inputs[:needed]:
            raise ValueError("it has too few operands, or too many")
        given = [(letter, x) for letter, x in zip(letters, inputs, strict=False) if x is not None]
        shared = {x.dtype for letter, x in given if letter.isupper()}
        if len(shared) > 1 or any(x.dtype.kind not in _KINDS[letter] for letter, x in given):
            raise UnsupportedModelError(f"it does not take {', '.join(x.dtype.name for _, x in given)}")


LOWERINGS: dict[str, Lowering] = {}


def lowers[Function: Callable[..., Any]](operands: str, *op_types: str) -> Callable[[Function], Function]:
    """Registers `function(op, *inputs)`, which returns the op's output or a list of them.

    `operands` has a letter for each: a Float, Integer, Number, Bool or Any. Capitals share one type. A
    star stands for more of the first, and a question mark makes the last optional.
    """

    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(op_types, Lowering(function, operands)))
        return function

    return register


@dataclass(frozen=True)
class Op:
    operator: Operator
    checks: Checks
    draws: Draws

    def __getitem__(self, option: str) -> Any:
        """As in LiteRT, an operator without a table of options has zero for each."""
        return 0 if self.operator.options is None else getattr(self.operator.options, option)()

    def __str__(self) -> str:
        return f"{self.type} {self.operator.outputs[0].name:.80}"

    @property
    def type(self) -> str:
        return self.operator.type

    @property
    def output_dtype(self) -> np.dtype[Any]:
        if (dtype := self.operator.outputs[0].dtype) is None:
            raise UnsupportedModelError(f"it uses the type {self.operator.outputs[0].type_name}")
        return dtype

    def require(self, condition: Node, problem: str) -> None:
        self.checks.require(condition, f"{problem} ({self})")
