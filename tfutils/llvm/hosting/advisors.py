"""The three decisions that a stock LLVM can leave to another process, each with its own rules.

LLVM checks no reply, so an advisor does.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any

from tfutils.errors import DataError, LogFormatError, SpecError, suggest

DEFAULT_FEATURE = "inlining_default"
DEFAULT_FLAG = "-inliner-interactive-include-default"
GROWTH_LIMIT, GROWTH_FLAG = "size_increase_threshold", "-ml-advisor-size-increase-threshold"

# From a number of the reply's type and the observation that it answers. Raises DataError if it is illegal.
Encode = Callable[[Any, bytes], bytes]

Fields = Mapping[str, tuple[int, int, str]]  # each feature's start, end and `struct` code

_INT64 = struct.Struct("=q")
_FLOAT = struct.Struct("=f")


class Advisor:
    name: str
    decision: str
    enabling_flag: str
    channel_flag: str
    decision_budget: int  # per context: far above any real one, and reached before memory runs out
    reply_type = "int64_t"
    reply_limit: float | None = None  # for a reply that is not one of a few choices
    tells_default = False  # its heuristic's own decision
    # An inliner decides about calls, a module at a time, before code is generated; its reward is size.
    # The others decide about registers, a function at a time, and need a measure.
    inlines = False

    def __reduce__(self) -> tuple[Any, ...]:
        return advisor_named, (self.name,)

    def encoder(self, fields: Fields) -> Encode:
        return lambda number, record: _INT64.pack(number)

    def legal_choices(self, features: Mapping[str, Any]) -> list[bool]:
        return []


class _Inliner(Advisor):
    name, decision = "inliner", "inlining_decision"
    enabling_flag, channel_flag = "-enable-ml-inliner=release", "-inliner-interactive-channel-base"
    decision_budget = 5_000_000
    tells_default = inlines = True

    def legal_choices(self, features: Mapping[str, Any]) -> list[bool]:
        return [True, True]


class _Eviction(Advisor):
    name, decision = "eviction", "index_to_evict"
    enabling_flag, channel_flag = (
        "-regalloc-enable-advisor=release",
        "-regalloc-evict-interactive-channel-base",
    )
    decision_budget = 250_000

    def encoder(self, fields: Fields) -> Encode:
        if "mask" not in fields:
            raise LogFormatError("it sends no 'mask', so no reply could be checked")
        start, end = fields["mask"][:2]
        code: Any = fields["mask"][2]

        def encode(index: int, record: bytes) -> bytes:
            mask = memoryview(record)[start:end].cast(code)
            if not (0 <= index < len(mask) and mask[index] == 1):
                allowed = [column for column, value in enumerate(mask) if value == 1]
                raise DataError(f"index_to_evict is {index}; the mask allows {allowed}")
            return _INT64.pack(index)

        return encode

    def legal_choices(self, features: Mapping[str, Any]) -> list[bool]:
        return [value == 1 for value in features["mask"].flat]


class _Priority(Advisor):
    name, decision = "priority", "priority"
    enabling_flag = "-regalloc-enable-priority-advisor=release"
    channel_flag = "-regalloc-priority-interactive-channel-base"
    decision_budget = 5_000_000
    reply_type = "float"
    # A priority is rounded to a float and cast to `unsigned`. From here up it would round to 2**32.
    reply_limit: float = 2.0**32 - 128

    def encoder(self, fields: Fields) -> Encode:
        def encode(priority: float, record: bytes) -> bytes:
            if not 0 <= priority < self.reply_limit:
                raise DataError(f"the priority is {priority}; allowed: from 0 to below 2**32")
            return _FLOAT.pack(priority)

        return encode


INLINER = _Inliner()
ADVISORS = {advisor.name: advisor for advisor in (INLINER, _Eviction(), _Priority())}


def checked_growth_limit(value: object, source: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value <= 1_000_000:
        raise SpecError(f"{source}: {GROWTH_LIMIT} is {value!r:.80}; allowed: a number from 1 to 1,000,000")
    return value


def advisor_named(name: str) -> Advisor:
    if not isinstance(name, str) or name not in ADVISORS:
        raise SpecError(f"there is no advisor {name!r}. {suggest(name, ADVISORS)}")
    return ADVISORS[name]


def choose_advisor(decision: str | None, requested: str | None) -> Advisor:
    """The advisor for a policy whose decision has this name, if it has one. The two must agree."""
    implied = next((advisor for advisor in ADVISORS.values() if advisor.decision == decision), None)
    if requested is not None:
        advisor = advisor_named(requested)
        if implied not in (None, advisor):
            raise SpecError(
                f"the policy decides {decision!r}, but the {requested} advisor asks for {advisor.decision!r}"
            )
        return advisor
    if implied is None and decision is not None:
        known = ", ".join(advisor.decision for advisor in ADVISORS.values())
        raise SpecError(
            f"the policy's first output is {decision!r}, which is none of {known}. "
            "Give it that logging name in output_spec.json, or name the advisor"
        )
    return implied or INLINER
