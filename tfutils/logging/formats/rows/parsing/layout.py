"""The columns of a run of rows, their types, and the memory that a kernel reads such rows into."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.jit.kernels import address_of
from tfutils.logging.columns.keys import LABELS, Role
from tfutils.logging.formats.rows.parsing import cell_kernels as scan
from tfutils.specs import TensorSpec, record_dtype

MAX_CELLS = 1 << 18
STRING = np.dtype(object)
_SCRATCH_BYTES = 1 << 21
_SPAN = np.dtype(np.int64)


class Field(NamedTuple):
    role: Role
    spec: TensorSpec
    is_guessed: bool
    has_missing: bool = False  # while its type is still being guessed
    is_unseen: bool = False  # it has had nothing else

    @property
    def is_text(self) -> bool:
        return self.spec.dtype == STRING

    @property
    def identity(self) -> tuple[Role, str, tuple[int, ...]]:
        return self.role, self.spec.name, self.spec.shape


class EntryTable(NamedTuple):
    entries: NDArray[np.uint64]
    field_indices: Sequence[int]  # of each entry
    texts: bytes = b""  # what the entries point into
    all_floats: bool = False  # in CSV, where a row of only separators could then be one of NaNs


class Layout:
    """`records`, `rewards` and `spans` have a row of bytes or words for each row of text that was read.

    The spans are those of the episode, the context, then every element of each text feature.
    """

    def __init__(self, fields: Sequence[Field], order: Sequence[str]) -> None:
        self.fields = list(fields)
        features = {field.spec.name: field.spec for field in fields if field.role is Role.FEATURE}
        self.features = [features[name] for name in order]
        self.texts = [spec for spec in self.features if spec.dtype == STRING]
        self.record_dtype = record_dtype(spec for spec in self.features if spec.dtype != STRING)
        self.reward = next((field.spec for field in fields if field.role is Role.REWARD), None)
        sizes = self.record_dtype.itemsize, self.reward.byte_size if self.reward else 0
        span_count = 2 + sum(spec.element_count for spec in self.texts)
        self.room = max(1, _SCRATCH_BYTES // (sum(sizes) + _SPAN.itemsize * span_count))
        self.records, self.rewards = (np.empty((self.room, size), np.uint8) for size in sizes)
        self.spans = np.empty((self.room, span_count), _SPAN)
        roles = {field.role for field in fields}
        self.has_episode = Role.EPISODE in roles
        self.absent_labels = [role.value for role in LABELS if role not in roles]
        self.shapes = {
            (field.role, field.spec.name): field.spec.shape for field in fields if field.role not in LABELS
        }

    def copy_of_rows(self, count: int) -> tuple[NDArray[np.void], NDArray[Any] | None]:
        """The numbers of the first rows, as records and rewards."""
        records: NDArray[np.void] = np.ndarray(count, self.record_dtype, self.records[:count].copy())
        if (spec := self.reward) is None:
            return records, None
        return records, np.ndarray((count, *spec.shape), spec.dtype, self.rewards[:count].copy())

    def entries(self) -> NDArray[np.uint64]:
        """A kernel's table, with an entry for each field. It leads to the field's first element."""
        spans, records, rewards = address_of(self.spans), address_of(self.records), address_of(self.rewards)
        offsets = dict(self.record_dtype.fields or {})
        ends = np.cumsum([2, *(spec.element_count for spec in self.texts)]).tolist()
        span_index = dict(zip((spec.name for spec in self.texts), ends, strict=False))
        rows: list[tuple[int, ...]] = []
        for field in self.fields:
            name, size = field.spec.name, field.spec.element_byte_size
            if field.is_text:
                index = span_index[name] if field.role is Role.FEATURE else field.role.value
                rows.append(
                    (scan.TEXT, _SPAN.itemsize, spans + _SPAN.itemsize * index, self.spans[0].nbytes, 0, 0, 0)
                )
                continue
            kind, *limits = _kind_and_limits(field.spec.dtype)
            place, stride = rewards, self.rewards.shape[1]
            if field.role is Role.FEATURE:
                place, stride = records + offsets[name][1], self.records.shape[1]
            takes_missing = kind == scan.FLOAT or field.has_missing
            kind = scan.UNSEEN if field.is_unseen else kind + field.is_guessed
            rows.append((kind, size, place, stride, takes_missing, *limits))
        table = np.zeros((len(rows), scan.ENTRY_WORDS), np.uint64)
        table[:, : scan.KEY] = np.array(rows, np.uint64)
        return table


def check_width(cells: int) -> None:
    """Refuses a row of more cells than the limit, and its episode and context."""
    if cells > MAX_CELLS + len(LABELS):
        raise DataError(f"the row has {cells} values; the limit is {MAX_CELLS}")


def bracketed(shape: Sequence[int], element: bytes) -> bytes:
    """Nested JSON arrays of this shape."""
    for size in reversed(shape):
        element = b"[" + b",".join([element] * size) + b"]"
    return element


@cache
def _kind_and_limits(dtype: np.dtype[Any]) -> tuple[int, int, int]:
    if dtype.kind == "f":
        return scan.FLOAT, 0, 0
    if dtype.kind == "b":
        return scan.INTEGER, 0, 1
    return scan.INTEGER, -np.iinfo(dtype).min, np.iinfo(dtype).max
