"""What a SequenceExample's lists mean: which are columns, of what type and shape, and which is the reward."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfutils.errors import LogFormatError
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.formats.sequence_example.codec import survey
from tfutils.logging.formats.sequence_example.codec.entries import Entries
from tfutils.logging.formats.sequence_example.codec.notes import (
    CONTEXT_KEY,
    DOUBLES_PREFIX,
    PLAIN_TYPES,
    SPECS_KEY,
    Description,
)
from tfutils.logging.formats.sequence_example.codec.wire import BYTES_LIST, FLOAT_LIST, INT64_LIST
from tfutils.specs import TensorSpec, record_dtype


class Plan:
    """How entries, given by their rows, become the parts of an episode. `given` are the user's specs."""

    def __init__(self, entries: Entries, given: Mapping[str, TensorSpec], reward: str | None) -> None:
        self.context_features, lists = entries.rows_by_key()
        self.name_row = self.context_features.pop(CONTEXT_KEY, None)
        description = Description(reward=reward)
        if (specs_row := self.context_features.pop(SPECS_KEY, None)) is not None:
            description = Description.from_json(entries.note(specs_row))
        known = {**given, **{spec.name: spec for spec in description.specs}}
        if lists.keys() <= given.keys():  # a map has no order of its own
            lists = {name: lists[name] for name in given if name in lists}

        kinds = {name: entries.word(row, survey.ROLE) for name, row in lists.items()}
        self.irregular = {name: row for name, row in lists.items() if kinds[name] == survey.IRREGULAR}
        self.rows = {name: row for name, row in lists.items() if name not in self.irregular}
        for name in self.irregular:
            if name in known and self.rows:
                raise LogFormatError(
                    f"{name!r} does not have {known[name].element_count} value(s) for each event"
                )
        double_rows = {name: self.context_features.pop(DOUBLES_PREFIX + name, -1) for name in self.rows}
        specs = [
            _spec(name, kinds[name], entries.word(row, survey.WIDTH), known.get(name), double_rows[name] >= 0)
            for name, row in self.rows.items()
        ]
        self.stored = [_stored_spec(spec, kinds[spec.name]) for spec in specs]
        self.conversions = [spec for spec, stored in zip(specs, self.stored, strict=True) if spec != stored]
        self.reward = next((spec for spec in self.stored if spec.name == description.reward), None)
        self.dtype = record_dtype(spec for spec in self.stored if spec is not self.reward)
        places = [self._place(spec, double_rows[spec.name]) for spec in self.stored]
        self.places = np.array(places, np.int64).tobytes()
        self.keywords: dict[str, Any] = {
            "reward_name": self.reward.name if self.reward else REWARD,
            # A port in the user's specs is about a model's graph, not about this log.
            "ports": {spec.name: spec.port for spec in description.specs if spec.port},
            "advice_spec": description.advice,
        }

    def _place(self, spec: TensorSpec, double_row: int) -> tuple[int, ...]:
        """The words that `filling` goes by."""
        fields: Any = self.dtype.fields
        where = (
            (1, 0, spec.byte_size) if spec is self.reward else (0, fields[spec.name][1], self.dtype.itemsize)
        )
        low, high = 0, 1
        if spec.dtype.kind in "iu" and spec.element_byte_size < 8:  # uint64 is bit for bit
            low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
        return self.rows[spec.name], *where, spec.element_byte_size, low, high, double_row


def _spec(name: str, kind: int, width: int, known: TensorSpec | None, has_doubles: bool) -> TensorSpec:
    spec = known or TensorSpec(name, PLAIN_TYPES[kind], (width,))
    if spec.element_count != width or (kind == BYTES_LIST) != (spec.type_name == "string"):
        raise LogFormatError(
            f"{name!r} has {width} value(s) of type {PLAIN_TYPES[kind]} an event, "
            f"but its spec is {spec.type_name} {list(spec.shape)}"
        )
    if has_doubles and kind != FLOAT_LIST:
        raise LogFormatError(f"the context has doubles for {name!r}, which is no float_list")
    return TensorSpec(name, "double", spec.shape) if has_doubles else spec


def _stored_spec(spec: TensorSpec, kind: int) -> TensorSpec:
    """What the kernel writes for a column: its own type, unless it is a string or the list's kind differs."""
    if kind == BYTES_LIST:
        return TensorSpec(spec.name, "uint64_t", spec.shape)
    if (kind == FLOAT_LIST) == (spec.dtype.kind == "f"):
        return spec
    return TensorSpec(spec.name, "int64_t" if kind == INT64_LIST else "double", spec.shape)
