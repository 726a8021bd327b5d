"""The wire format to episodes. Records with the same lists share one plan, so a tiny one costs little."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError, SpecError
from tfutils.jit.kernels import address_of
from tfutils.logging.episode import REWARD, Episode
from tfutils.logging.example import survey
from tfutils.logging.example.foreign import Foreign
from tfutils.logging.example.notes import CONTEXT_KEY, DOUBLES_PREFIX, SPECS_KEY, Description
from tfutils.logging.example.wire import BYTES_LIST, FIRST, FLOAT_LIST, INT64_LIST, split_header
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, MAX_FEATURES, MAX_LINE_BYTES
from tfutils.specs import TensorSpec, checked_elements, record_dtype

PLAIN_EXAMPLE = "this is a plain tf.train.Example, with no feature lists, not a SequenceExample"

_PLAIN_TYPES = {INT64_LIST: "int64_t", FLOAT_LIST: "float", BYTES_LIST: "string"}
_MAX_PLAN_BYTES = 1 << 20  # of the signatures whose plans are kept


class MalformedError(LogFormatError):
    """A problem at a known position within a message."""

    def __init__(self, problem: str, position: int = 0) -> None:
        super().__init__(problem)
        self.position = position


def position_of(error: LogFormatError) -> int:
    return error.position if isinstance(error, MalformedError) else 0


class _Plan:
    """How entries, given by their rows in the survey's table, become the parts of an episode."""

    def __init__(self, decoder: "Decoder", description: Description) -> None:
        self.context_features: dict[str, int] = {}
        lists: dict[str, int] = {}
        for row in range(decoder.table[survey.ENTRIES]):
            part = self.context_features if decoder.word(row, survey.ROLE) == survey.CONTEXT else lists
            if part.setdefault(key := decoder.key(row), row) != row:
                raise LogFormatError(f"the key {key!r} comes twice, as if two examples had been joined")
        if len(lists) > MAX_FEATURES:
            raise LogFormatError(f"there are {len(lists)} lists; the limit is {MAX_FEATURES}")
        self.name_row = self.context_features.pop(CONTEXT_KEY, None)
        if (specs_row := self.context_features.pop(SPECS_KEY, None)) is not None:
            description = Description.from_json(decoder.note(specs_row))
        known = {**decoder.specs, **{spec.name: spec for spec in description.specs}}
        if sum(name not in decoder.specs for name in lists) == 0:  # a map has no order of its own
            lists = {name: lists[name] for name in decoder.specs if name in lists}

        self.irregular = {
            name: row for name, row in lists.items() if decoder.word(row, survey.ROLE) == survey.IRREGULAR
        }
        self.rows = {name: row for name, row in lists.items() if name not in self.irregular}
        for name in self.irregular:
            if name in known and self.rows:
                raise LogFormatError(
                    f"{name!r} does not have {known[name].element_count} value(s) for each event"
                )
        self.double_rows = {
            name: self.context_features.pop(DOUBLES_PREFIX + name)
            for name in self.rows
            if DOUBLES_PREFIX + name in self.context_features
        }
        specs = [self._spec(decoder, name, known.get(name)) for name in self.rows]
        stored = {
            spec.name: _stored_spec(spec, decoder.word(self.rows[spec.name], survey.ROLE)) for spec in specs
        }
        self.conversions = [spec for spec in specs if spec != stored[spec.name]]
        self.reward = stored.pop(description.reward or "", None)
        self.dtype = record_dtype(stored.values())
        fields: Any = self.dtype.fields
        places = [(self.rows[name], 0, fields[name][1], self.dtype.itemsize) for name in stored]
        if self.reward:
            places.append((self.rows[self.reward.name], 1, 0, self.reward.byte_size))
        self.places = np.array(places, np.int64).tobytes()
        self.keywords: dict[str, Any] = {
            "reward_name": self.reward.name if self.reward else REWARD,
            # A port in the user's specs is about a model's graph, not about this log.
            "ports": {spec.name: spec.port for spec in description.specs if spec.port},
            "advice_spec": description.advice,
        }

    def _spec(self, decoder: "Decoder", name: str, spec: TensorSpec | None) -> TensorSpec:
        kind, width = (decoder.word(self.rows[name], index) for index in (survey.ROLE, survey.WIDTH))
        spec = spec or TensorSpec(name, _PLAIN_TYPES[kind], (width,))
        if spec.element_count != width or (kind == BYTES_LIST) != (spec.type_name == "string"):
            raise LogFormatError(
                f"{name!r} has {width} value(s) of type {_PLAIN_TYPES[kind]} an event, "
                f"but its spec is {spec.type_name} {list(spec.shape)}"
            )
        if name in self.double_rows and kind != FLOAT_LIST:
            raise LogFormatError(f"the context has doubles for {name!r}, which is no float_list")
        return TensorSpec(name, "double", spec.shape) if name in self.double_rows else spec


