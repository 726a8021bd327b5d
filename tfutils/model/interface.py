"""What an evaluator takes and gives, once its specs are matched with the graph. Needs no TensorFlow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfutils.errors import ModelError, UnknownNameError, suggest
from tfutils.model.shapes import Shape, is_static, shape_text, with_batch_of_one
from tfutils.specs import LoggedFeatureSpec, TensorSpec, element_type, record_dtype


@dataclass(frozen=True)
class Port:
    """One input or output."""

    name: str
    aliases: Sequence[str]
    op: str
    port: int
    type_name: str
    shape: Shape  # as users see it
    graph_shape: Shape  # as the graph sees it: the same but for 1s
    is_needed: bool = True  # whether the outputs depend on it
    is_reserved: bool = False  # a TF-Agents policy's discount, reward or step_type, which may be left at zero

    @property
    def tensor_name(self) -> str:
        return f"{self.op}:{self.port}"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return element_type(self.type_name)

    @cached_property
    def is_static(self) -> bool:
        return is_static(self.shape) and 0 not in self.shape

    @cached_property
    def logged_spec(self) -> LoggedFeatureSpec:
        shape = with_batch_of_one(self.shape)  # TensorFlow cannot always infer an output's
        if not is_static(shape) or 0 in shape:
            raise ModelError(
                f"{self.name!r} has the open shape {shape_text(self.shape)}; give it a spec with every size, "
                "or use evaluate_batch, which takes the sizes from the data"
            )
        return LoggedFeatureSpec(TensorSpec(self.op, self.dtype, shape, self.port), self.name)


@dataclass(frozen=True)
class Interface:
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    is_sampling: bool
    outline: bytes  # the model's description, for `inspect` and `validate`


def input_record(ports: Sequence[Port]) -> np.dtype[np.void]:
    """The packed inputs. Those that no log fills come last, so that one gather can fill all the rest."""
    ordered = sorted(ports, key=lambda port: (port.is_reserved, not port.is_needed))
    return record_dtype(port.logged_spec for port in ordered if port.is_static)


def positions_of(ports: Sequence[Port]) -> dict[str | int, int]:
    """Every position and name that the ports answer to. A name wins over another tensor's alias."""
    tensors = Counter(alias for alias, _ in {(a, port.tensor_name) for port in ports for a in port.aliases})
    positions: dict[str | int, int] = {port.name: index for index, port in enumerate(ports)}
    for index, port in enumerate(ports):
        positions[index] = positions[index - len(ports)] = index
        for alias in port.aliases:
            if tensors[alias] == 1:
                positions.setdefault(alias, index)
    return positions


def unknown_name(kind: str, key: object, names: Sequence[str]) -> UnknownNameError:
    return UnknownNameError(f"the model has no {kind} {key!r}. {suggest(key, names)}")
