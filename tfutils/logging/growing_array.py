"""Many small arrays as one, so that what is done per column is done once for them all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class GrowingArray:
    """Copies of arrays that differ only in length. `np.concatenate` would copy records field by field."""

    def __init__(self) -> None:
        self.size = 0  # in bytes
        self._count = 0
        self._bytes = bytearray()
        self._with_strings: list[NDArray[Any]] = []

    def add(self, array: NDArray[Any]) -> None:
        if not self._count:
            self._dtype, self._shape = array.dtype, array.shape[1:]
        self._count += len(array)
        self.size += array.nbytes
        if self._dtype.hasobject:
            self._with_strings.append(array.copy())
        else:
            self._bytes.extend(np.ascontiguousarray(array))

    def __len__(self) -> int:
        return self._count

    def take(self) -> NDArray[Any]:
        """All that was added. It must not be empty before, and is after."""
        if self._with_strings:
            whole = np.concatenate(self._with_strings)
        else:
            whole = np.ndarray((self._count, *self._shape), self._dtype, self._bytes)
        self.size, self._count, self._bytes, self._with_strings = 0, 0, bytearray(), []
        return whole
