"""`run`: one compiler command, with a policy making its decisions."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.drivers import Driver, driver_for
from tfutils.llvm.hosting.advisors import DEFAULT_FEATURE, GROWTH_LIMIT, Advisor
from tfutils.llvm.hosting.call_sites import gathering_remarks, with_call_sites
from tfutils.llvm.hosting.policies import Decider, Heuristic, Policy, as_decider, loaded
from tfutils.llvm.hosting.probe import sends_sound_default
from tfutils.llvm.hosting.protocol import Conversation
from tfutils.llvm.hosting.replay import Replay
from tfutils.llvm.hosting.serving import answer, check_limits, say_what_changes, serving
from tfutils.llvm.hosting.serving import check_count as check_count
from tfutils.llvm.process.command import Word
from tfutils.llvm.process.supervisor import Supervisor
from tfutils.logging import Episode
from tfutils.logging.formats.training_log.header import Header

# Where compilers before LLVM 21 put the heuristic's decision.
_OVERWRITTEN_FEATURE = "callee_basic_block_count"


@dataclass(frozen=True)
class HostOptions:
    """The keywords of `run`."""

    timeout: float | None = None
    max_decisions: int | None = None
    record: bool = False
    include_default: bool = False
    call_sites: bool = False
    capture: bool = True

    def __post_init__(self) -> None:
        check_limits(self.timeout, self.max_decisions)


@dataclass(frozen=True)
class Hosted:
    decisions: int
    episodes: list[Episode]  # if they were recorded


def run(
    command: Iterable[Word] | Driver,
    policy: Policy = None,
    *,
    advisor: str | None = None,
    seed: int | None = None,
    timeout: float | None = None,
    max_decisions: int | None = None,
    include_default: bool = False,
    call_sites: bool = False,
    record: bool = True,
    capture: bool = False,
    cwd: Word | None = None,
) -> list[Episode]:
    """Runs a compiler or an LTO link. Gives an episode for each module (inliner) or function (the others).

    `policy` is a `ModelEvaluator` or a model's folder, a function of an `Observation`, a `Replay`, or None
    for the inliner's own heuristic. `include_default` logs that heuristic's decisions beside the policy's.
    `capture` keeps the compiler's output off the terminal, and puts it in the error if it fails.
    """
    options = HostOptions(timeout, max_decisions, record, include_default, call_sites, capture)
    if not isinstance(command, Driver):
        command = driver_for(command, cwd)
    decider = as_decider(loaded(policy), seed, include_default)
    chosen = decider.advisor(advisor)
    decider.check_language(command)
    if not command.generates_code():
        with Supervisor() as supervisor:
            supervisor.start(command, timeout=timeout, capture=capture)
            supervisor.finish()
        return []
    say_what_changes(command, chosen)
    return host(command, decider, chosen, options).episodes


def host(command: Driver, decider: Decider, advisor: Advisor, options: HostOptions) -> Hosted:
    if options.call_sites and not advisor.inlines:
        raise SpecError(f"the {advisor.name} advisor decides about no calls, so it has no call sites")
    keeps_default = advisor.tells_default and (
        decider.needs_default or (options.include_default and options.record)
    )
    wants_default = keeps_default or (advisor.tells_default and decider.may_read_default)
    if wants_default and sends_sound_default(command, options.timeout):
        hosted = _serve(command, decider, advisor, replace(options, include_default=True))
        if keeps_default:
            return hosted
        unasked = [item.select(name for name in item if name != DEFAULT_FEATURE) for item in hosted.episodes]
        return Hosted(hosted.decisions, unasked)
    if keeps_default:
        return _serve_twice(command, decider, advisor, options)
    return _serve(command, decider, advisor, replace(options, include_default=False))


def _serve(
    command: Driver, decider: Decider, advisor: Advisor, options: HostOptions, stdin: IO[bytes] | None = None
) -> Hosted:
    with contextlib.ExitStack() as stack:
        remarks = None
        if options.call_sites and options.record:
            path = os.path.join(stack.enter_context(Supervisor()).folder, "remarks")
            command, remarks = command.remarking(path), stack.enter_context(gathering_remarks(path))
        with serving(
            command,
            decider,
            advisor,
            include_default=options.include_default,
            timeout=options.timeout,
            max_decisions=options.max_decisions,
            capture=options.capture,
            stdin=stdin,
        ) as compilation:
            episodes = list(converse(compilation, decider, options.record, command.module_name))
    return Hosted(
        compilation.questions, episodes if remarks is None else with_call_sites(episodes, b"".join(remarks))
    )


def converse(
    conversation: Conversation, decider: Decider, record: bool, module_name: Callable[[int], str] = str
) -> Iterator[Episode]:
    """Answers every question. Gives each context's episode, if it is to `record` them."""
    for header, module, context, observations, decisions in answer(conversation, decider, record):
        outputs = decider.take_outputs()
        if decider.growth_limit:  # a replay needs it
            outputs[GROWTH_LIMIT] = np.full((len(decisions), 1), decider.growth_limit, np.float32)
        yield _episode(header, context or module_name(module), observations, decisions, outputs)


def _episode(
    header: Header, context: str, observations: bytearray, decisions: list[Any], outputs: dict[str, Any]
) -> Episode:
    advice = header.advice
    assert advice is not None
    columns = dict(Episode.from_records(np.frombuffer(observations, header.record_dtype)).items())
    columns[advice.name] = np.array(decisions, advice.dtype).reshape(-1, *advice.shape)
    if taken := columns.keys() & outputs.keys():
        raise SpecError(f"the policy's output {min(taken)!r} has the name of a feature; log it under another")
    return Episode(columns | outputs, context=context, advice_spec=advice)


def _serve_twice(command: Driver, decider: Decider, advisor: Advisor, options: HostOptions) -> Hosted:
    """For compilers that send the heuristic's decision in place of a feature: one pass gets each."""
    is_heuristic = isinstance(decider, Heuristic)
    if decider.needs_default and not is_heuristic:
        raise CompilerError(
            f"the policy needs {DEFAULT_FEATURE!r}, which {command.program[-1]} can send only by overwriting "
            f"{_OVERWRITTEN_FEATURE!r}; use LLVM 21 or later"
        )
    with _repeatable_input(command, options.capture) as stdin:
        decider = Heuristic(_OVERWRITTEN_FEATURE) if is_heuristic else decider
        first = _serve(command, decider, advisor, replace(options, include_default=is_heuristic), stdin)
        if not first.episodes:
            return first
        if stdin is not None:
            stdin.seek(0)
        unspoilt = [name for name in first.episodes[0] if name not in (_OVERWRITTEN_FEATURE, DEFAULT_FEATURE)]
        replay = Replay(episode.select(unspoilt) for episode in first.episodes)
        options = replace(options, include_default=not is_heuristic, capture=True)
        second = _serve(command, replay, advisor, options, stdin)
    clean, spoilt = (second, first) if is_heuristic else (first, second)
    episodes = []
    for sound, other in zip(clean.episodes, spoilt.episodes, strict=True):
        # In the order in which a sound compiler sends them.
        repaired = {**other, **sound, DEFAULT_FEATURE: other[_OVERWRITTEN_FEATURE]}
        episodes.append(sound.replace(columns=repaired))
    return Hosted(first.decisions, episodes)


@contextlib.contextmanager
def _repeatable_input(command: Driver, capture: bool) -> Iterator[IO[bytes] | None]:
    if capture or not {"-", "/dev/stdin"} & set(command.sources):
        yield None
        return
    with tempfile.TemporaryFile(buffering=0) as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.seek(0)
        yield copy
