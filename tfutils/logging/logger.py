"""The Logger: collects one episode's events, and gives them as a SequenceExample or an `Episode`.

Values are kept as bytes, a column for each feature. Whole records whose types need no check are first kept
as they came, in their own layout, and are split into the columns many at a time.
"""

import sys
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from tfutils.errors import DataError, SpecError, UnknownNameError, suggest
from tfutils.logging.episode import REWARD, Episode
from tfutils.logging.evaluations import Binding, Evaluator, Tensors
from tfutils.logging.packing import Column, MappingPacker, raw_layout
from tfutils.specs import LoggedFeatureSpec, TensorSpec, checked_column, record_dtype

_RAW_BYTES = 1 << 20  # kept before they are split, so that fields which are not logged do not pile up
_RECORD_TYPES = (np.void, np.ndarray, np.record)  # other subclasses may have a mask


class Logger:
    """Every value is copied when it is logged. A call that raises leaves the log as it was."""

    def __init__(
        self,
        feature_specs: Iterable[TensorSpec | LoggedFeatureSpec],
        reward_spec: TensorSpec | LoggedFeatureSpec | None = None,
        include_reward: bool = True,
    ) -> None:
        self.feature_specs = tuple(map(LoggedFeatureSpec.of, feature_specs))
        self.reward_spec = reward_spec if include_reward else None
        if not self.feature_specs:
            raise SpecError("a Logger needs at least one feature")
        logged = [*self.feature_specs, *map(LoggedFeatureSpec.of, filter(None, [self.reward_spec]))]
        record_dtype(logged)  # refuses duplicate names
        self._columns = [
            Column(item.spec.renamed(item.name) if item.logging_name else item.spec) for item in logged
        ]
        self._rewards = self._columns.pop() if self.reward_spec else None
        self._by_key: dict[str | int, Column] = dict(enumerate(self._columns))
        self._by_key |= {column.spec.name: column for column in self._columns}
        self._own_layout = np.dtype([(column.spec.name, column.field) for column in self._columns])
        self._packer = MappingPacker(self._columns)

        self._raw = bytearray()
        self._raw_layout: np.dtype[np.void] = self._own_layout
        # The dtype of the records that can be added to these without a check.
        self._raw_source: object = None
        self._layouts: dict[np.dtype[Any], np.dtype[np.void] | None] = {}
        self._binding: Binding | None = None
        self._binding_layout: np.dtype[np.void] | None = None
        # Whether the counts may differ since they were last compared. A whole event would then be torn apart.
        self._features_may_lag = self._rewards_may_lag = False

    def log_tensor_value(self, index_or_name: int | str, value: object) -> None:
        """One feature's value for the next event, in its shape or flat."""
        try:
            column = self._by_key[index_or_name]
        except (KeyError, TypeError):
            names = (column.spec.name for column in self._columns)
            raise UnknownNameError(
                f"the log has no feature {index_or_name!r}. {suggest(index_or_name, names)}"
            ) from None
        if self._raw:
            self._split_raw()
        column.data += column.pack(value)
        self._features_may_lag = self._rewards_may_lag = True
        self._raw_source = None

    def log_reward(self, value: object) -> None:
        rewards = self._reward_column()
        rewards.data += rewards.pack(value)
        self._rewards_may_lag = True

    def log_final_reward(self, value: object) -> None:
        """The reward of the last event, and zero for all before it."""
        rewards, events = self._reward_column(), self._event_count()
        if len(rewards):
            raise DataError(
                f"a final reward stands for every event, but {len(rewards)} have a reward already"
            )
        if not events:
            raise DataError("a final reward needs at least one event")
        if rewards.spec.dtype.hasobject:
            raise DataError("a final reward needs a numeric type")
        rewards.data += bytes((events - 1) * rewards.field.itemsize) + rewards.pack(value)

    def log_event(self, features: Any, reward: object = None) -> None:
        """One event, from a mapping or one structured record. Features bind by name; others are ignored."""
        if reward is not None:
            rewards = self._rewards_in_step()
            score = rewards.pack(reward)
        if (
            type(features) in _RECORD_TYPES
            and features.dtype is self._raw_source
            and not features.ndim
            and len(self._raw) < _RAW_BYTES
        ):
            self._raw.extend(features)
        elif isinstance(features, np.ndarray | np.void):
            self._log_record(features)
        else:
            self._log_mapping(features)
        if reward is None:
            self._rewards_may_lag = True
        else:
            rewards.data += score

    def log_events(self, columns: Any, rewards: object = None) -> None:
        """Many events, from a mapping of name to `[events, ...]`, an `Episode` or a structured array.

        An episode's own rewards are logged too, if this log has a reward and none are given.
        """
        if rewards is None and self._rewards is not None and isinstance(columns, Episode):
            rewards = columns.rewards
        self._check_names(columns)
        checked = [
            (column, checked_column(columns[column.spec.name], column.spec)) for column in self._columns
        ]
        if rewards is not None:
            reward_column = self._rewards_in_step()
            checked.append((reward_column, checked_column(rewards, reward_column.spec)))
        _equal_count((column, len(values)) for column, values in checked)
        self._check_in_step(with_rewards=False)
        for column, values in checked:
            column.data += column.bytes_of(values)
        self._rewards_may_lag = rewards is None

    def log_evaluation(self, model: Evaluator, result: Tensors, reward: object = None) -> None:
        """One event: the model's inputs as they are now, and the result that it gave for them."""
        if reward is not None:
            rewards = self._rewards_in_step()
            score = rewards.pack(reward)
        binding = self._binding
        if binding is None or binding.model is not model:
            binding = self._bind(model)
        if self._binding_layout is None:
            features = {name: model.inputs[key] for name, key in binding.inputs.items()}
            self._log_mapping(features | {name: result[index] for name, index in binding.outputs.items()})
        else:
            event = model.inputs.record.tobytes()
            for index in binding.outputs.values():
                event += result[index].tobytes()
            if len(event) != binding.size:
                raise DataError("the result is not one evaluation of this model")
            self._add_raw(event, self._binding_layout)
        if reward is None:
            self._rewards_may_lag = True
        else:
            rewards.data += score

    def episode(self, context: str | None = None) -> Episode:
        """A copy of what was logged so far."""
        self._event_count(with_rewards=True)
        rewards = self._rewards
        columns = [*self._columns, *([] if rewards is None else [rewards])]
        return Episode(
            {column.spec.name: column.values() for column in self._columns},
            None if rewards is None else rewards.values(),
            context,
            reward_name=REWARD if rewards is None else rewards.spec.name,
            ports={column.spec.name: column.spec.port for column in columns if column.spec.port},
        )

    def print(self, file: IO[Any] | None = None) -> None:
        """Writes `to_text()` to a text or binary file; by default, to standard output."""
        target: IO[Any] = sys.stdout if file is None else file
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
        from tfutils.quiet_tensorflow import import_tensorflow

        message = self.to_bytes()
        return import_tensorflow().train.SequenceExample.FromString(message)

    def _text(self) -> bytes | memoryview:
        from tfutils.logging.formats.sequence_example.text_printer import TextPrinter

        message = self._encoded(for_text=True)
        return TextPrinter().print(message) if message else b""

    def _encoded(self, *, for_text: bool) -> bytes:
        from tfutils.logging.formats.sequence_example.codec.encoder import Encoder

        episode = self.episode()
        return Encoder(for_text=for_text).encode(episode) if len(episode) else b""

    def _reward_column(self) -> Column:
        if self._rewards is None:
            raise DataError(
                "this log has no reward; give the Logger a reward_spec, and leave include_reward on"
            )
        return self._rewards

    def _rewards_in_step(self) -> Column:
        """The rewards, for one that comes with its event."""
        if self._rewards_may_lag:
            self._check_in_step(with_rewards=True)
        return self._reward_column()

    def _check_in_step(self, *, with_rewards: bool) -> None:
        try:
            self._event_count(with_rewards=with_rewards)
        except DataError as error:
            raise DataError(f"{error}; log what the earlier events lack before a whole new one") from None
        self._features_may_lag = False
        self._rewards_may_lag &= not with_rewards

    def _event_count(self, *, with_rewards: bool = False) -> int:
        self._split_raw()
        rewards = [self._rewards] if with_rewards and self._rewards is not None else []
        return _equal_count((column, len(column)) for column in [*self._columns, *rewards])

    def _check_names(self, features: Any) -> None:
        names = features.dtype.names if isinstance(features, np.ndarray | np.void) else features
        if not isinstance(names, tuple) or names is features:
            if not hasattr(features, "keys"):
                raise DataError(
                    f"expected a mapping of names to values, or structured data, not {features!r:.80}"
                )
            names = features.keys()
        present = set(names)
        for column in self._columns:
            if (name := column.spec.name) not in present:
                raise UnknownNameError(f"the feature {name!r} is missing. {suggest(name, map(str, names))}")

    def _log_mapping(self, features: Any) -> None:
        try:
            event = self._packer.pack(features)
        except (LookupError, TypeError):
            self._check_names(features)
            raise
        self._add_raw(event, self._own_layout)

    def _log_record(self, record: Any) -> None:
        dtype = record.dtype
        if dtype not in self._layouts:
            self._check_names(record)
            self._layouts[dtype] = (
                None if dtype.hasobject else raw_layout(self._columns, dtype.fields, dtype.itemsize)
            )
        if record.size != 1:
            raise DataError(f"log_event takes one record, not {record.size}; see log_events")
        layout = self._layouts[dtype]
        if layout is None or type(record) not in _RECORD_TYPES:
            self._log_mapping(record)
        else:
            self._add_raw(record.tobytes(), layout)
            self._raw_source = dtype

    def _bind(self, model: Evaluator) -> Binding:
        self._binding = binding = Binding(self.feature_specs, model)
        self._binding_layout = raw_layout(self._columns, binding.fields, binding.size)
        return binding

    def _add_raw(self, event: bytes, layout: np.dtype[np.void]) -> None:
        if self._features_may_lag:
            self._check_in_step(with_rewards=False)
        if layout is not self._raw_layout:
            if layout != self._raw_layout:
                self._split_raw()
                self._raw_source = None
            self._raw_layout = layout
        if len(self._raw) >= _RAW_BYTES:
            self._split_raw()
        self._raw += event

    def _split_raw(self) -> None:
        if self._raw:
            records, self._raw = np.frombuffer(self._raw, self._raw_layout), bytearray()
            for column in self._columns:
                column.data.extend(np.ascontiguousarray(records[column.spec.name]).data)


def _equal_count(counts: Iterable[tuple[Column, int]]) -> int:
    (first, events), *others = counts
    for column, count in others:
        if count != events:
            raise DataError(
                f"{column.spec.name!r} has {count} event(s), but {first.spec.name!r} has {events}"
            )
    return events
