"""An episode: the events of one context, as columns."""

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from functools import partial
from operator import is_
from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfutils.errors import DataError, UnknownNameError, checked_iterable, suggest
from tfutils.logging.columns.events import Data, check_same_tensors, chosen_events, joined, taken
from tfutils.logging.columns.frames import from_frame, to_frame
from tfutils.logging.columns.keys import REWARD, feature_key, reward_key
from tfutils.logging.columns.layout import as_column, cached_spec, is_packed, names_of, packed_dtype, specs_of
from tfutils.logging.foreign import Foreign
from tfutils.specs import TensorSpec

_KEYWORDS = ("rewards", "context", "reward_name", "ports", "advice_spec", "foreign")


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
        self._rewards = None if rewards is None else as_column(rewards, reward_name)
        self.context = "" if context is None else context
        self.reward_name = reward_name
        self.ports = {name: ports[name] for name in names_of(ports)} if ports else {}  # readers share theirs
        self.advice_spec = advice_spec
        self.foreign = foreign
        self._records: NDArray[np.void] | None = None
        self._columns: dict[str, NDArray[Any]] | None = None
        if type(columns) is np.ndarray and is_packed(columns.dtype) and columns.ndim == 1:
            self._records, self._length = columns, len(columns)
        else:
            self._columns = {name: as_column(columns[name], name) for name in names_of(columns)}
            first = next(iter(self._columns.values()), self._rewards)
            self._length = 0 if first is None else len(first)
        self.check()

    @classmethod
    def from_records(cls, records: NDArray[np.void], *rest: Any, **keywords: Any) -> Episode:
        """From a structured array with one record an event. Packed records take no time per feature."""
        if not isinstance(records, np.ndarray) or records.ndim != 1 or records.dtype.names is None:
            raise DataError(f"expected a structured array with one record an event, not {records!r:.80}")
        return cls(records, *rest, **keywords)

    @classmethod
    def from_pandas(cls, frame: Any, context: str | None = None, *, copy: bool = True) -> Episode:
        """From a DataFrame with one row an event, whose columns are named as `to_pandas` names them."""
        columns, rewards, reward_name, own_context = from_frame(frame, copy)
        return cls(columns, rewards, own_context if context is None else context, reward_name=reward_name)

    @classmethod
    def concatenate(cls, episodes: Iterable[Episode], context: str | None = None) -> Episode:
        """A copy of all their events, in order. Columns bind by name. A context that they share stays."""
        given = list(checked_iterable(episodes, "episodes"))
        if not given:
            raise DataError("expected one or more Episodes to join, but there are none")
        for episode in given:
            if not isinstance(episode, Episode):
                raise DataError(f"expected one or more Episodes to join, not {episode!r:.80}")
            if episode.foreign:
                raise DataError(f"cannot join {episode.foreign.describe()}; select the other features")
        numbered = [item for item in enumerate(given) if item[1]._length] or [(0, given[0])]
        first = numbered[0][1]
        dtype, reward_spec = first.record_dtype, first.reward_spec
        for number, episode in numbered:
            episode.check()
            if episode.record_dtype != dtype or episode.reward_spec != reward_spec:
                check_same_tensors(episode._tensors(), first._tensors(), number)
        parts = [episode for _, episode in numbered]
        result = first._with_events(*joined([(part._data, part._rewards) for part in parts]))
        if context is None and any(part.context != first.context for part in parts):
            context = ""
        return result if context is None else result.replace(context=context)

    def _tensors(self) -> dict[str, TensorSpec]:
        reward = {f"the reward {spec.name!r}": spec} if (spec := self.reward_spec) else {}
        return {repr(spec.name): spec for spec in self.specs} | reward

    def _with_events(self, data: Data, rewards: NDArray[Any] | None) -> Episode:
        """As `replace`, for data that needs no check."""
        episode = unchecked_episode(data, rewards, self.context, self.reward_name)
        episode.ports = self.ports.copy()
        episode.advice_spec, episode.foreign = self.advice_spec, self.foreign
        return episode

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
    def _data(self) -> Data:
        """The records, which writers take whole, for as long as the columns are their fields."""
        records, columns = self._records, self._columns
        if records is not None and (
            columns is None
            or (
                tuple(columns) == records.dtype.names
                and all(map(is_, columns.values(), self._views, strict=True))
            )
        ):
            return records
        return self.columns

    @property
    def record_dtype(self) -> np.dtype[np.void]:
        """The dtype of `to_records()`: the columns in order, with no gaps, in the machine's byte order."""
        if isinstance(data := self._data, np.ndarray):
            return data.dtype
        return packed_dtype(tuple([(name, item.dtype, item.shape[1:]) for name, item in data.items()]))

    @property
    def specs(self) -> tuple[TensorSpec, ...]:
        return specs_of(self.record_dtype, tuple(self.ports.items()))

    @property
    def reward_spec(self) -> TensorSpec | None:
        if self._rewards is None:
            return None
        name = self.reward_name
        return cached_spec(name, self._rewards.dtype, self._rewards.shape[1:], self.ports.get(name, 0))

    def to_records(self) -> NDArray[np.void]:
        """The columns as one contiguous structured array, which may share memory with them."""
        if isinstance(data := self._data, np.ndarray):
            return np.ascontiguousarray(data)
        records = np.empty(self._length, self.record_dtype)
        for name, column in data.items():
            records[name] = column
        return records

    def to_pandas(self) -> Any:
        """A copy as a DataFrame: a flat column for each element, then the reward."""
        return to_frame(self._keyed_columns(), self.context)

    def to_arrow(self) -> Any:
        """A copy as a `pyarrow.Table`: a flat column for one element, and fixed-size lists for more."""
        from tfutils.logging.columns.arrow import to_table  # pyarrow is slow to import

        return to_table(self._keyed_columns(), self.context)

    def _keyed_columns(self) -> dict[str, NDArray[Any]]:
        self.check()
        if self.foreign:
            raise DataError(f"a table cannot hold {self.foreign.describe()}; select the other features")
        rewards = {} if self._rewards is None else {reward_key(self.reward_name): self._rewards}
        return {feature_key(name): column for name, column in self.items()} | rewards

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        """NumPy and pandas would else iterate, and silently make an array of the names."""
        raise DataError("an Episode is no array; use episode.to_pandas(), to_arrow() or to_records()")

    def replace(self, **changes: Any) -> Episode:
        """A copy with other `columns`, `rewards`, `context` or any keyword of the constructor."""
        arguments = {name: getattr(self, name) for name in _KEYWORDS} | changes
        return Episode(arguments.pop("columns", self._data), **arguments)

    def select(self, names: Iterable[str]) -> Episode:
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
        return (self._columns or dict.fromkeys(names_of(self._data))).keys()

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

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...

    @overload
    def __getitem__(self, key: slice | list[Any] | range | NDArray[Any]) -> Episode: ...

    def __getitem__(self, key: Any) -> Any:
        """A name's column; or an episode of the events in a slice, a mask or a list of positions."""
        if isinstance(key, str):
            return (self._columns or self._data)[key] if key in self else self._refuse_name(key)
        if isinstance(key, list) and key and isinstance(key[0], str):
            return self.select(key)
        chosen = chosen_events(key, self._length)
        if self.foreign and self.foreign.feature_lists:
            lists = self.foreign._replace(context_features={}).describe()
            raise DataError(f"cannot take some events of {lists}; select the other features")
        data, rewards = self._data, None if self._rewards is None else taken(self._rewards, chosen)
        if isinstance(data, np.ndarray):
            return self._with_events(taken(data, chosen), rewards)
        self.check()
        return self._with_events({name: taken(column, chosen) for name, column in data.items()}, rewards)

    def _refuse_name(self, name: str) -> NoReturn:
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


def unchecked_episode(data: Data, rewards: NDArray[Any] | None, context: str, reward_name: str) -> Episode:
    """For packed records or columns, and rewards, that are known to fit. In short episodes, checks add up."""
    episode = object.__new__(Episode)
    if isinstance(data, dict):
        first = next(iter(data.values()), rewards)
        episode._records, episode._columns, episode._length = None, data, 0 if first is None else len(first)
    else:
        episode._records, episode._columns, episode._length = data, None, len(data)
    episode._rewards, episode.context, episode.reward_name, episode.ports = rewards, context, reward_name, {}
    episode.advice_spec = episode.foreign = None
    return episode
