"""Turns what `evaluate_batch` was given into one checked column for each input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Port
from tfutils.model.shapes import fit, shape_text
from tfutils.specs import checked_column, checked_elements
from tfutils.specs.values import fits_shape


def input_columns(inputs: Inputs, given: Any) -> tuple[dict[str, NDArray[Any]], int]:
    """The columns of the needed inputs, by name, and the number of events."""
    if isinstance(given, np.ndarray) and given.dtype.names:
        given = {name: given[name] for name in given.dtype.names}
    if not hasattr(given, "keys"):
        raise DataError(f"expected a mapping of name to [events, ...] array, not {type(given).__name__}")
    names = tuple(given.keys())
    # A log takes a column called "reward" for its reward, though a model may have an input of that name.
    rewards, values = getattr(given, "rewards", None), given
    if rewards is not None and given.reward_name in inputs.needed:
        values = {given.reward_name: rewards} | given.columns
        names = tuple(values)
    columns = {
        port.name: checked_column(values[name], port.logged_spec.spec, name)
        if port.is_static
        else _open_column(port, values[name], name)
        for port, name in inputs.match(names)
        if port.is_needed
    }
    # A model may need no input at all.
    counted = columns or {name: values[name] for name in names if np.iterable(values[name])}
    counts = set(map(len, counted.values()))
    if len(counts) != 1:
        listing = {len(column): name for name, column in reversed(counted.items())}
        problem = ", but ".join(f"{name!r} has {count} events" for count, name in listing.items())
        raise DataError(problem or "there are no columns, so the number of events is unknown")
    count = counts.pop()
    left_out = [port for port in inputs.needed_reserved if port.name not in columns]
    if rewards is not None and 0 < len(left_out) < len(inputs.needed_reserved):
        _refuse_lost_reward(left_out, given.reward_name)
    for port in left_out:
        columns[port.name] = np.broadcast_to(inputs[port.name], (count, *inputs[port.name].shape))
    return columns, count


def records_of(given: Any) -> NDArray[np.void] | None:
    """A plain structured array of events, or the one that an episode's columns still are."""
    data = getattr(given, "_data", given) if hasattr(given, "to_records") else given
    return data if type(data) is np.ndarray and data.ndim == 1 and data.dtype.names else None


def column_offsets(inputs: Inputs, source: np.dtype[Any]) -> dict[str, int] | None:
    """Where a `source` record holds each needed input. None unless all are there, ready for use."""
    offsets = {}
    for port, name in inputs.names_among(source.names or ()):
        if port.is_needed:
            if name is None or source[name].base != port.dtype:
                return None
            if not fits_shape(source[name].shape, port.logged_spec.spec.shape):
                return None
            offsets[port.name] = source.fields[name][1]  # type: ignore[index]
    return offsets


def _refuse_lost_reward(left_out: list[Port], reward_name: str) -> None:
    """Reading a table of transitions takes out its reward column, and leaves its discount and step_type."""
    for port in left_out:
        if reward_name in port.aliases:
            raise DataError(
                f"the events give part of the model's time step, but {reward_name!r} is the episode's "
                f"rewards, which do not feed it. To use them, pass a mapping, or name the column {port.op!r}"
            )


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