def _stored_spec(spec: TensorSpec, kind: int) -> TensorSpec:
    """What the kernel writes for a column. Strings are spans, and uint64 is int64 bit for bit."""
    is_unsigned = kind == BYTES_LIST or (kind == INT64_LIST and spec.dtype == np.uint64)
    return TensorSpec(spec.name, "uint64_t" if is_unsigned else _PLAIN_TYPES[kind], spec.shape, spec.port)


class Decoder:
    def __init__(self, specs: Mapping[str, TensorSpec]) -> None:
        self.specs = specs
        # Sized for the limits; only the pages that are used cost memory.
        table = np.empty(survey.SUMMARY_WORDS + survey.MAX_ENTRIES * survey.ROW_WORDS, np.int64)
        signature = np.empty(survey.MAX_SIGNATURE_BYTES, np.uint8)
        self.table, self._table_address = table.data, address_of(table)
        self._signature, self._signature_address = signature.data, address_of(signature)
        self._plans: dict[tuple[bytes, str | None], _Plan] = {}
        self._plan_bytes = 0
        self._message = memoryview(b"")

    @property
    def saw_lists(self) -> bool:
        """Whether the last message had `feature_lists`. Without them it may as well be a plain Example."""
        return bool(self.table[survey.HAS_LISTS])

    def decode(
        self,
        message: bytes | memoryview,
        *,
        context: str = "",
        reward: str | None = REWARD,
        doubles: NDArray[np.float64] | None = None,
    ) -> Episode | None:
        """None if the message holds nothing. `doubles` are all its floats in order, as text gave them."""
        if len(message) > MAX_EXAMPLE_BYTES:
            raise LogFormatError("it is past a SequenceExample's limit of 2 GiB")
        self._message, address = memoryview(message), address_of(message)
        if status := survey.survey(address, len(message), self._table_address, self._signature_address):
            position, code = divmod(status, 4)
            if code == survey.TOO_MANY:
                raise MalformedError(
                    f"the limits are {MAX_FEATURES} features and {MAX_LINE_BYTES} bytes of specs", position
                )
            raise MalformedError("a field is cut short, or is not one of a SequenceExample", position)
        try:
            return self._episode(self._plan(reward), address, context, doubles)
        except (SpecError, DataError) as error:
            raise LogFormatError(str(error)) from None

    def _plan(self, reward: str | None) -> _Plan:
        signature = bytes(self._signature[: self.table[survey.SIGNATURE_SIZE]])
        plan = self._plans.get((signature, reward))
        if plan is None:
            if self._plan_bytes > _MAX_PLAN_BYTES:
                self._plans, self._plan_bytes = {}, 0
            plan = self._plans[signature, reward] = _Plan(self, Description(reward=reward))
            self._plan_bytes += len(signature) + len(reward or "")
        return plan

    def _episode(
        self, plan: _Plan, address: int, context: str, doubles: NDArray[np.float64] | None
    ) -> Episode | None:
        events, foreign = self.table[survey.EVENTS], None
        if plan.context_features or plan.irregular:
            foreign = Foreign(
                {name: self._value(row) for name, row in plan.context_features.items()},
                {name: self._value(row) for name, row in plan.irregular.items()},
            )
        if not events and not plan.context_features and not (foreign and any(foreign.feature_lists.values())):
            return None
        if plan.name_row is not None:
            context = _text(self.note(plan.name_row), "surrogatepass")
        records = np.empty(events, plan.dtype)
        rewards = plan.reward and np.empty((events, *plan.reward.shape), plan.reward.dtype)
        survey.fill(
            address,
            self._table_address,
            plan.places,
            len(plan.rows),
            records,
            0 if rewards is None else rewards,
        )
        if not plan.conversions:
            return Episode.from_records(records, rewards, context, foreign=foreign, **plan.keywords)
        columns = {name: records[name] for name in plan.dtype.names or ()}
        for spec in plan.conversions:
            if spec.name in columns:
                columns[spec.name] = self._converted(columns[spec.name], spec, plan, doubles)
            elif rewards is not None:
                rewards = self._converted(rewards, spec, plan, doubles)
        return Episode(columns, rewards, context, foreign=foreign, **plan.keywords)

    def _converted(
        self, stored: NDArray[Any], spec: TensorSpec, plan: _Plan, doubles: NDArray[np.float64] | None
    ) -> NDArray[Any]:
        if spec.dtype.hasobject:
            message = self._message
            strings = np.empty(stored.size, object)
            strings[:] = [
                bytes(message[span & 0xFFFFFFFF :][: span >> 32]) for span in stored.ravel().tolist()
            ]
            return strings.reshape(stored.shape)
        if spec.name in plan.double_rows:
            return _exact_doubles(self.note(plan.double_rows[spec.name]), stored, spec.name)
        if doubles is not None and stored.dtype == np.float32:
            stored = self._floats(plan.rows[spec.name], doubles).reshape(stored.shape).copy()
        return checked_elements(stored, spec.dtype, spec.name)

    def check_float_range(self, episode: Episode, doubles: NDArray[np.float64]) -> None:
        """Raises if the last message's text had a number that became infinite as a float."""
        specs = (*episode.specs, episode.reward_spec)
        exempt = {spec.name for spec in specs if spec and spec.dtype != np.float32}
        for row in range(self.table[survey.ENTRIES]):
            if self.key(row) not in exempt or self.word(row, survey.ROLE) == survey.CONTEXT:
                try:
                    checked_elements(self._floats(row, doubles), np.dtype(np.float32), self.key(row))
                except DataError as error:
                    raise LogFormatError(f"{error}; if it is a double, give its spec") from None

    def _floats(self, row: int, doubles: NDArray[np.float64]) -> NDArray[np.float64]:
        return doubles[self.word(row, survey.FIRST_FLOAT) :][: self.word(row, survey.FLOATS)]

    def word(self, row: int, index: int) -> int:
        return self.table[survey.SUMMARY_WORDS + row * survey.ROW_WORDS + index]

    def key(self, row: int) -> str:
        return _text(bytes(self._message[self.word(row, survey.KEY) : self.word(row, survey.KEY_END)]))

    def _value(self, row: int) -> bytes:
        at = survey.SUMMARY_WORDS + row * survey.ROW_WORDS
        return bytes(self._message[self.table[at + survey.VALUE] : self.table[at + survey.VALUE_END]])

    def note(self, row: int) -> bytes:
        """The one string of a context feature of ours."""
        feature = self._value(row)
        kind, start, _ = split_header(feature, 0)
        tag, start, end = split_header(feature, start)
        if (kind, tag, end) != (BYTES_LIST, FIRST, len(feature)):
            raise LogFormatError(f"the context feature {self.key(row)!r} is not one string")
        return feature[start:]


def _text(data: bytes, errors: str = "strict") -> str:
    try:
        return data.decode(errors=errors)
    except UnicodeDecodeError:
        raise LogFormatError(f"the name {data[:80]!r} is not UTF-8") from None


def _exact_doubles(data: bytes, floats: NDArray[np.float32], name: str) -> NDArray[np.float64]:
    if len(data) == 8 * floats.size:
        doubles = np.frombuffer(data, "<f8").astype(np.float64).reshape(floats.shape)
        with np.errstate(all="ignore"):
            if np.array_equal(doubles.astype(np.float32), floats, equal_nan=True):
                return doubles
    raise LogFormatError(
        f"the context's {DOUBLES_PREFIX + name!r} does not match the list; was one of them edited?"
    )
