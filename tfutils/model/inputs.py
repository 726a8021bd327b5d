"""An evaluator's inputs: one packed record, and a writable view of it for each tensor."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, suggest
from tfutils.model.interface import Port, positions_of, unknown_name
from tfutils.specs import LoggedFeatureSpec, byte_gather, checked_value, record_dtype


class Inputs:
    """Arrays by position, signature key or tensor name. They start at zero and last between calls."""

    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._positions = positions_of(ports)
        self.reserved = [port.name for port in ports if port.role == "reserved"]
        self._spellings: list[list[str]] = [[] for _ in ports]
        for key, index in self._positions.items():
            if isinstance(key, str):
                self._spellings[index].append(key)

        static = [port for port in ports if port.is_static]
        self.record: NDArray[np.void] = np.zeros((), record_dtype(port.logged_spec for port in static))
        views = {port.name: self.record[port.name] for port in static}
        for view in views.values():
            if view.dtype.hasobject:
                view[...] = b""
        self._views = {
            key: views[ports[index].name] for key, index in self._positions.items() if ports[index].is_static
        }

    def __getitem__(self, key: str | int) -> NDArray[Any]:
        try:
            return self._views[key]
        except KeyError:
            pass
        return self.record[self._port(key).logged_spec.name]  # one of the two says what is wrong

    def __setitem__(self, key: str | int, value: object) -> None:
        port = self._port(key)
        self._views[key][...] = checked_value(value, port.logged_spec.spec, port.name)

    def __len__(self) -> int:
        return len(self._ports)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._positions

    def keys(self) -> list[str]:
        return [port.name for port in self._ports]

    def items(self) -> list[tuple[str, NDArray[Any]]]:
        return [(name, self[name]) for name in self.keys()]

    def specs_by_spelling(self) -> list[LoggedFeatureSpec]:
        """Each feature's spec under every name that it answers to, for reading a log that holds no types."""
        return [
            LoggedFeatureSpec(port.logged_spec.spec, name)
            for port, spellings in zip(self._ports, self._spellings, strict=True)
            for name in spellings
            if port.is_static and port.role != "reserved"
        ]

    def match(
        self, available: Container[str], listing: Callable[[], Sequence[str]]
    ) -> list[tuple[Port, str]]:
        """Each feature with the name that it has among `available`. Only an unused one may be absent."""
        found, absent = [], []
        for port, spellings in zip(self._ports, self._spellings, strict=True):
            if port.role == "reserved":
                continue
            for name in spellings:
                if name in available:
                    found.append((port, name))
                    break
            else:
                absent += [port.name] if port.role == "needed" else []
        if absent:
            raise DataError(
                f"the model needs {', '.join(map(repr, absent))}, which the events lack. "
                + suggest(absent[0], listing())
            )
        return found

    def bind(self, source: np.dtype[Any]) -> Callable[[Any], None]:
        """A function that fills the inputs, by name, from the bytes of one record of the `source` dtype."""
        names = source.names or ()
        copied, converted = [], []
        for port, name in self.match(names, lambda: names):
            spec = port.logged_spec.spec
            checked_value(np.zeros(source[name].shape, source[name].base), spec, name)
            (copied if source[name].base == spec.dtype else converted).append((port, name))

        origins = byte_gather(source, (name for _, name in copied))
        destinations = byte_gather(self.record.dtype, (port.name for port, _ in copied))
        word = _widest_word(source, self.record.dtype)
        origins, destinations = (at[:: word.itemsize] // word.itemsize for at in (origins, destinations))
        words = self.record.reshape(1).view(word)

        def load(buffer: Any) -> None:
            incoming = np.frombuffer(buffer, np.uint8)
            if len(incoming) != source.itemsize:
                raise DataError(f"a record has {source.itemsize} bytes, not {len(incoming)}")
            if converted:
                fields = incoming.view(source)[0]
                values = [
                    checked_value(fields[name], port.logged_spec.spec, name) for port, name in converted
                ]
                for (port, _), value in zip(converted, values, strict=True):
                    self._views[port.name][...] = value
            words[destinations] = incoming.view(word)[origins]

        return load

    def _port(self, key: str | int) -> Port:
        if key not in self._positions:
            raise unknown_name("input", key, self.keys())
        return self._ports[self._positions[key]]

    def __repr__(self) -> str:
        return f"Inputs({self.keys()})"


def _widest_word(*records: Any) -> np.dtype[Any]:
    """The largest unsigned type that every field of these records is made of whole."""
    sizes = [
        size
        for record in records
        for field in record.fields.values()
        for size in (field[0].itemsize, field[1])
    ]
    return np.dtype(f"u{math.gcd(8, *sizes, *(record.itemsize for record in records))}")
