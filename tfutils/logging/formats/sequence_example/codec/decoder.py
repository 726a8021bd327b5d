"""The wire format to episodes. Messages with the same lists share one plan, so a tiny one costs little."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError, SpecError
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.episode import Episode
from tfutils.logging.foreign import Foreign
from tfutils.logging.formats.interface import Source
from tfutils.logging.formats.sequence_example.codec import survey
from tfutils.logging.formats.sequence_example.codec.entries import Entries, as_text, position_of
from tfutils.logging.formats.sequence_example.codec.filling import fill
from tfutils.logging.formats.sequence_example.codec.notes import DOUBLES_PREFIX
from tfutils.logging.formats.sequence_example.codec.plan import Plan
from tfutils.specs import TensorSpec, checked_elements

PLAIN_EXAMPLE = "this is a plain tf.train.Example, with no feature lists, which is read only from a TFRecord"

_MAX_PLAN_BYTES = 1 << 18  # of the signatures whose plans are kept

Record = tuple[int, int, memoryview]  # its number, its offset, and its bytes, which are good until the next


def decoded(
    records: Iterable[Record], decode: Callable[[memoryview], Episode | None], source: Source
) -> Iterator[Episode]:
    """The episodes of the records that are sound."""
    for record, offset, data in records:
        try:
            episode = decode(data)
        except LogFormatError as error:
            source.damaged(str(error), record, offset + position_of(error))
            continue
        if episode is not None:
            yield episode


class _Plans(dict[tuple[bytes, str | None], Plan]):
    size = 0


@lru_cache(maxsize=4)
def _plans_for(specs: tuple[TensorSpec, ...]) -> _Plans:
    """They outlive a decoder, since a folder has a file for each episode."""
    return _Plans()


class Decoder:
    def __init__(self, specs: Mapping[str, TensorSpec]) -> None:
        self._specs = specs
        self._plans = _plans_for(tuple(specs.values()))
        self._entries = Entries()

    def decode(
        self,
        message: bytes | memoryview,
        *,
        context: str = "",
        reward: str | None = REWARD,
        doubles: NDArray[np.float64] | None = None,
    ) -> Episode | None:
        """None if the message holds nothing. `doubles` are all its floats in order, as text gave them."""
        signature = self._entries.survey(message)
        try:
            plan = self._plans.get((signature, reward)) or self._new_plan(signature, reward)
            return self._episode(plan, context, doubles)
        except (SpecError, DataError) as error:
            raise LogFormatError(str(error)) from None

    def _new_plan(self, signature: bytes, reward: str | None) -> Plan:
        plans = self._plans
        if plans.size > _MAX_PLAN_BYTES:
            plans.clear()
            plans.size = 0
        plans[signature, reward] = plan = Plan(self._entries, self._specs, reward)
        plans.size += len(signature) + len(reward or "")
        return plan

    def _episode(self, plan: Plan, context: str, doubles: NDArray[np.float64] | None) -> Episode | None:
        entries = self._entries
        events, foreign = entries.table[survey.EVENTS], None
        if plan.context_features or plan.irregular:
            foreign = Foreign(
                {name: entries.value(row) for name, row in plan.context_features.items()},
                {name: entries.value(row) for name, row in plan.irregular.items()},
            )
        if not events and not plan.context_features and not (foreign and any(foreign.feature_lists.values())):
            return None
        if plan.name_row is not None:
            context = as_text(entries.note(plan.name_row), "surrogatepass")
        records = np.empty(events, plan.dtype)
        rewards = np.empty((events, *plan.reward.shape), plan.reward.dtype) if plan.reward else None
        if failed := fill(
            entries.address, entries.table_address, plan.places, len(plan.stored), records,
            0 if rewards is None else rewards, 0 if doubles is None else doubles,
        ):  # fmt: skip
            self._refuse(plan.stored[failed - 1])
        if not plan.conversions:
            return Episode.from_records(records, rewards, context, foreign=foreign, **plan.keywords)
        columns = {name: records[name] for name in plan.dtype.names or ()}
        for spec in plan.conversions:
            if spec.name in columns:
                columns[spec.name] = self._converted(columns[spec.name], spec)
            elif rewards is not None:
                rewards = self._converted(rewards, spec)
        return Episode(columns, rewards, context, foreign=foreign, **plan.keywords)

    def _refuse(self, spec: TensorSpec) -> None:
        if spec.dtype.kind == "f":
            note = DOUBLES_PREFIX + spec.name
            raise LogFormatError(f"the context's {note!r} does not match the list; was one of them edited?")
        value = self._entries.table[survey.MISFIT]
        raise LogFormatError(f"{spec.name!r}: {value} is out of range for {spec.type_name}")

    def _converted(self, stored: NDArray[Any], spec: TensorSpec) -> NDArray[Any]:
        if not spec.dtype.hasobject:
            return checked_elements(stored, spec.dtype, spec.name)
        message, strings = self._entries.message, np.empty(stored.size, object)
        strings[:] = [bytes(message[span & 0xFFFFFFFF :][: span >> 32]) for span in stored.ravel().tolist()]
        return strings.reshape(stored.shape)

    def check_float_range(self, episode: Episode, doubles: NDArray[np.float64]) -> None:
        """Raises if the last message's text had a number that became infinite as a float."""
        entries, specs = self._entries, (*episode.specs, episode.reward_spec)
        exempt = {spec.name for spec in specs if spec and spec.dtype != np.float32}
        for row in range(entries.table[survey.ENTRIES]):
            if (key := entries.key(row)) not in exempt or entries.word(row, survey.ROLE) == survey.CONTEXT:
                floats = doubles[entries.word(row, survey.FIRST_FLOAT) :][: entries.word(row, survey.FLOATS)]
                try:
                    checked_elements(floats, np.dtype(np.float32), key)
                except DataError as error:
                    raise LogFormatError(f"{error}; if it is a double, give its spec") from None
