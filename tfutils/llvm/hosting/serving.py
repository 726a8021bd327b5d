"""The loop that answers a compiler, and what it asks of a policy. Neither needs NumPy."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from tfutils.errors import DataError, EvaluationError, SpecError
from tfutils.llvm.drivers import Driver
from tfutils.llvm.hosting.advisors import Advisor, choose_advisor
from tfutils.llvm.hosting.channel import Compilation
from tfutils.llvm.hosting.probe import explaining_silence
from tfutils.llvm.hosting.protocol import Conversation, Layout
from tfutils.llvm.process.cores import sharing_a_core
from tfutils.notices import say_once

if TYPE_CHECKING:
    from tfutils.logging.formats.training_log.header import Header

type Decide = Callable[[bytes], Any]


class Decider:
    """Answers for one compilation."""

    decision: str | None = None  # its name, if the policy knows it
    needs_default = False
    may_read_default = False
    growth_limit: float | None = None  # in place of LLVM's own, which ends inlining once a module has doubled
    is_only_for_cxx = False
    known_layouts: Mapping[bytes, Layout] = {}  # by a header's line

    def advisor(self, requested: str | None) -> Advisor:
        return choose_advisor(self.decision, requested)

    def check_language(self, command: Driver) -> None:
        if self.is_only_for_cxx and (sources := command.optimised_c_sources()):
            raise SpecError(
                f"the policy is only for C++, and makes C programs larger; {sources[0]} is not compiled as "
                "C++. Use the policy for the C++ compiler alone (CMAKE_CXX_COMPILER_LAUNCHER, or CXX), "
                "or `tfutils train` one on this program"
            )

    def join(self, conversation: Conversation, recording: bool) -> Decide:
        """Called as each module begins."""
        assert conversation.header is not None
        return self.bind(conversation.header, recording)

    def bind(self, header: Header, recording: bool) -> Decide:
        """The function from a packed observation to the decision, for one module."""
        raise NotImplementedError

    def take_outputs(self) -> dict[str, Any]:
        """The columns to log beside the decision, for the events since the last call."""
        return {}

    def finish(self) -> None:
        """Called when the compiler has succeeded."""


def check_limits(timeout: object, max_decisions: object) -> None:
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise SpecError(f"the timeout is {timeout!r}; allowed: a positive number of seconds")
    if max_decisions is not None:
        check_count(max_decisions, "the decision budget")


def check_count(count: object, what: str) -> None:
    if not isinstance(count, Integral) or int(count) < 1:
        raise SpecError(f"{what} is {count!r}; allowed: an integer from 1 up")


def say_what_changes(command: Driver, advisor: Advisor) -> None:
    for change in command.changes_for_asking(advisor.inlines):
        say_once(change)
    if not advisor.inlines and command.stops_at_bitcode():
        say_once(
            f"this command stops at bitcode, so the {advisor.name} policy acts only if the link is hosted too"
        )


@contextlib.contextmanager
def serving(command: Driver, decider: Decider, advisor: Advisor, **options: Any) -> Iterator[Compilation]:
    """Runs the command for as long as the block, which must `answer` it. `options` are a `Compilation`'s."""
    with contextlib.ExitStack() as stack:
        compilation = stack.enter_context(
            Compilation(command, advisor, growth_limit=decider.growth_limit, **options)
        )
        stack.enter_context(explaining_silence(compilation, command))
        if command.may_be_pinned:
            stack.enter_context(
                sharing_a_core(compilation.pid, compilation.replies_path, lambda: compilation.questions)
            )
        yield compilation
    decider.finish()


def answer(
    conversation: Conversation, decider: Decider, record: bool
) -> Iterator[tuple[Header, int, str, bytearray, list[Any]]]:
    """Answers every question.

    If it is to `record`, it gives each context's header, module, name, observations and decisions.
    """
    observe, reply = conversation.observe, conversation.reply
    conversation.known_layouts = decider.known_layouts
    observation, module = observe(), -1
    while observation is not None:
        if module != conversation.module:
            module, decide = conversation.module, decider.join(conversation, record)
        header = conversation.header if record else None
        context, observations, decisions = conversation.context, bytearray(), []
        while True:
            try:
                decision = reply(decide(observation))
            except (DataError, EvaluationError) as error:
                raise type(error)(f"{conversation.position}: {error}") from error
            if record:
                observations += observation
                decisions.append(decision)
            observation = observe()
            if observation is None or conversation.event == 0:
                break
        if header:
            yield header, module, context, observations, decisions
