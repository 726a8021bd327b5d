"""`tfutils run`. It stands before every step of a build, so a command that asks nothing loads nothing."""

import argparse
import contextlib
import os
import re
import signal
from typing import TYPE_CHECKING, NoReturn

from tfutils.cli.policy_options import add_policy_options, load_model
from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.process.lean_imports import starting_lean

if TYPE_CHECKING:
    from tfutils.llvm.hosting.policies import Policy

# Tells a compiler under another name, with nothing to compile, from `make` and the like.
_SUITS_A_COMPILER = re.compile(r"-(?:[ocEv]|-version|-?print|dump)|.*\.[oas]$")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMPILER ARGS..."
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", metavar="DIR", help="the policy (default: the inliner's own heuristic)")
    source.add_argument(
        "--replay", metavar="LOG", help="repeat the decisions of a log, or of a --log FOLDER/"
    )
    add_policy_options(parser)
    parser.add_argument("--log", metavar="FILE", help="where to log; FOLDER/ takes one log for each output")
    parser.add_argument("--format", help="the log's format (default: by its extension; in a folder, log)")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing --log FILE")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, help="clang, clang++, opt or llc, with arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    words = arguments.command[arguments.command[:1] == ["--"] :]
    if not words:
        raise SpecError("no compiler is given; write: tfutils run [options] -- COMPILER ARGS...")
    command = Command(words)
    if not command.name and not command.sources and not any(map(_SUITS_A_COMPILER.match, words[1:])):
        raise SpecError(
            f"`{command}` is not a compiler's command. To use a policy in a build, put `tfutils run ... --` "
            "before the compiler, as in CC or CMAKE_CXX_COMPILER_LAUNCHER"
        )
    try:
        if not command.may_ask():
            _become(command)
    except OSError as error:
        raise CompilerError(f"cannot run {words[0]}: {error.strerror}") from None
    with starting_lean():
        import tfutils.llvm.hosting.host  # noqa: F401

        model = load_model(arguments.model, arguments)
    return _host(command, model, arguments)


def _become(command: Command) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command.words[0], command.words)


def _host(command: Command, model: "Policy", arguments: argparse.Namespace) -> int:
    from tfutils.llvm.hosting.build_logs import no_output_on_failure
    from tfutils.llvm.process.signals import die_of, passing_signals
    from tfutils.llvm.process.supervisor import CommandFailedError
    from tfutils.logging.writing import is_folder

    has_a_log_for_each_output = any(path and is_folder(path) for path in (arguments.log, arguments.replay))
    status = 0
    with passing_signals():
        for part in command.per_source() if has_a_log_for_each_output else [command]:
            try:
                with no_output_on_failure(part):
                    _compile(part, model, arguments)
            except CommandFailedError as error:
                if error.output:  # not the run that the user saw
                    raise
                if error.status < 0:
                    die_of(-error.status)
                status = status or error.status
    return status


def _compile(command: Command, policy: "Policy", arguments: argparse.Namespace) -> None:
    from tfutils.llvm.hosting import host
    from tfutils.llvm.hosting.build_logs import claimed_log, log_in_folder
    from tfutils.llvm.hosting.replay import Replay
    from tfutils.logging.writing import is_folder

    replay, log, overwrite = arguments.replay, arguments.log, arguments.overwrite
    if replay is not None:
        policy = Replay(log_in_folder(replay, command, arguments.format) if is_folder(replay) else replay)
    if log is not None and is_folder(log):
        os.makedirs(log, exist_ok=True)
        log, overwrite = log_in_folder(log, command, arguments.format), True  # it is rebuilt with its output
    with contextlib.nullcontext() if log is None else claimed_log(log, arguments.format, overwrite) as writer:
        for episode in host.run(
            command,
            policy,
            advisor=arguments.advisor,
            seed=arguments.seed,
            timeout=arguments.timeout,
            max_decisions=arguments.max_decisions,
            record=writer is not None,
        ):
            assert writer is not None
            writer.write(episode)
