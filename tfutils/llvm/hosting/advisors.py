"""The three decisions that a stock LLVM can leave to another process."""

from typing import NamedTuple

from tfutils.errors import SpecError, suggest

DEFAULT_FEATURE = "inlining_default"
DEFAULT_FLAG = "-inliner-interactive-include-default"


class Advisor(NamedTuple):
    name: str
    decision: str
    enabling_flag: str
    channel_flag: str
    decision_budget: int  # per context: far above any real one, and reached before memory runs out


INLINER = Advisor(
    "inliner",
    "inlining_decision",
    "-enable-ml-inliner=release",
    "-inliner-interactive-channel-base",
    5_000_000,
)
EVICTION = Advisor(
    "eviction",
    "index_to_evict",
    "-regalloc-enable-advisor=release",
    "-regalloc-evict-interactive-channel-base",
    250_000,
)
PRIORITY = Advisor(
    "priority",
    "priority",
    "-regalloc-enable-priority-advisor=release",
    "-regalloc-priority-interactive-channel-base",
    5_000_000,
)
ADVISORS = {advisor.name: advisor for advisor in (INLINER, EVICTION, PRIORITY)}


def advisor_named(name: str) -> Advisor:
    if name not in ADVISORS:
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
