"""Asks a compiler what it can do, by compiling two tiny functions. A fork's version says too little."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from tfutils.errors import CompilerError
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.drivers.quoting import Word
from tfutils.llvm.hosting.advisors import DEFAULT_FEATURE, INLINER, Advisor, advisor_named
from tfutils.llvm.hosting.channel import Compilation
from tfutils.llvm.process.supervisor import CommandFailedError, Supervisor
from tfutils.logging.formats.training_log.header import Header
from tfutils.specs import TensorSpec

# Every heuristic inlines this call.
_MODULE = """\
define internal i32 @callee(i32 %x) {
  %y = mul i32 %x, %x
  ret i32 %y
}
define i32 @caller(i32 %x) {
  %y = call i32 @callee(i32 %x)
  ret i32 %y
}
"""
_TIMEOUT_SECONDS = 60


def advisor_features(compiler: Word | Sequence[Word], advisor: str) -> list[TensorSpec]:
    """The features that this clang, opt or llc sends to the advisor with this name."""
    words = [compiler] if isinstance(compiler, str | os.PathLike) else compiler
    return list(advisor_header(Command(words), advisor_named(advisor)).features)


def advisor_header(command: Command, advisor: Advisor) -> Header:
    """Raises, saying what is needed, if the command's compiler cannot ask this advisor."""
    return _probe(command.program, _directory(command), advisor, False)[0]


@contextlib.contextmanager
def explaining_silence(compilation: Compilation, command: Command) -> Iterator[None]:
    """If the command ends in this block without opening the channel, checks that its compiler could have."""
    try:
        yield
    except CommandFailedError as error:
        if compilation.header is None and error.status > 0:
            advisor_header(command, compilation.advisor)  # it may have refused our flags
        raise
    if compilation.header is None:
        advisor_header(command, compilation.advisor)  # or ignored them


def sends_sound_default(command: Command) -> bool:
    """Before LLVM 21, asking for the heuristic's decision overwrites another feature and leaves it at 0."""
    header, record = _probe(command.program, _directory(command), INLINER, True)
    return bool(record and np.frombuffer(record, header.record_dtype)[DEFAULT_FEATURE].item())


def _directory(command: Command) -> str | None:
    is_relative = any(os.sep in word and not os.path.isabs(word) for word in command.program)
    return command.directory if is_relative else None


@lru_cache(maxsize=64)
def _probe(
    program: tuple[str, ...], directory: str | None, advisor: Advisor, include_default: bool
) -> tuple[Header, bytes | None]:
    reason = "it compiled a test module without asking anything"
    with Supervisor() as scratch:
        source = Path(scratch.folder, "probe.ll")
        source.write_text(_MODULE)
        command = Command([*program, "-O2", source], directory).writing_object(source.with_suffix(".o"))
        try:
            with Compilation(
                command, advisor, include_default=include_default, timeout=_TIMEOUT_SECONDS
            ) as probe:
                first = probe.observe()
            if probe.header is not None:
                return probe.header, first
        except CommandFailedError as error:
            reason = f"on a test module, {error}"
    tool = "opt" if advisor is INLINER else "llc"
    raise CompilerError(
        f"{program[-1]} has no interactive {advisor.name} advisor. That takes clang, clang++ or {tool} from "
        f"LLVM 17 or later; a stock build such as Debian's clang-19 will do. Here, {reason}"
    )
