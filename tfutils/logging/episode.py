"""An episode: the events of one context, as columns."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import DataError, SpecError, UnknownNameError, suggest
from tfutils.specs import ELEMENT_TYPES, TensorSpec, checked_elements
from tfutils.specs.inference import copied_array

if TYPE_CHECKING:
    from tfutils.logging.formats.sequence_example.codec.foreign import Foreign

REWARD = "reward"

_COLUMN_TYPES = frozenset(dtype for dtype in ELEMENT_TYPES.values() if dtype.kind != "O")


class Episode:
    """Columns of shape `[events, *shape]`, and optionally a reward for each event. Arrays are not copied.

    `context` is the name of what was compiled, and "" if it has none. The keywords carry what only some
    formats hold: the rewards' name, each tensor's port where it is not 0, the spec of the reply that LLVM
    asked for, and the parts of somebody else's SequenceExample that are not columns.
    """

    __slots__ = (
        "_columns",
        "_length",
        "_records",
        "advice_spec",
        "context",
        "foreign",
        "ports",
        "reward_name",
        "rewards",
    )

    def __init__(
        self,
        columns: Mapping[str, ArrayLike],
        rewards: ArrayLike | None = None,
        context: str | None = None,
        *,
        reward_name: str = REWARD,
        ports: Mapping[str, int] | None = None,
        advice_spec: TensorSpec | None = None,
        foreign: "Foreign | None" = None,
    ) -> None:
        self._records: NDArray[np.void] | None = None
        self._columns = {name: _as_column(values, name) for name, values in columns.items()}
        self._describe(rewards, context, reward_name, ports, advice_spec, foreign)
        self._length = len(next(iter(self._columns.values()), () if self.rewards is None else self.rewards))
        self.check()

    def _describe(
        self,
        rewards: ArrayLike | None,
        context: str | None,
        reward_name: str = REWARD,
        ports: Mapping[str, int] | None = None,
        advice_spec: TensorSpec | None = None,
        foreign: "Foreign | None" = None,
    ) -> None:
        self.rewards = None if rewards is None else _as_column(rewards, reward_name)
        self.context = context or ""
        self.reward_name = reward_name
        self.ports = ports or {}
        self.advice_spec = advice_spec
        self.foreign = foreign

    @classmethod
    def from_records(
        cls,
        records: NDArray[np.void],
        rewards: ArrayLike | None = None,
        context: str | None = None,
        **keywords: Any,
    ) -> "Episode":
        """From a structured array with one record an event. This takes no time per feature."""
        if not isinstance(records, np.ndarray) or records.ndim != 1 or not _is_record(records.dtype):
            raise DataError(f"expected a structured array with one record an event, not {records!r:.80}")
        if type(records) is not np.ndarray:  # it may have a mask
            for name in records.dtype.names or ():
                _as_column(records[name], name)
        self = cls.__new__(cls)
        self._records, self._columns, self._length = records, {}, len(records)
        self._describe(rewards, context, **keywords)
        self.check()
        return self

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        if (records := self._records) is not None:
            # The caller may change the dict, so from now on it is the only truth.
            self._columns = {name: records[name] for name in records.dtype.names or ()}
            self._records = None
        return self._columns

    @property
    def record_dtype(self) -> np.dtype[np.void]:
        """The dtype of `to_records()`."""
        if self._records is not None:
            return self._records.dtype
        return _packed(tuple([(name, item.dtype, item.shape[1:]) for name, item in self._columns.items()]))

    @property
    def specs(self) -> tuple[TensorSpec, ...]:
        return _specs(self.record_dtype, tuple(self.ports.items()))

    @property
    def reward_spec(self) -> TensorSpec | None:
        if self.rewards is None:
            return None
        name = self.reward_name
        return _spec(name, self.rewards.dtype, self.rewards.shape[1:], self.ports.get(name, 0))

    def to_records(self) -> NDArray[np.void]:
        """The columns as one contiguous structured array, which may share memory with them."""
        if self._records is not None:
            return np.ascontiguousarray(self._records)
        records = np.empty(self._length, self.record_dtype)
        for name, column in self._columns.items():
            records[name] = column
        return records

    def replace(self, **changes: Any) -> "Episode":
        """A copy with other `columns`, `rewards`, `context` or any keyword of the constructor."""
        kept = ("rewards", "context", "reward_name", "ports", "advice_spec", "foreign")
        arguments = {name: getattr(self, name) for name in kept} | changes
        if "columns" not in changes and self._records is not None:
            return Episode.from_records(self._records, **arguments)
        return Episode(arguments.pop("columns", self._columns), **arguments)

    def select(self, names: Iterable[str]) -> "Episode":
        """Only these features, in this order. The rewards stay."""
        wanted = list(names)
        foreign = self.foreign and self.foreign.select(wanted)
        elsewhere = [
            *(foreign.names if foreign else ()),
            *([] if self.rewards is None else [self.reward_name]),
        ]
        columns = {name: self[name] for name in wanted if name in self or name not in elsewhere}
        return self.replace(columns=columns, foreign=foreign)

    def check(self) -> None:
        """Raises unless every column, and the rewards, have one entry an event."""
        if not isinstance(self.context, str):
            raise DataError(f"a context is a string, not {self.context!r:.80}")
        for name, column in self._columns.items():
            if len(column) != self._length:
                first = next(iter(self._columns))
                raise DataError(f"{name!r} has {len(column)} events, but {first!r} has {self._length}")
        if self.rewards is not None and len(self.rewards) != self._length:
            raise DataError(f"there are {len(self.rewards)} rewards for {self._length} events")

    def keys(self) -> KeysView[str]:
        if self._records is not None:
            return dict.fromkeys(self._records.dtype.names or ()).keys()
        return self._columns.keys()

    def values(self) -> ValuesView[NDArray[Any]]:
        return self.columns.values()

    def items(self) -> ItemsView[str, NDArray[Any]]:
        return self.columns.items()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in (self._columns if self._records is None else self._records.dtype.fields or ())

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self:
            return self._columns[name] if self._records is None else self._records[name]
        if self.foreign and name in self.foreign.names:
            hint = "It does not have one equally long value an event; see episode.foreign"
        elif self.rewards is not None and name == self.reward_name:
            hint = "See episode.rewards"
        else:
            hint = suggest(name, self.keys())
        raise UnknownNameError(f"the episode has no column {name!r}. {hint}")

    def __repr__(self) -> str:
        rewards = "" if self.rewards is None else ", with rewards"
        return f"<Episode {self.context!r}: {self._length} events of {len(self.keys())} features{rewards}>"


def _as_column(values: Any, name: str) -> NDArray[Any]:
    if type(values) is np.ndarray and values.dtype in _COLUMN_TYPES and values.ndim:
        return values
    try:
        if isinstance(values, list | tuple):  # NumPy alone would round large integers
            values = copied_array(values)
        dtype = np.asarray(values).dtype.newbyteorder("=")
    except DataError as error:
        raise DataError(f"{name!r}: {error}") from None
    except (ValueError, TypeError) as error:
        raise DataError(f"{name!r} is not a regular array: {error}") from None
    if dtype not in _COLUMN_TYPES and dtype.kind not in "OSUT":
        raise DataError(f"{name!r} has type {dtype}; allowed: {', '.join(ELEMENT_TYPES)}")
    column = checked_elements(values, dtype if dtype in _COLUMN_TYPES else np.dtype(object), name)
    if column.ndim == 0:
        raise DataError(f"{name!r} needs one value per event, not a single one")
    return column


_spec = lru_cache(maxsize=4096)(TensorSpec)


@lru_cache(maxsize=256)
def _specs(dtype: np.dtype[np.void], ports: tuple[tuple[str, int], ...]) -> tuple[TensorSpec, ...]:
    port_of = dict(ports)
    names = dtype.names or ()
    return tuple(_spec(name, dtype[name].base, dtype[name].shape, port_of.get(name, 0)) for name in names)


@lru_cache(maxsize=256)
def _packed(fields: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> np.dtype[np.void]:
    for field in fields:
        try:
            _spec(*field)
        except SpecError as error:
            raise DataError(f"column {field[0]!r}: {error}") from None
    return np.dtype(list(fields))


@lru_cache(maxsize=256)
def _is_record(dtype: np.dtype[Any]) -> bool:
    return dtype.names is not None and len(_specs(dtype, ())) == len(dtype.names)
