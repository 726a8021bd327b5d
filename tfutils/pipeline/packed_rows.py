"""A few rows as packed records. Making a column of each feature would take ten times as long."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.logging.recording.packing import Field, MappingPacker
from tfutils.specs import TensorSpec, record_dtype
from tfutils.specs.inference import refuse_masked


class RowPacker:
    def __init__(self, specs: Sequence[TensorSpec]) -> None:
        """`specs` are those of one event's numbers."""
        self._dtype = record_dtype(specs)
        self._pack_row = MappingPacker(list(map(Field, specs))).pack
        columns = [TensorSpec(spec.name, spec.dtype, (1, *spec.shape)) for spec in specs]
        self._pack_columns = MappingPacker(list(map(Field, columns))).pack

    def records(self, raw: Any) -> NDArray[np.void] | None:
        """Of a list of dicts, or a dict of columns of one event. None for all else, or a misfit."""
        with suppress(DataError, KeyError, TypeError):
            if type(raw) is list and set(map(type, raw)) == {dict}:
                return np.frombuffer(b"".join(map(self._row, raw)), self._dtype)
            if type(raw) is dict and set(map(len, raw.values())) == {1}:
                return np.frombuffer(self._pack_columns(raw), self._dtype)
        return None

    def _row(self, row: dict[str, Any]) -> bytes:
        if not {list, tuple}.isdisjoint(map(type, row.values())):
            for value in row.values():
                refuse_masked(value)
        return self._pack_row(row)
