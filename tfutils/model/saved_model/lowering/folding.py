"""Has TensorFlow itself compute the ops whose inputs are all constant."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfutils.model.matching.nodes import constant
from tfutils.model.saved_model.flat_graph import CHECK_OPS
from tfutils.model.saved_model.reading import tensorflow_message, tf
from tfutils.native.graph import Array, Constant, Node

from tensorflow.python.eager.context import eager_mode  # isort: skip


def can_fold(operation: Any) -> bool:
    return (
        hasattr(tf.raw_ops, operation.type)
        and operation.type not in CHECK_OPS | {"Identity"}
        and not operation.op_def.is_stateful
        and not any("func" in attribute.type for attribute in operation.op_def.attr)
        and all(is_array(tensor) for tensor in (*operation.inputs, *operation.outputs))
    )


def is_array(tensor: Any) -> bool:
    """A variable stands for its value here, so it has no handle."""
    return tensor.dtype not in (tf.variant, tf.resource) and not tensor.dtype.is_quantized


def tensorflow_objection(operation: Any, inputs: Sequence[Node]) -> str | None:
    """Why TensorFlow cannot run the op on tensors of these shapes; None if it can."""
    if not can_fold(operation):
        return None
    for filler in (0, 1):  # the one suits an index, the other a divisor
        values = [x.value if isinstance(x, Constant) else np.full(x.shape, filler, x.dtype) for x in inputs]
        try:
            fold(operation, values)
            return None
        except tf.errors.OpError as error:
            objection = tensorflow_message(error)
    return objection


def fold(operation: Any, inputs: Sequence[Array]) -> list[Constant]:
    function = getattr(tf.raw_ops, operation.type)
    accepted = inspect.signature(function).parameters
    arguments = {
        item.name: operation.get_attr(item.name) for item in operation.op_def.attr if item.name in accepted
    }
    with eager_mode(), tf.device("CPU:0"):
        pairs = zip(inputs, operation.inputs, strict=True)
        tensors = iter([tf.constant(value, tensor.dtype.base_dtype) for value, tensor in pairs])
        # The inputs come first, though Python renames some of them.
        for name, argument in zip(accepted, operation.op_def.input_arg, strict=False):
            if argument.number_attr:
                arguments[name] = [next(tensors) for _ in range(operation.get_attr(argument.number_attr))]
            elif argument.type_list_attr:
                arguments[name] = [next(tensors) for _ in operation.get_attr(argument.type_list_attr)]
            else:
                arguments[name] = next(tensors)
        return [constant(result.numpy()) for result in tf.nest.flatten(function(**arguments))]
