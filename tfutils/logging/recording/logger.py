"""The Logger: collects one episode's events, and gives them as a SequenceExample or an `Episode`.

The events are one run of packed records. Records whose types need no check are appended as they came, in
their own layout, and are repacked many at a time.
"""

import sys
from collections.abc import Iterable
from itertools import accumulate
from typing import IO, Any

import numpy as np

from tfutils.errors import (
    DataError,
    SpecError,
    UnknownNameError,
    checked_iterable,
    suggest,
    suggest_for_missing,
)
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.episode import Episode
from tfutils.logging.recording.evaluations import Binding, Evaluator, Tensors
from tfutils.logging.recording.packing import Field, MappingPacker, raw_layout
from tfutils.quiet_tensorflow import import_tensorflow
from tfutils.specs import LoggedFeatureSpec, TensorSpec, checked_column, record_dtype

_TAIL_BYTES = 1 << 20  # kept before they are repacked, so that fields which are not logged do not pile up
_IN_ORDER = "; log what the earlier events lack before a whole new one"
_RECORD_TYPES = (np.void, np.ndarray, np.record)  # other subclasses may have a mask


class Logger:
    """Every value is copied when it is logged. A call that raises leaves the log as it was."""

    __slots__ = (
        "__weakref__", "_binding", "_count", "_cursors", "_feature_specs", "_fields", "_gaps", "_layout",
        "_layouts", "_names", "_offsets", "_packer", "_positions", "_records", "_reward", "_reward_keys",
        "_reward_spec", "_rewarded_by_key", "_rewards", "_size", "_tail_dtype", "_tail_layout", "_tail_limit",
        "_tail_start",
    )  # fmt: skip

    def __init__(
        self,
        feature_specs: Iterable[TensorSpec | LoggedFeatureSpec],
        reward_spec: TensorSpec | LoggedFeatureSpec | None = None,
        include_reward: bool = True,
    ) -> None:
        self._feature_specs = tuple(map(LoggedFeatureSpec.of, checked_iterable(feature_specs, "specs")))
        self._reward_spec = reward_spec if include_reward else None
        if not self.feature_specs:
            raise SpecError("a Logger needs at least one feature")
        logged = [
            *self.feature_specs,
            *([] if self.reward_spec is None else [LoggedFeatureSpec.of(self.reward_spec)]),
        ]
        record_dtype(logged)  # refuses duplicate names
        self._fields = [Field(item.spec.renamed(item.name)) for item in logged]
        self._reward = self._fields.pop() if self.reward_spec else None
        self._names = [field.spec.name for field in self._fields]
        keys = [logged[-1].name, REWARD] if self._reward else [REWARD] if include_reward else []
        self._reward_keys = [key for key in dict.fromkeys(keys) if key not in self._names]
        self._positions = {key: at for at, name in enumerate(self._names) for key in (at, name)}
        self._layout = np.dtype([(field.spec.name, field.dtype) for field in self._fields])
        *self._offsets, self._size = accumulate((field.size for field in self._fields), initial=0)
        self._packer = MappingPacker(self._fields)
        self._layouts: dict[np.dtype[Any], np.dtype[np.void] | None] = {}
        self._binding: Binding | None = None
        self.clear()

    def clear(self) -> None:
        """Forgets every event and reward, also those that are only begun."""
        for field in filter(None, [*self._fields, self._reward]):
            field.forget_strings()
        self._records, self._rewards = bytearray(), bytearray()
        self._rewarded_by_key = -1  # the size of the rewards when an event last had one among its features
        self._count = 0  # of the records, with those that `log_tensor_value` has only begun
        self._gaps = 0  # how many values those lack
        # The byte where each feature's next value goes. Whole events leave them behind.
        self._cursors = self._offsets.copy()
        # From this byte on, the records are in this layout. Up to a count, more of this dtype need no check.
        self._tail_start, self._tail_layout, self._tail_limit = 0, self._layout, 0
        self._tail_dtype: object = None

    def __len__(self) -> int:
        """The number of events that have all their features."""
        return min(self._cursors) // self._size if self._gaps else self._count

    def __bool__(self) -> bool:
        return True  # `if logger:` asks whether there is one, and would else never log a first event

    @property
    def feature_specs(self) -> tuple[LoggedFeatureSpec, ...]:
        return self._feature_specs

    @property
    def reward_spec(self) -> TensorSpec | LoggedFeatureSpec | None:
        return self._reward_spec

    def log_tensor_value(self, index_or_name: int | str, value: object) -> None:
        """One feature's value for the next event, in its shape or flat."""
        try:
            position = self._positions[index_or_name]
        except KeyError, TypeError:
            hint = suggest(index_or_name, self._names)
            raise UnknownNameError(f"the log has no feature {index_or_name!r}. {hint}") from None
        field, records = self._fields[position], self._records
        packed = field.pack(value)
        if not self._gaps and self._cursors[0] != len(records):
            self._use_layout(self._layout)
            self._cursors = [self._tail_start + offset for offset in self._offsets]
        start = self._cursors[position]
        if start >= len(records):
            records += bytes(self._size)
            self._count += 1
            self._gaps += len(self._fields)
        field.put(records, start, packed)
        self._cursors[position] = start + self._size
        self._gaps -= 1

    def log_reward(self, value: object) -> None:
        reward = self._reward_field()
        if len(self._rewards) == self._rewarded_by_key == self._count * reward.size:
            raise DataError("the last event had its reward among its features; to log another, pass reward=")
        self._rewards += reward.pack(value)

    def log_final_reward(self, value: object) -> None:
        """The reward of the last event, and zero for all before it."""
        reward = self._reward_field()
        self._check_counts()
        if earlier := len(self._rewards) // reward.size:
            raise DataError(f"a final reward stands for every event, but {earlier} have a reward already")
        if not self._count:
            raise DataError("a final reward needs at least one event")
        if reward.spec.dtype.hasobject:
            raise DataError("a final reward needs a numeric type")
        self._rewards += bytes((self._count - 1) * reward.size) + reward.pack(value)

    def log_event(self, features: Any, reward: object = None) -> None:
        """One event, from a mapping or one structured record. Features bind by name; others are ignored.

        If no reward is given, it may stand among the features.
        """
        if reward is not None:
            score = self._reward_in_step().pack(reward)
        if (
            type(features) in _RECORD_TYPES
            and features.dtype is self._tail_dtype
            and not features.ndim
            and self._count < self._tail_limit
        ):
            self._records.extend(features)
            self._count += 1
        elif reward is None and (key := self._reward_key(features)):
            self._reward_in_step().pack(features[key])  # refuses None, which would be taken for no reward
            self.log_event(features, features[key])
            self._rewarded_by_key = len(self._rewards)
        elif isinstance(features, np.ndarray | np.void):
            self._log_record(features)
        else:
            self._log_mapping(features)
        if reward is not None:
            self._rewards += score

    def log_events(self, columns: Any, rewards: object = None) -> None:
        """Many events, from a mapping of name to `[events, ...]`, an `Episode` or a structured array.

        If no rewards are given, they may be an episode's own or stand among the columns.
        """
        if rewards is None and self._reward and isinstance(columns, Episode):
            rewards = columns.rewards
        self._check_names(columns)
        key = None if rewards is not None else self._reward_key(columns)
        given = {field: columns[field.spec.name] for field in self._fields}
        if key or rewards is not None:
            given[self._reward_in_step()] = columns[key] if key else rewards
        stored = {field: field.stored(checked_column(values, field.spec)) for field, values in given.items()}
        count = _equal_count({field.spec.name: len(values) for field, values in stored.items()})
        records = np.empty(count, self._layout)
        for field in self._fields:
            records[field.spec.name] = stored.pop(field)
        self._append(records.view(np.uint8).data, self._layout, count)
        for scores in stored.values():
            self._rewards += scores.tobytes()
        if key and count:
            self._rewarded_by_key = len(self._rewards)

    def log_evaluation(self, model: Evaluator, result: Tensors, reward: object = None) -> None:
        """One event: the model's inputs as they are now, and the result that it gave for them."""
        if reward is not None:
            score = self._reward_in_step().pack(reward)
        binding = self._binding
        if binding is None or binding.model is not model:
            binding = self._binding = Binding(self.feature_specs, self._fields, model)
        try:
            if binding.layout is None:
                features = {name: model.inputs[key] for name, key in binding.inputs.items()}
                self._log_mapping(features | {name: result[at] for name, at in binding.outputs.items()})
            else:
                event = model.inputs.record.tobytes()
                for index in binding.outputs.values():
                    event += result[index].tobytes()
                if len(event) != binding.layout.itemsize:
                    raise DataError("the result is not one evaluation of this model")
                self._append(event, binding.layout)
        except AttributeError, LookupError, TypeError:
            raise DataError(f"expected the result of this model's evaluate(), not {result!r:.80}") from None
        if reward is not None:
            self._rewards += score

    def episode(self, context: str | None = None) -> Episode:
        """A copy of what was logged so far."""
        self._check_counts(self._reward)
        self._use_layout(self._layout)
        records, rewards = np.frombuffer(self._records.copy(), self._layout), None
        if reward := self._reward:
            rewards = reward.restored(np.frombuffer(self._rewards.copy(), reward.dtype))
        specs = [field.spec for field in (*self._fields, reward) if field]
        columns = {field.spec.name: field.restored(records[field.spec.name]) for field in self._fields}
        return Episode(
            columns if any(spec.dtype.hasobject for spec in specs) else records,
            rewards,
            context,
            reward_name=reward.spec.name if reward else REWARD,
            ports={spec.name: spec.port for spec in specs if spec.port},
        )

    def print(self, file: IO[Any] | None = None) -> None:
        """Writes `to_text()` to a text or binary file; by default, to standard output."""
        target: IO[Any] = sys.stdout if file is None else file
        if not hasattr(target, "write"):
            raise SpecError(f"expected an open file, not {file!r:.80}; write_log takes a path")
        try:
            target.write("")  # neither the class nor the mode of a wrapper tells what it takes
        except TypeError:
            text = self._text()
            while text:  # an unbuffered file may take only a part
                text = text[target.write(text) :]
        else:
            target.write(self.to_text())

    def to_text(self) -> str:
        """A SequenceExample text proto, in the layout of LLVM 12's logger. With no events it is empty."""
        return str(self._text(), "ascii")

    def to_bytes(self) -> bytes:
        """A serialized SequenceExample. This needs no TensorFlow."""
        return self._encoded(for_text=False)

    def to_proto(self) -> Any:
        """A `tf.train.SequenceExample`."""
        return import_tensorflow().train.SequenceExample.FromString(self.to_bytes())

    def _text(self) -> bytes | memoryview:
        # Kernels load llvmlite, which would slow the start of all that imports this package.
        from tfutils.logging.formats.sequence_example.text_printer import TextPrinter

        message = self._encoded(for_text=True)
        return TextPrinter().print(message) if message else b""

    def _encoded(self, *, for_text: bool) -> bytes:
        from tfutils.logging.formats.sequence_example.codec.encoder import Encoder

        episode = self.episode()
        return Encoder(for_text=for_text).encode(episode) if len(episode) else b""

    def _reward_field(self) -> Field:
        if self._reward is None:
            raise DataError(
                "this log has no reward; give the Logger a reward_spec, and leave include_reward on. "
                "With include_reward=False, a reward among the features is ignored"
            )
        return self._reward

    def _reward_key(self, features: Any) -> str | None:
        """Where the reward is, if it stands among the features."""
        if isinstance(features, dict):
            names: Any = features
        elif self._reward is None:  # a model's inputs, say, where `reward` is one that is not logged
            return None
        elif isinstance(features, np.ndarray | np.void):
            names = features.dtype.fields or ()
        else:
            names = features.keys() if hasattr(features, "keys") else ()
        for key in self._reward_keys:
            if key in names:
                return key
        return None

    def _reward_in_step(self) -> Field:
        """For a reward that comes with its event."""
        reward = self._reward or self._reward_field()
        if len(self._rewards) != self._count * reward.size:
            self._check_counts(reward, _IN_ORDER)
        return reward

    def _check_counts(self, reward: Field | None = None, advice: str = "") -> None:
        counts = dict.fromkeys(self._names, self._count)
        if self._gaps:
            counts = {name: at // self._size for name, at in zip(self._names, self._cursors, strict=True)}
        if reward:
            counts[reward.spec.name] = len(self._rewards) // reward.size
        _equal_count(counts, advice)

    def _check_names(self, features: Any) -> None:
        if isinstance(features, np.ndarray | np.void) and features.dtype.names:
            names = features.dtype.names
        elif hasattr(features, "keys"):
            names = features.keys()
        else:
            raise DataError(
                f"expected a mapping of names to values, or structured data, not {features!r:.80}"
            )
        present = set(names)
        for name in self._names:
            if name not in present:
                hint = suggest_for_missing(name, names, self._names)
                raise UnknownNameError(f"the feature {name!r} is missing. {hint}")

    def _log_mapping(self, features: Any) -> None:
        try:
            event = self._packer.pack(features)
        except LookupError, TypeError:
            self._check_names(features)
            raise
        self._append(event, self._layout)

    def _log_record(self, record: Any) -> None:
        dtype = record.dtype
        if dtype not in self._layouts:
            self._check_names(record)
            self._layouts[dtype] = (
                None if dtype.hasobject else raw_layout(self._fields, dtype.fields, dtype.itemsize)
            )
        if record.size != 1:
            raise DataError(f"log_event takes one record, not {record.size}; see log_events")
        layout = self._layouts[dtype]
        if layout is None or type(record) not in _RECORD_TYPES:
            self._log_mapping(record)
        else:
            self._append(record.tobytes(), layout)
            self._tail_dtype = None if self._reward_key(record) else dtype

    def _append(self, records: bytes | memoryview, layout: np.dtype[np.void], count: int = 1) -> None:
        if self._gaps:
            self._check_counts(advice=_IN_ORDER)
        if layout is not self._tail_layout or self._count >= self._tail_limit:
            self._use_layout(layout)
        self._records += records
        self._count += count

    def _use_layout(self, layout: np.dtype[np.void]) -> None:
        """Repacks the tail in the log's own layout, and begins another."""
        if self._tail_layout is not self._layout and self._tail_layout != self._layout:
            tail = np.frombuffer(self._records, self._tail_layout, offset=self._tail_start).astype(
                self._layout
            )
            del self._records[self._tail_start :]
            self._records.extend(tail)
        self._tail_start, self._tail_layout, self._tail_dtype = len(self._records), layout, None
        self._tail_limit = self._count + _TAIL_BYTES // layout.itemsize


def _equal_count(counts: dict[str, int], advice: str = "") -> int:
    first, events = next(iter(counts.items()))
    for name, count in counts.items():
        if count != events:
            raise DataError(f"{name!r} has {count} event(s), but {first!r} has {events}{advice}")
    return events
