"""Turns what `evaluate_batch` was given into one checked column for each input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Port
from tfutils.model.saved_model.shapes import fit, shape_text
from tfutils.specs import checked_column, checked_elements


def input_columns(inputs: Inputs, given: Any) -> tuple[dict[str, NDArray[Any]], int]:
    """The columns of the needed inputs, by name, and the number of events."""
    if isinstance(given, np.ndarray) and given.dtype.names:
        given = {name: given[name] for name in given.dtype.names}
    if not hasattr(given, "keys"):
        raise DataError(f"expected a mapping of name to [events, ...] array, not {type(given).__name__}")
    names = tuple(given.keys())
    # A log takes a column called "reward" for its reward, though a model may have an input of that name.
    if getattr(given, "rewards", None) is not None and given.reward_name in inputs.needed:
        given = {given.reward_name: given.rewards} | given.columns
        names = tuple(given)
    columns = {
        port.name: checked_column(given[name], port.logged_spec.spec, name)
        if port.is_static
        else _open_column(port, given[name], name)
        for port, name in inputs.match(names)
        if port.role == "needed"
    }
    counted = columns or {name: given[name] for name in names}  # a model may need no input at all
    counts = set(map(len, counted.values()))
    if len(counts) != 1:
        listing = {len(column): name for name, column in reversed(counted.items())}
        problem = ", but ".join(f"{name!r} has {count} events" for count, name in listing.items())
        raise DataError(problem or "there are no columns, so the number of events is unknown")
    return columns, counts.pop()


def _open_column(port: Port, values: object, name: str) -> NDArray[Any]:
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
