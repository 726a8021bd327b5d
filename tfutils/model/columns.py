"""Turns what `evaluate_batch` was given into one checked column for each input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Port
from tfutils.model.shapes import fit, shape_text
from tfutils.specs import checked_column, checked_elements


def input_columns(inputs: Inputs, given: Any) -> tuple[dict[str, NDArray[Any]], int]:
    """The columns of the inputs that are not unused, by name, and the number of events."""
    if isinstance(given, np.ndarray) and given.dtype.names:
        given = {name: given[name] for name in given.dtype.names}
    if not hasattr(given, "keys"):
        raise DataError(f"expected a mapping of name to [events, ...] array, not {type(given).__name__}")
    matched = inputs.match(given, lambda: list(given.keys()))
    columns = {
        port.name: _checked(port, given[name], name) for port, name in matched if port.role == "needed"
    }
    counts = {name: len(column) for name, column in columns.items()}
    if not counts:  # the model needs no input, so the other columns say how often to run it
        counts = {name: len(given[name]) for name in given.keys()}  # noqa: SIM118
    if not counts:
        raise DataError("there are no columns, so the number of events is unknown")
    (first, count), *others = counts.items()
    for name, other in others:
        if other != count:
            raise DataError(f"{name!r} has {other} events, but {first!r} has {count}")
    for name in inputs.reserved:
        columns[name] = np.broadcast_to(inputs[name], (count, *inputs[name].shape))
    return columns, count


def _checked(port: Port, values: object, name: str) -> NDArray[Any]:
    if port.is_static:
        return checked_column(values, port.logged_spec.spec, name)
    array = checked_elements(values, port.dtype, name)
    shape = None
    if array.ndim:
        event = array.shape[1:]
        # A column may hold an event with or without its batch dimension of 1.
        shape = fit((1, *event) if port.shape and len(port.shape) == array.ndim else event, port.shape)
    if shape is None:
        raise DataError(
            f"{name!r} needs events of shape {shape_text(port.shape)}; got {shape_text(array.shape)}"
        )
    return array.reshape(len(array), *shape)
