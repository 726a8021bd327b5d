"""Finds the subcommand, imports only its module, and turns our errors into one message.

A subcommand's module has `add_arguments(parser)` and `run(arguments) -> exit status`. It may have
`prepare(words) -> words`, for a command line that argparse would misread.
"""

import argparse
import atexit
import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from types import ModuleType

from tfutils.errors import TFUtilsError

COMMANDS = {
    "eval": "evaluate a model on logged events",
    "inspect": "describe a SavedModel and write spec files for it",
    "validate": "check that a model has what its kind needs",
    "convert": "convert logs between formats",
    "show": "print a log as a table",
    "stats": "summarise the features of logs",
    "run": "run a compiler with a model making its decisions",
    "collect": "compile a corpus and write training data",
    "compare": "compare policies with the plain build of a corpus",
}
_HOSTS = {"run", "collect", "compare"}  # they start other programs, which get our environment


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="tfutils", description="Run and log machine-learned compiler heuristics."
    )
    subparsers = parser.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if words[:1] == [name]:
            command = _import_command(name)
            command.add_arguments(subparser)
            words = getattr(command, "prepare", list)(words)
    arguments = parser.parse_args(words)
    try:
        # `run` passes signals on to its compiler instead.
        with contextlib.nullcontext() if arguments.subcommand == "run" else _termination_as_exit():
            status: int = command.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (TFUtilsError, OSError) as error:
        print(f"tfutils {arguments.subcommand}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _import_command(name: str) -> ModuleType:
    if name not in _HOSTS:
        os.environ.setdefault(
            "OPENBLAS_NUM_THREADS", "1"
        )  # we use no BLAS, and its threads slow NumPy's import
    atexit.register(gc.freeze)  # a last collection would only delay the exit
    gc.disable()  # imports make many objects, and all of them stay
    try:
        return import_module(f"tfutils.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def _termination_as_exit() -> Iterator[None]:
    """So that `kill`, `timeout` and a closed terminal leave no partial file."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
                signal.signal(number, lambda number, frame: sys.exit(128 + number))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
