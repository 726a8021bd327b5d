"""The bytes that a Logger keeps: of a value, of a mapping, and of a record in another layout."""

import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.specs import TensorSpec, checked_value, same_but_for_ones

_STRING_INDEX = np.dtype(np.int64)
# `struct` converts these as `checked_value` does, and refuses all that does not fit.
_NUMBERS = frozenset({int, float, *(np.dtype(letter).type for letter in np.typecodes["AllInteger"] + "d")})
_LISTS = frozenset({list, tuple})
_STRUCT_CODES = {"i": "bhiq", "u": "BHIQ", "f": "..fd"}


class Column:
    """One feature's values so far, as bytes. A string is kept as its position in a list."""

    def __init__(self, spec: TensorSpec) -> None:
        self.spec = spec
        self.data = bytearray()
        self._strings: list[bytes] = []
        self._stored_type = _STRING_INDEX if spec.dtype.hasobject else spec.dtype
        self.field = np.dtype((self._stored_type, spec.shape))
        codes = _STRUCT_CODES.get(spec.dtype.kind)
        self.struct_format = codes and f"{spec.element_count}{codes[spec.element_byte_size.bit_length() - 1]}"
        self.pack = self._packer()

    def __len__(self) -> int:
        return len(self.data) // self.field.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.spec,), {"data": self.data, "_strings": self._strings}

    def _packer(self) -> Callable[[Any], bytes]:
        """A function from a user's value to its bytes. Whatever is not plainly right gets the full check."""
        spec, dtype, shape = self.spec, self.spec.dtype, self.spec.shape
        if not self.struct_format:
            return lambda value: self.bytes_of(checked_value(value, spec))
        pack_numbers = struct.Struct(f"={self.struct_format}").pack
        shapes = {shape, (spec.element_count,), *([()] if spec.element_count == 1 else [])}
        arrays = (np.ndarray, dtype.type)

        def pack(value: Any) -> bytes:
            kind = type(value)
            try:
                if kind in _NUMBERS:
                    return pack_numbers(value)
                if kind in arrays and value.dtype == dtype and value.shape in shapes:
                    return value.tobytes()  # type: ignore[no-any-return]
                if kind in _LISTS:
                    flat = value[0] if len(value) == 1 and type(value[0]) in _LISTS else value
                    if _NUMBERS.issuperset(map(type, flat)):
                        return pack_numbers(*flat)
            except (struct.error, OverflowError):
                pass
            return checked_value(value, spec).tobytes()

        return pack

    def bytes_of(self, checked: NDArray[Any]) -> bytes:
        if not checked.dtype.hasobject:
            return checked.tobytes()
        self._strings += checked.ravel().tolist()
        return np.arange(len(self._strings) - checked.size, len(self._strings), dtype=_STRING_INDEX).tobytes()

    def values(self) -> NDArray[Any]:
        """A copy, as `[events, *shape]`."""
        stored = np.frombuffer(self.data, self._stored_type).reshape(len(self), *self.spec.shape)
        return np.array(self._strings, object)[stored] if self.spec.dtype.hasobject else stored.copy()


class MappingPacker:
    """From a mapping to one event's bytes. Values that are all of one kind need no loop in Python."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._values_of = itemgetter(*(column.spec.name for column in columns))
        self._is_numeric = all(column.struct_format for column in columns)
        self._format = "=" + "".join(column.struct_format or "" for column in columns)
        self._counts = [column.spec.element_count for column in columns]
        self._forms = [(column.spec.dtype, column.spec.shape) for column in columns]

    def pack(self, features: Any) -> bytes:
        values = self._values_of(features)
        if len(self._columns) == 1:
            return self._columns[0].pack(values)
        if self._is_numeric:
            kinds = set(map(type, values))
            try:
                if kinds <= _NUMBERS:
                    return struct.pack(self._format, *values)
                if kinds == {np.ndarray} and list(map(attrgetter("dtype", "shape"), values)) == self._forms:
                    return b"".join(map(np.ndarray.tobytes, values))
                if kinds <= _LISTS and list(map(len, values)) == self._counts:
                    flat = tuple(chain.from_iterable(values))
                    if _NUMBERS.issuperset(map(type, flat)):
                        return struct.pack(self._format, *flat)
            except (struct.error, OverflowError):
                pass
        return b"".join([column.pack(value) for column, value in zip(self._columns, values, strict=True)])


def raw_layout(
    columns: Iterable[Column], fields: Mapping[str, tuple[np.dtype[Any], int]], size: int
) -> np.dtype[np.void] | None:
    """A dtype that shows the columns within records of `size` bytes, given each one's dtype and offset there.

    None unless the bytes need no check: every field already has its column's type and shape.
    """
    names, formats, offsets = [], [], []
    for column in columns:
        spec = column.spec
        field, offset = fields[spec.name][:2]
        fits = any(same_but_for_ones(field.shape, shape) for shape in (spec.shape, (spec.element_count,)))
        if field.base != spec.dtype or field.hasobject or not fits:
            return None
        names.append(spec.name)
        formats.append(column.field)
        offsets.append(offset)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})
