"""`run`: one compiler command, with a policy making its decisions."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from tfutils.errors import CompilerError, DataError, EvaluationError, SpecError
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.drivers.quoting import Word
from tfutils.llvm.hosting.advisors import DEFAULT_FEATURE, INLINER, Advisor
from tfutils.llvm.hosting.channel import Compilation
from tfutils.llvm.hosting.policies import Decider, Heuristic, Policy, as_decider
from tfutils.llvm.hosting.probe import explaining_silence, sends_sound_default
from tfutils.llvm.hosting.protocol import Conversation
from tfutils.llvm.hosting.replay import Replay
from tfutils.llvm.process.cores import sharing_a_core
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.logging import Episode
from tfutils.logging.formats.training_log.header import Header

# Where compilers before LLVM 21 put the heuristic's decision.
_OVERWRITTEN_FEATURE = "callee_basic_block_count"


def run(
    command: Iterable[Word] | Command,
    policy: Policy = None,
    *,
    advisor: str | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    max_decisions: int | None = None,
    include_default: bool = False,
    record: bool = True,
    capture: bool = False,
    cwd: Word | None = None,
) -> list[Episode]:
    """Runs clang, opt or llc, and gives an episode for each module (inliner) or function (the others).

    `policy` is a `ModelEvaluator` or a model's folder, a function of an `Observation`, a `Replay`, or None
    for the inliner's own heuristic. `include_default` logs that heuristic's decisions beside the policy's.
    `capture` keeps the compiler's output off the terminal, and puts it in the error if it fails.
    """
    check_limits(timeout, max_decisions)
    if not isinstance(command, Command):
        command = Command(command, cwd)
    decider = as_decider(policy, seed)
    chosen = decider.advisor(advisor)
    if not command.generates_code():
        _run_plainly(command, timeout, capture)
        return []
    serve = partial(_serve, command, chosen, timeout=timeout, max_decisions=max_decisions)
    with_default = chosen is INLINER and (decider.needs_default or (include_default and record))
    if not with_default or sends_sound_default(command):
        return serve(decider, record, include_default=with_default, capture=capture)
    return _serve_twice(command, serve, decider, record, capture)


def check_limits(timeout: float | None, max_decisions: int | None) -> None:
    if timeout is not None and not timeout > 0:
        raise SpecError(f"the timeout is {timeout}; allowed: a positive number of seconds")
    if max_decisions is not None and max_decisions < 1:
        raise SpecError(f"the decision budget is {max_decisions}; allowed: from 1 up")


def _run_plainly(command: Command, timeout: float | None, capture: bool) -> None:
    with Supervisor() as supervisor:
        supervisor.start(command, timeout=timeout, capture=capture)
        supervisor.finish()


def _serve(
    command: Command, advisor: Advisor, decider: Decider, record: bool, **options: Any
) -> list[Episode]:
    with (
        Compilation(command, advisor, **options) as compilation,
        explaining_silence(compilation, command),
        sharing_a_core(compilation.pid, lambda: compilation.questions),
    ):
        episodes = list(converse(compilation, decider, record))
    decider.finish()
    return episodes


def converse(conversation: Conversation, decider: Decider, record: bool) -> Iterator[Episode]:
    """Answers every question. Gives each context's episode, if it is to `record` them."""
    observe, reply = conversation.observe, conversation.reply
    observation, header = observe(), None
    while observation is not None:
        if header is not conversation.header:
            header = conversation.header
            assert header is not None
            decide = decider.bind(header, record)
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
        if record:
            assert header is not None
            yield _episode(header, context, observations, decisions, decider.take_outputs())


def _episode(
    header: Header, context: str, observations: bytearray, decisions: list[Any], outputs: dict[str, Any]
) -> Episode:
    advice = header.advice
    assert advice is not None
    columns = Episode.from_records(np.frombuffer(observations, header.record_dtype)).columns
    columns[advice.name] = np.array(decisions, advice.dtype).reshape(-1, *advice.shape)
    if taken := columns.keys() & outputs.keys():
        raise SpecError(f"the policy's output {min(taken)!r} has the name of a feature; log it under another")
    return Episode(columns | outputs, context=context, advice_spec=advice)


def _serve_twice(
    command: Command, serve: Callable[..., list[Episode]], decider: Decider, record: bool, capture: bool
) -> list[Episode]:
    """For compilers that send the heuristic's decision in place of a feature: one pass gets each."""
    is_heuristic = isinstance(decider, Heuristic)
    if decider.needs_default and not is_heuristic:
        raise CompilerError(
            f"the policy needs {DEFAULT_FEATURE!r}, which {command.program[-1]} can send only by overwriting "
            f"{_OVERWRITTEN_FEATURE!r}; use LLVM 21 or later"
        )
    with _repeatable_input(command, capture) as stdin:
        decider = Heuristic(_OVERWRITTEN_FEATURE) if is_heuristic else decider
        first = serve(decider, record, include_default=is_heuristic, capture=capture, stdin=stdin)
        if not first:
            return []
        if stdin is not None:
            stdin.seek(0)
        unspoilt = [name for name in first[0] if name not in (_OVERWRITTEN_FEATURE, DEFAULT_FEATURE)]
        replay = Replay(episode.select(unspoilt) for episode in first)
        second = serve(replay, True, include_default=not is_heuristic, capture=True, stdin=stdin)
    episodes = []
    for clean, spoilt in zip(*((second, first) if is_heuristic else (first, second)), strict=True):
        # In the order in which a sound compiler sends them.
        repaired = spoilt.columns | clean.columns | {DEFAULT_FEATURE: spoilt[_OVERWRITTEN_FEATURE]}
        episodes.append(clean.replace(columns=repaired))
    return episodes


@contextlib.contextmanager
def _repeatable_input(command: Command, capture: bool) -> Iterator[IO[bytes] | None]:
    if capture or not {"-", "/dev/stdin"} & set(command.sources):
        yield None
        return
    with tempfile.TemporaryFile(buffering=0) as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.seek(0)
        yield copy
