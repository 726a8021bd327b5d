"""Walks the operators that the outputs need, and lowers each."""

from collections.abc import Mapping, Sequence

import numpy as np

from tfutils.errors import ModelError, UnsupportedModelError
from tfutils.model.matching.nodes import constant
from tfutils.model.shapes import fit, shape_text
from tfutils.model.tflite.description import TFLiteDescription
from tfutils.model.tflite.lowering.registry import LOWERINGS, Op
from tfutils.model.tflite.reading import MAX_ELEMENTS, Operator, Tensor, failures_as_damage
from tfutils.native import ops
from tfutils.native.checks import Checks
from tfutils.native.draws import Draws
from tfutils.native.graph import Constant, Node

_RANDOM_OPS = {"MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"}


class Lowered:
    """`inputs` and `fetched` go by tensor name."""

    def __init__(
        self, description: TFLiteDescription, inputs: Mapping[str, Node], fetched: Sequence[str]
    ) -> None:
        reached = description.reached(fetched)
        operators = [item for item in reached if isinstance(item, Operator)]
        _refuse_unsupported(operators, [item for item in reached if isinstance(item, Tensor)])
        self.is_sampling = any(operator.type in _RANDOM_OPS for operator in operators)
        self.checks, draws = Checks(), Draws()
        self._path = description.path
        self._nodes = {description.tensors[name]: node for name, node in inputs.items()}
        for operator in operators:
            self._lower(Op(operator, self.checks, draws))
        self.outputs = [self._node(description.tensors[name]) for name in fetched]

    def _node(self, tensor: Tensor) -> Node:
        if tensor not in self._nodes:
            value = tensor.value
            if value is None and tensor.shape == (0,):  # a scalar's shape, or no axes
                value = np.empty(0, tensor.dtype)
            if value is None:
                raise ModelError(f"{self._path}: nothing gives the tensor {tensor.name!r} a value")
            self._nodes[tensor] = constant(value)
        return self._nodes[tensor]

    def _lower(self, op: Op) -> None:
        lowering = LOWERINGS[op.type]
        inputs = [self._node(tensor) if tensor else None for tensor in op.operator.inputs]
        try:
            with failures_as_damage(self._path, f"{op}: "):
                lowering.check_operands(inputs)
                results = lowering.function(op, *inputs)
                results = [results] if isinstance(results, Node) else results
                for tensor, node in zip(op.operator.outputs, results, strict=True):
                    self._nodes[tensor] = _checked(node, tensor)
        except UnsupportedModelError as error:
            raise UnsupportedModelError(f"{op}: {error}") from None


def _refuse_unsupported(operators: Sequence[Operator], tensors: Sequence[Tensor]) -> None:
    halves = {op.inputs[0] for op in operators if op.type == "DEQUANTIZE" and op.inputs}
    for tensor in tensors:
        if encoding := tensor.encoding or ("quantised" if tensor in halves else None):
            raise UnsupportedModelError(
                f"it is {encoding} ({tensor.name!r:.80} is {tensor.type_name}); "
                "convert it without `optimizations`"
            )
    if unknown := sorted({operator.type for operator in operators} - LOWERINGS.keys()):
        raise UnsupportedModelError(f"there is no native form of {', '.join(unknown)}")
    for tensor in tensors:
        if tensor.dtype is None or tensor.type_name == "float16":
            raise UnsupportedModelError(f"it uses the type {tensor.type_name} ({tensor.name!r:.80})")


def _checked(node: Node, tensor: Tensor) -> Node:
    """The file states each result's type and shape, so damage to an operator seldom goes unseen."""
    for part in () if isinstance(node, Constant) else (node, *node.operands):
        ops.check_representable(part.dtype, part.shape)
    # A tensor of unknown rank is written as a scalar.
    fits = not tensor.shape or fit(node.shape, tensor.shape) is not None
    if node.dtype.name != tensor.type_name or not fits or node.size > MAX_ELEMENTS:
        stated = f"{tensor.type_name} {shape_text(tensor.shape)}"
        raise ValueError(f"it gives {node.dtype} {shape_text(node.shape)}, not {stated}")
    return node
