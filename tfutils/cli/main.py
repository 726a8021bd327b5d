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
from typing import Any

from tfutils.errors import TFUtilsError
from tfutils.lazy import collecting_nothing

COMMANDS = {
    "eval": "evaluate a model on logged events",
    "inspect": "describe a model and write spec files for it",
    "validate": "check that a model has what its kind needs",
    "convert": "convert logs between formats",
    "show": "print a log as a table",
    "stats": "summarise the features of logs",
    "run": "run a compiler with a model making its decisions",
    "collect": "compile a corpus and write training data",
    "compare": "compare policies with the plain build of a corpus",
    "train": "train an inlining policy that makes a program smaller",
    "explain": "say why a policy decides as it does",
}
_EXAMPLES = {
    "eval": "policy/ held-out.tfrecord --json",
    "inspect": "policy/ --write-specs specs/",
    "validate": "policy/ --kind inliner --compiler clang-22",
    "convert": "run.log -o run.parquet",
    "show": "run.log --select callee_users,inlining_decision",
    "stats": "logs/ --html stats.html",
    "run": "--model builtin:cxx-size -- clang++-22 -Oz -c a.cc",
    "collect": "build/ --call-sites -o data.tfrecord",
    "compare": "build/ --model old/ --model new/ --html report.html",
    "train": "build/ --program app -o policy/",
    "explain": "policy/ run.log --event 0 --html why.html",
}
_HOSTS = {"run", "collect", "compare", "train"}  # they start other programs, which get our environment


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *ignored: Any) -> None:
        from importlib.metadata import version  # it would add a sixth to every command's start

        print(f"tfutils {version('tfutils')}")
        parser.exit()


class _PlainFormatter(argparse.HelpFormatter):
    def _set_color(self, color: bool) -> None:
        pass


class _Parser(argparse.ArgumentParser):
    def _get_validation_formatter(self) -> argparse.HelpFormatter:
        """To check a help text, argparse would load what finds the terminal's size and colours: 15 ms."""
        return _PlainFormatter(self.prog, width=80)


def main(argv: Sequence[str] | None = None) -> int:
    # Nothing needs tidying yet, and an extension module that is loading would make an ImportError of Ctrl-C.
    with _handling(signal.SIGINT, signal.SIG_DFL):
        command, arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    try:
        # `run` passes signals on to its compiler instead.
        with contextlib.nullcontext() if arguments.subcommand == "run" else _signals_as_exit():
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


def _parse(words: list[str]) -> tuple[ModuleType, argparse.Namespace]:
    parser = _Parser(prog="tfutils", description="Run and log machine-learned compiler heuristics.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(prog="tfutils", dest="subcommand", metavar="COMMAND", required=True)
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  tfutils {name} {_EXAMPLES[name]}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if words[:1] == [name]:
            command = _import_command(name)
            command.add_arguments(subparser)
            words = getattr(command, "prepare", list)(words)
    arguments = parser.parse_args(words)
    return command, arguments


def _import_command(name: str) -> ModuleType:
    if name not in _HOSTS:
        # We use no BLAS, and its threads slow NumPy's import.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # a last collection would only delay the exit
    with collecting_nothing():
        return import_module(f"tfutils.cli.{name}")


@contextlib.contextmanager
def _handling(number: int, handler: Any) -> Iterator[None]:
    earlier = signal.getsignal(number)
    if earlier != signal.SIG_IGN:  # nohup's choice stands
        signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)


@contextlib.contextmanager
def _signals_as_exit() -> Iterator[None]:
    """So that Ctrl-C, `kill`, `timeout` and a closed terminal leave no partial file and no traceback."""
    endings: list[BaseException] = []

    def end(number: int, frame: object) -> None:
        endings.append(KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number))
        raise endings[-1]

    with _handling(signal.SIGINT, end), _handling(signal.SIGTERM, end), _handling(signal.SIGHUP, end):
        try:
            yield
        finally:
            if endings:  # a library may have made another error of it
                raise endings[0]
