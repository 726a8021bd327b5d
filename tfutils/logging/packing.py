"""The bytes that a Logger keeps: of one value, and of a record whose layout is not the Logger's own."""

import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.specs import TensorSpec, checked_value, same_but_for_ones

_STRING_INDEX = np.dtype(np.int64)


class Column:
    """One feature's values so far, as bytes. A string is kept as its position in a list."""

    def __init__(self, spec: TensorSpec) -> None:
        self.spec = spec
        self.data = bytearray()
        self._strings: list[bytes] = []
        self._stored_type = _STRING_INDEX if spec.dtype.hasobject else spec.dtype
        self.field = np.dtype((self._stored_type, spec.shape))
        self.pack = self._packer()

    def __len__(self) -> int:
        return len(self.data) // self.field.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.spec,), {"data": self.data, "_strings": self._strings}

    def _packer(self) -> Callable[[Any], bytes]:
        """A function from a user's value to its bytes. Whatever is not plainly right gets the full check."""
        spec, dtype, shape = self.spec, self.spec.dtype, self.spec.shape
        if dtype.kind not in "iuf":
            return lambda value: self.bytes_of(checked_value(value, spec))
        code = {"i": "bhiq", "u": "BHIQ", "f": "..fd"}[dtype.kind][dtype.itemsize.bit_length() - 1]
        pack_numbers = struct.Struct(f"={spec.element_count}{code}").pack  # refuses all that does not fit
        numbers = {int, float, *(np.dtype(letter).type for letter in np.typecodes["AllInteger"] + "d")}
        shapes = {shape, (spec.element_count,), *([()] if spec.element_count == 1 else [])}
        arrays = (np.ndarray, dtype.type)

        def pack(value: Any) -> bytes:
            kind = type(value)
            try:
                if kind in numbers:
                    return pack_numbers(value)
                if kind in arrays and value.dtype == dtype and value.shape in shapes:
                    return value.tobytes()  # type: ignore[no-any-return]
                if (kind is list or kind is tuple) and numbers.issuperset(map(type, value)):
                    return pack_numbers(*value)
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
