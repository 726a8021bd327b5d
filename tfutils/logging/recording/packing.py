"""The bytes that a Logger keeps: of a value, of a mapping, and of a record in another layout."""

import struct
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.specs import TensorSpec, checked_value
from tfutils.specs.values import fits_shape

_STRING_INDEX = np.dtype(np.int64)
# `struct` converts these as `checked_value` does, and refuses all that does not fit.
_NUMBERS = frozenset({int, float, *(np.dtype(letter).type for letter in np.typecodes["AllInteger"] + "d")})
_LISTS = frozenset({list, tuple})
_STRUCT_CODES = {"i": "bhiq", "u": "BHIQ", "f": "..fd"}


class Field:
    """Turns one feature's values into bytes and back. A string is kept as its position in a list."""

    def __init__(self, spec: TensorSpec) -> None:
        self.spec = spec
        self._strings: list[bytes] = []
        self.dtype = np.dtype((_STRING_INDEX if spec.dtype.hasobject else spec.dtype, spec.shape))
        self.size = self.dtype.itemsize
        self.put = struct.Struct(f"{self.size}s").pack_into  # faster than assigning to a slice
        codes = _STRUCT_CODES.get(spec.dtype.kind)
        self.struct_format = codes and f"{spec.element_count}{codes[spec.element_byte_size.bit_length() - 1]}"
        self.pack = self._packer()

    def __reduce__(self) -> tuple[Any, ...]:
        return Field, (self.spec,), {"_strings": self._strings}

    def _packer(self) -> Callable[[Any], bytes]:
        """A function from a user's value to its bytes. Whatever is not plainly right gets the full check."""
        spec, dtype, shape = self.spec, self.spec.dtype, self.spec.shape
        if not self.struct_format:
            return lambda value: self.stored(checked_value(value, spec)).tobytes()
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
            except struct.error, OverflowError:
                pass
            return checked_value(value, spec).tobytes()

        return pack

    def stored(self, checked: NDArray[Any]) -> NDArray[Any]:
        if not checked.dtype.hasobject:
            return checked
        self._strings += checked.ravel().tolist()
        return np.arange(len(self._strings) - checked.size, len(self._strings)).reshape(checked.shape)

    def forget_strings(self) -> None:
        self._strings = []

    def restored(self, stored: NDArray[Any]) -> NDArray[Any]:
        return np.array(self._strings, object)[stored] if self.spec.dtype.hasobject else stored


class MappingPacker:
    """From a mapping to one event's bytes. Values that are all of one kind need no loop in Python."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._values_of = itemgetter(*(field.spec.name for field in fields))
        self._is_numeric = all(field.struct_format for field in fields)
        self._format = "=" + "".join(field.struct_format or "" for field in fields)
        self._counts = [field.spec.element_count for field in fields]
        self._forms = [(field.spec.dtype, field.spec.shape) for field in fields]

    def pack(self, features: Any) -> bytes:
        values = self._values_of(features)
        if len(self._fields) == 1:
            return self._fields[0].pack(values)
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
            except struct.error, OverflowError:
                pass
        return b"".join([field.pack(value) for field, value in zip(self._fields, values, strict=True)])


def raw_layout(fields: Iterable[Field], places: Any, size: int) -> np.dtype[np.void] | None:
    """A dtype that shows the fields within records of `size` bytes, given each one's dtype and offset there.

    None unless the bytes need no check: every field already has its type and shape.
    """
    layout = {}
    for field in fields:
        spec = field.spec
        given, offset = places[spec.name][:2]
        if given.base != spec.dtype or given.hasobject or not fits_shape(given.shape, spec.shape):
            return None
        layout[spec.name] = field.dtype, offset
    formats, offsets = zip(*layout.values(), strict=True)
    return np.dtype({"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": size})
