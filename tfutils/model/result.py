"""The outputs of one evaluation."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from tfutils.model.interface import Port, positions_of, unknown_name

_NAMES = ("names",)  # a key that is neither a name nor a position, and that survives pickling


def output_positions(ports: Sequence[Port]) -> dict[Any, Any]:
    """What all the results of one evaluator share. A subclass of dict would be slower to index."""
    return {**positions_of(ports), _NAMES: tuple(port.name for port in ports)}


class Result:
    """Arrays by position or name. They are the result's own, so later evaluations leave them alone.

    Like a named tuple, it iterates over the arrays; `keys()` and `items()` give the names.
    """

    # The native engine makes results without calling __init__, by filling these slots.
    __slots__ = ("_arrays", "_positions")

    def __init__(self, arrays: tuple[NDArray[Any], ...], positions: dict[Any, Any]) -> None:
        self._arrays = arrays
        self._positions = positions

    def __getitem__(self, key: str | int) -> NDArray[Any]:
        try:
            return self._arrays[self._positions[key]]  # type: ignore[no-any-return]
        except KeyError, TypeError:
            raise unknown_name("output", key, self.keys()) from None

    def __len__(self) -> int:
        return len(self._arrays)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter(self._arrays)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._positions

    def keys(self) -> tuple[str, ...]:
        names: tuple[str, ...] = self._positions[_NAMES]
        return names

    def items(self) -> list[tuple[str, NDArray[Any]]]:
        return list(zip(self.keys(), self._arrays, strict=True))

    def __repr__(self) -> str:
        return f"Result({dict(self.items())})"
