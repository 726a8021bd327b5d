"""`tfutils run`. It stands before every step of a build, so a command that asks nothing loads nothing."""

import argparse
import os
import signal
from typing import TYPE_CHECKING, NoReturn

from tfutils.cli.policy_options import MODEL_HELP, add_policy_options, load_model
from tfutils.errors import ModelError, SpecError
from tfutils.lazy import collecting_nothing
from tfutils.llvm.drivers import Driver, driver_for
from tfutils.llvm.process.lean_imports import starting_lean

if TYPE_CHECKING:
    from tfutils.llvm.hosting.remembered import RememberedModel

_PASSED_ON = (
    "log",
    "replay",
    "format",
    "overwrite",
    "advisor",
    "seed",
    "timeout",
    "max_decisions",
    "call_sites",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMPILER ARGS..."
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--model", metavar="MODEL", help=f"{MODEL_HELP} (default: the inliner's own heuristic)"
    )
    source.add_argument(
        "--replay", metavar="LOG", help="repeat the decisions of a log, or of a --log FOLDER/"
    )
    add_policy_options(parser)
    parser.add_argument("--log", metavar="FILE", help="where to log; FOLDER/ takes one log for each output")
    parser.add_argument("--call-sites", action="store_true", help="also log each caller, callee and location")
    parser.add_argument("--format", help="the log's format (default: by its extension; in a folder, log)")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing --log FILE")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, help="clang, opt, llc, lld or rustc, with arguments"
    )


def run(arguments: argparse.Namespace) -> int:
    words = arguments.command[arguments.command[:1] == ["--"] :]
    if not words:
        raise SpecError("no compiler is given; write: tfutils run [options] -- COMPILER ARGS...")
    command = driver_for(words)
    if not command.may_ask():
        _become(command)
    remembered = _remembered_model(arguments)
    if remembered and remembered.stands_alone:
        return remembered.launch(command, arguments.advisor, arguments.timeout, arguments.max_decisions)
    with starting_lean():
        from tfutils.llvm.hosting.launcher import launch

        model = remembered.model if remembered else load_model(arguments.model, arguments)
    files = [] if model is None else [os.path.join(model.path, name) for name in model.files]
    files += filter(None, [arguments.featurizer])
    return launch(command, model, files, **{name: getattr(arguments, name) for name in _PASSED_ON})


def _remembered_model(arguments: argparse.Namespace) -> RememberedModel | None:
    needs_more = arguments.log, arguments.featurizer, arguments.seed, arguments.call_sites or None
    if arguments.model is None or any(option is not None for option in needs_more):
        return None
    with collecting_nothing():
        from tfutils.llvm.hosting.remembered import RememberedModel
        from tfutils.model.folder import load_files

    try:
        files = load_files(arguments.model)
    except ModelError:  # it may name a Python function
        return None
    return RememberedModel(files)


def _become(command: Driver) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that would be inherited
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command.words[0], command.words)
    except OSError as error:
        raise command.cannot_run(error) from None
