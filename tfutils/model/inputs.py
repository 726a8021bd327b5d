"""An evaluator's inputs: one packed record, and a writable view of it for each tensor."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, suggest_for_missing
from tfutils.model.interface import Port, input_record, positions_of, unknown_name
from tfutils.native.deciding import ABSENT
from tfutils.specs import TensorSpec, byte_gather, checked_value


class Inputs:
    """Arrays by position, signature key or tensor name. They start at zero and last between calls."""

    __slots__ = (
        "_last_match",
        "_needed",
        "_ports",
        "_positions",
        "_record",
        "_reserved",
        "_spellings",
        "_views",
    )

    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports = ports
        self._needed = tuple(port.name for port in ports if port.is_needed and not port.is_reserved)
        self._reserved = tuple(port for port in ports if port.is_needed and port.is_reserved)
        self._positions = positions_of(ports)
        self._last_match: tuple[tuple[str, ...] | None, list[tuple[Port, str]]] = None, []
        self._spellings: list[list[str]] = [[] for _ in ports]
        for key, index in self._positions.items():
            if isinstance(key, str):
                self._spellings[index].append(key)

        self._record: NDArray[np.void] = np.zeros((), input_record(ports))
        self._views = {
            key: self._record[ports[index].name]
            for key, index in self._positions.items()
            if ports[index].is_static
        }
        if self._record.dtype.hasobject:
            self._fill({})

    @property
    def record(self) -> NDArray[np.void]:
        return self._record

    @property
    def needed(self) -> tuple[str, ...]:
        """The features that the outputs depend on."""
        return self._needed

    @property
    def needed_reserved(self) -> tuple[Port, ...]:
        return self._reserved

    def __getitem__(self, key: str | int) -> NDArray[Any]:
        try:
            return self._views[key]
        except KeyError, TypeError:
            pass
        return self._record[self._port(key).logged_spec.name]  # one of the two says what is wrong

    def __setitem__(self, key: str | int, value: object) -> None:
        port = self._port(key)
        self._views[key][...] = checked_value(value, port.logged_spec.spec, port.name)

    def update(self, values: Mapping[Any, object]) -> None:
        """Sets these inputs and leaves the rest. If one value is refused, none is set."""
        for name, value in self._checked(values).items():
            self._views[name][...] = value

    def assign(self, values: Mapping[Any, object]) -> None:
        """Sets every input: all the needed features must be given, and others that are not return to zero."""
        checked = self._checked(values)
        if absent := [name for name in self._needed if name not in checked]:
            raise DataError(
                f"the model also needs {', '.join(map(repr, absent))}; inputs.update() sets only some inputs"
            )
        self._fill(checked)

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

    def specs_by_spelling(self) -> list[TensorSpec]:
        """Each feature's spec under every name that it answers to, for reading a log that holds no types."""
        return [
            TensorSpec(name, port.dtype, _without_batch(port.logged_spec.spec.shape))
            for port, spellings in zip(self._ports, self._spellings, strict=True)
            for name in spellings
            if port.is_static and not port.is_reserved
        ]

    def names_among(self, available: Collection[str]) -> list[tuple[Port, str | None]]:
        """Each input with the name that it has among `available`, if it has one."""
        return [
            (port, next((name for name in spellings if name in available), None))
            for port, spellings in zip(self._ports, self._spellings, strict=True)
        ]

    def match(self, available: tuple[str, ...]) -> list[tuple[Port, str]]:
        """The inputs to fill, with their names among `available`. No needed feature may be absent."""
        if available != self._last_match[0]:
            found = [
                (port, name)
                for port, name in self.names_among(available)
                if port.is_needed or not port.is_reserved
            ]
            if absent := [port.name for port, name in found if name is None and port.name in self._needed]:
                raise DataError(
                    f"the model needs {', '.join(map(repr, absent))}, which the events lack. "
                    + suggest_for_missing(absent[0], available, [name for _, name in found if name])
                )
            self._last_match = available, [(port, name) for port, name in found if name is not None]
        return self._last_match[1]

    def bind(self, source: np.dtype[Any]) -> Callable[[Any], None]:
        """A function that fills the inputs, by name, from the bytes of one record of the `source` dtype."""
        if not isinstance(source, np.dtype) or source.names is None:
            raise DataError(f"bind takes a structured NumPy dtype, as record_dtype gives, not {source!r:.80}")
        if source.hasobject or self._record.dtype.hasobject:
            raise DataError("strings have no packed form; set each input by name")
        copied, converted = {}, []
        for port, name in self.match(source.names):
            spec = port.logged_spec.spec
            checked_value(np.zeros(source[name].shape, source[name].base), spec, name)
            if source[name].base == spec.dtype:
                copied[port.name] = name
            else:
                converted.append((self[port.name], spec, name))

        word = _widest_word(source, self._record.dtype)
        gathers = []
        for is_copied, fields in itertools.groupby(self._record.dtype.names or (), copied.__contains__):
            if is_copied:  # as a rule there is one such run of fields
                run = list(fields)
                origins = byte_gather(source, map(copied.__getitem__, run))[:: word.itemsize] // word.itemsize
                start = self._record.dtype.fields[run[0]][1]  # type: ignore[index]
                gathers.append(
                    (origins, np.ndarray(len(origins), word, self._record.reshape(1).view(np.uint8), start))
                )

        def load(buffer: Any) -> None:
            try:
                incoming = np.frombuffer(buffer, word)
            except (ValueError, TypeError) as error:
                raise DataError(f"a record is {source.itemsize} bytes: {error}") from None
            if incoming.nbytes != source.itemsize:
                raise DataError(f"a record is {source.itemsize} bytes, not {incoming.nbytes}")
            if converted:
                event = incoming.view(source)[0]
                for view, value in [
                    (view, checked_value(event[name], spec, name)) for view, spec, name in converted
                ]:
                    view[...] = value
            for origins, destination in gathers:
                incoming.take(origins, None, destination, "clip")

        return load

    def offsets_in(self, source: np.dtype[Any]) -> list[int] | None:
        """Where each field of `record` is in a `source` that binds. None if copying bytes is not enough."""
        ours = self._record.dtype
        theirs: Any = source.fields
        found = {port.name: theirs[name] for port, name in self.match(tuple(theirs))}
        if any(field[0].base != ours[name].base for name, field in found.items()):
            return None
        return [found[name][1] if name in found else ABSENT for name in ours.names or ()]

    def _checked(self, values: Mapping[Any, object]) -> dict[str, NDArray[Any]]:
        if not hasattr(values, "keys"):
            raise DataError(f"the inputs are a mapping of name to value, not {values!r:.80}")
        checked = {}
        for key, value in dict(values).items():
            if (port := self._port(key)).name in checked:
                raise DataError(f"input {port.name!r} is given twice, once as {key!r}")
            # A copy, since the value may be another input's array.
            checked[port.name] = checked_value(value, port.logged_spec.spec, port.name).copy()
        return checked

    def _fill(self, values: Mapping[str, NDArray[Any]]) -> None:
        for name in self._record.dtype.names or ():
            view = self._views[name]
            view[...] = values.get(name, b"" if view.dtype.hasobject else 0)

    def _port(self, key: str | int) -> Port:
        if not isinstance(key, str | int | np.integer) or key not in self._positions:
            raise unknown_name("input", key, self.keys())
        return self._ports[self._positions[key]]

    def __repr__(self) -> str:
        return f"Inputs({self.keys()})"


def _without_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if len(shape) > 1 and shape[0] == 1 else shape


def _widest_word(*records: Any) -> np.dtype[Any]:
    """The largest unsigned type that every field of these records is made of whole."""
    fields = [record.fields[name] for record in records for name in record.names]
    sizes = [size for field in fields for size in (field[0].itemsize, field[1])]
    return np.dtype(f"u{math.gcd(8, *sizes, *(record.itemsize for record in records))}")
