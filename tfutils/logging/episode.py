"""An episode: the events of one context, as columns."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from functools import lru_cache, partial
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import DataError, SpecError, UnknownNameError, suggest
from tfutils.logging.foreign import Foreign
from tfutils.specs import ELEMENT_TYPES, TensorSpec, checked_elements
from tfutils.specs.inference import copied_array

REWARD = "reward"

_KEYWORDS = ("rewards", "context", "reward_name", "ports", "advice_spec", "foreign")
_COLUMN_TYPES = frozenset(dtype for dtype in ELEMENT_TYPES.values() if dtype.kind != "O")


class Episode:
    """Columns of shape `[events, *shape]`, and optionally a reward for each event. Arrays are not copied.

    `context` is the name of what was compiled, and "" if it has none. The keywords carry what only some
    formats hold: the rewards' name, each tensor's port where it is not 0, the spec of the reply that LLVM
    asked for, and the parts of somebody else's SequenceExample that are not columns.
    """

    __slots__ = ("_columns", "_length", "_records", "_rewards", "_views", *_KEYWORDS[1:])

    def __init__(
        self,
        columns: Mapping[str, ArrayLike] | NDArray[np.void],
        rewards: ArrayLike | None = None,
        context: str | None = None,
        *,
        reward_name: str = REWARD,
        ports: Mapping[str, int] | None = None,
        advice_spec: TensorSpec | None = None,
        foreign: Foreign | None = None,
    ) -> None:
        self._rewards = None if rewards is None else _as_column(rewards, reward_name)
        self.context = "" if context is None else context
        self.reward_name = reward_name
        self.ports = {name: ports[name] for name in _names(ports)} if ports else {}  # readers share theirs
        self.advice_spec = advice_spec
        self.foreign = foreign
        self._records: NDArray[np.void] | None = None
        self._columns: dict[str, NDArray[Any]] | None = None
        if type(columns) is np.ndarray and _is_packed(columns.dtype) and columns.ndim == 1:
            self._records, self._length = columns, len(columns)
        else:
            self._columns = {name: _as_column(columns[name], name) for name in _names(columns)}
            first = next(iter(self._columns.values()), self._rewards)
            self._length = 0 if first is None else len(first)
        self.check()

    @classmethod
    def from_records(cls, records: NDArray[np.void], *rest: Any, **keywords: Any) -> "Episode":
        """From a structured array with one record an event. Packed records take no time per feature."""
        if not isinstance(records, np.ndarray) or records.ndim != 1 or records.dtype.names is None:
            raise DataError(f"expected a structured array with one record an event, not {records!r:.80}")
        return cls(records, *rest, **keywords)

    @property
    def rewards(self) -> NDArray[Any] | None:
        return self._rewards

    @rewards.setter
    def rewards(self, rewards: ArrayLike | None) -> None:
        self._rewards = self.replace(rewards=rewards).rewards

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        if self._columns is None:
            records: Any = self._records
            self._columns = {name: records[name] for name in records.dtype.names}
            self._views = [*self._columns.values()]
        return self._columns

    @property
    def _data(self) -> NDArray[np.void] | dict[str, NDArray[Any]]:
        """The records, which writers take whole, for as long as the columns are their fields."""
        records, columns = self._records, self._columns
        if records is not None and (
            columns is None
            or (tuple(columns) == records.dtype.names and all(map(is_, columns.values(), self._views)))
        ):
            return records
        return self.columns

    @property
    def record_dtype(self) -> np.dtype[np.void]:
        """The dtype of `to_records()`: the columns in order, with no gaps, in the machine's byte order."""
        if isinstance(data := self._data, np.ndarray):
            return data.dtype
        return _packed(tuple([(name, item.dtype, item.shape[1:]) for name, item in data.items()]))

    @property
    def specs(self) -> tuple[TensorSpec, ...]:
        return _specs(self.record_dtype, tuple(self.ports.items()))

    @property
    def reward_spec(self) -> TensorSpec | None:
        if self._rewards is None:
            return None
        name = self.reward_name
        return _spec(name, self._rewards.dtype, self._rewards.shape[1:], self.ports.get(name, 0))

    def to_records(self) -> NDArray[np.void]:
        """The columns as one contiguous structured array, which may share memory with them."""
        if isinstance(data := self._data, np.ndarray):
            return np.ascontiguousarray(data)
        records = np.empty(self._length, self.record_dtype)
        for name, column in data.items():
            records[name] = column
        return records

    def replace(self, **changes: Any) -> "Episode":
        """A copy with other `columns`, `rewards`, `context` or any keyword of the constructor."""
        arguments = {name: getattr(self, name) for name in _KEYWORDS} | changes
        return Episode(arguments.pop("columns", self._data), **arguments)

    def select(self, names: Iterable[str]) -> "Episode":
        """Only these features, in this order. The rewards stay."""
        if not np.iterable(names) or (isinstance(names, str) and len(names) > 1 and names in self):
            raise DataError(f"expected a list of names, not {names!r:.80}")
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
        for name, column in (self._columns or {}).items():
            if not isinstance(column, np.ndarray):
                raise DataError(f"the column {name!r} is no array, but {column!r:.80}")
            if len(column) != self._length:
                raise DataError(
                    f"{name!r} has {len(column)} events, but {next(iter(self))!r} has {self._length}"
                )
        if self._rewards is not None and len(self._rewards) != self._length:
            raise DataError(f"there are {len(self._rewards)} rewards for {self._length} events")

    def keys(self) -> KeysView[str]:
        return (self._columns or dict.fromkeys(_names(self._data))).keys()

    def values(self) -> ValuesView[NDArray[Any]]:
        return self.columns.values()

    def items(self) -> ItemsView[str, NDArray[Any]]:
        return self.columns.items()

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in (self._columns or self.record_dtype.fields or ())

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self:
            return (self._columns or self._data)[name]
        if self.foreign and name in self.foreign.names:
            hint = "It does not have one equally long value an event; see episode.foreign"
        elif self.rewards is not None and name == self.reward_name:
            hint = "See episode.rewards"
        else:
            hint = suggest(name, self.keys())
        raise UnknownNameError(f"the episode has no column {name!r}. {hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Episode, **{name: getattr(self, name) for name in _KEYWORDS}), (self._data,)

    def __repr__(self) -> str:
        rewards = "" if self.rewards is None else ", with rewards"
        return f"<Episode {self.context!r}: {self._length} events of {len(self.keys())} features{rewards}>"


def unchecked_episode(
    records: NDArray[np.void], rewards: NDArray[Any] | None, context: str, reward_name: str
) -> Episode:
    """For a reader whose records are packed and have a reward each. In short episodes, checks add up."""
    episode = object.__new__(Episode)
    episode._records, episode._rewards, episode._length = records, rewards, len(records)
    episode.context, episode.reward_name, episode.ports = context, reward_name, {}
    episode._columns = episode.advice_spec = episode.foreign = None
    return episode


def _names(columns: Any) -> Iterable[str]:
    if isinstance(columns, np.ndarray) and columns.dtype.names is not None:
        return list(columns.dtype.names)
    if not hasattr(columns, "keys"):
        raise DataError(f"expected a mapping by name, not {columns!r:.80}")
    return list(columns.keys())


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
def _is_packed(dtype: np.dtype[Any]) -> bool:
    """Whether writers can take these records as they are. Any other layout is kept as columns."""
    fields = tuple((name, dtype[name].base, dtype[name].shape) for name in dtype.names or ())
    return all(base in ELEMENT_TYPES.values() for _, base, _ in fields) and dtype == _packed(fields)
