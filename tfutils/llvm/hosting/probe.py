"""Asks a compiler what it can do, by compiling two tiny functions. A fork's version says too little."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from tfutils.errors import CompilerError
from tfutils.llvm.drivers import Driver, driver_for
from tfutils.llvm.hosting.advisors import DEFAULT_FEATURE, INLINER, Advisor, advisor_named
from tfutils.llvm.hosting.channel import Compilation
from tfutils.llvm.hosting.protocol import layout_of
from tfutils.llvm.process.command import Word
from tfutils.llvm.process.supervisor import CommandFailedError, Supervisor

if TYPE_CHECKING:
    from tfutils.logging.formats.training_log.header import Header
    from tfutils.specs import TensorSpec

_TIMEOUT_SECONDS = 60
_FIRST_SOUND_LLVM = 21


def advisor_features(compiler: Word | Sequence[Word], advisor: str) -> list[TensorSpec]:
    """The features that this clang, opt, llc or rustc sends to the advisor with this name."""
    command = driver_for([compiler] if isinstance(compiler, str | os.PathLike) else compiler)
    header = advisor_header(command, advisor_named(advisor))
    if header is None:
        raise CompilerError(f"{command.program[-1]} compiles no source; ask the clang of its version")
    return list(header.features)


def advisor_header(command: Driver, advisor: Advisor) -> Header | None:
    """Raises, saying what is needed, if the command's compiler cannot ask this advisor. None for a linker."""
    return _probe(command, advisor, False, None)[0]


@contextlib.contextmanager
def explaining_silence(compilation: Compilation, command: Driver) -> Iterator[None]:
    """If the command ends in this block without opening the channel, checks that its compiler could have."""
    try:
        yield
    except CommandFailedError as error:
        if not compilation.header_line and error.status > 0:
            advisor_header(command, compilation.advisor)  # it may have refused our flags
        raise
    if not compilation.header_line:
        advisor_header(command, compilation.advisor)  # or ignored them


def sends_sound_default(command: Driver, timeout: float | None = None) -> bool:
    """Before LLVM 21, asking for the heuristic's decision overwrites another feature and leaves it at 0."""
    header, record = _probe(command, INLINER, True, timeout)
    if header is None:
        return command.llvm_version() >= _FIRST_SOUND_LLVM
    start, end, _ = layout_of(header)[2].get(DEFAULT_FEATURE, (0, 0, ""))
    return any((record or b"")[start:end])


def _probe(
    command: Driver, advisor: Advisor, include_default: bool, timeout: float | None
) -> tuple[Header | None, bytes | None]:
    if command.links_bitcode():
        return None, None
    is_relative = any(os.sep in word and not os.path.isabs(word) for word in command.program)
    directory = command.directory if is_relative else None
    return _ask(
        type(command), command.program, directory, advisor, include_default, timeout or _TIMEOUT_SECONDS
    )


@lru_cache(maxsize=64)
def _ask(
    kind: type[Driver],
    program: tuple[str, ...],
    directory: str | None,
    advisor: Advisor,
    include_default: bool,
    timeout: float,
) -> tuple[Header, bytes | None]:
    reason = "it compiled a test module without asking anything"
    with Supervisor() as scratch:
        command = kind(program, [], directory).probe(scratch.folder)
        try:
            with Compilation(command, advisor, include_default=include_default, timeout=timeout) as probe:
                first = probe.observe()
            if probe.header is not None:
                return probe.header, first
        except CommandFailedError as error:
            reason = f"on a test module, {error}"
    tool = "opt" if advisor.inlines else "llc"
    raise CompilerError(
        f"{program[-1]} has no interactive {advisor.name} advisor. That takes clang, rustc or {tool} from "
        f"LLVM 17 or later; a stock build such as Debian's clang-19 will do. Here, {reason}"
    )
