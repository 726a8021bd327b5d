"""What a build expects of any job: its status, its dependency file, and no output after a failure."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator

from tfutils.llvm.drivers import Driver
from tfutils.llvm.drivers.dependency_files import add_prerequisites
from tfutils.llvm.process.signals import die_of, passing_signals
from tfutils.llvm.process.supervisor import CommandFailedError


def run_job(parts: Iterable[Driver], compile_one: Callable[[Driver], object]) -> int:
    """Gives the compiler's status, or dies as it did."""
    status = 0
    with passing_signals():
        for part in parts:
            try:
                with _no_output_on_failure(part):
                    compile_one(part)
            except CommandFailedError as error:
                if error.output:  # not the run that the user saw
                    raise
                if error.status < 0:
                    die_of(-error.status)
                status = status or error.status
    return status


def add_dependencies(command: Driver, files: Iterable[str]) -> None:
    present = [os.path.abspath(file) for file in files if os.path.isfile(file)]
    for part in command.per_source():
        for rules in part.dependency_files:
            add_prerequisites(rules, present)


@contextlib.contextmanager
def _no_output_on_failure(command: Driver) -> Iterator[None]:
    """If we fail after the compiler has succeeded, Make must not take the output for finished."""

    def written() -> int | None:
        return os.stat(output).st_ctime_ns if os.path.isfile(output) and not os.path.islink(output) else None

    output = command.output
    before = written()
    try:
        yield
    except BaseException as error:
        is_the_compilers_own = isinstance(error, CommandFailedError) and not error.output
        is_new = written() not in (None, before)
        if is_new and not is_the_compilers_own and output not in map(command.path, command.sources):
            os.unlink(output)
        raise
