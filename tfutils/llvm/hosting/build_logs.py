"""The files of one job of a build: a log that no other job can clash with, and no object without it."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator

from tfutils.errors import SpecError
from tfutils.llvm.corpus.checkpoints import stamp
from tfutils.llvm.drivers.commands import Command
from tfutils.llvm.process.supervisor import CommandFailedError
from tfutils.logging import LogWriter
from tfutils.logging.writing import output_format

_READABLE_NAME_LENGTH = 150


def log_in_folder(folder: str, command: Command, format: str | None) -> str:
    """The file for this command's output: its full path made flat, and a hash that keeps such names apart."""
    output = os.path.join(os.path.realpath(os.path.dirname(command.output)), os.path.basename(command.output))
    flat = re.sub(r"[^A-Za-z0-9.+-]+", "_", output)[-_READABLE_NAME_LENGTH:].lstrip("_.-")
    digest = hashlib.sha256(os.fsencode(output)).hexdigest()[:12]
    _, extension = output_format(folder, format or "log")
    return os.path.join(folder, f"{flat}-{digest}{extension}")


@contextlib.contextmanager
def claimed_log(path: str, format: str | None, overwrite: bool) -> Iterator[LogWriter]:
    """The name is taken before the compiler starts, so of two jobs that want it, one fails at once."""
    claims = not overwrite and path != "-" and (os.path.isfile(path) or not os.path.exists(path))
    if claims:
        try:
            open(path, "x").close()
        except FileExistsError:
            raise SpecError(
                f"{path} exists. Pass --overwrite, or --log FOLDER/ for one log for each output of a build"
            ) from None
    try:
        with LogWriter(path, format, atomic=True) as writer:
            yield writer
    except BaseException:
        if claims:
            os.unlink(path)
        raise


@contextlib.contextmanager
def no_output_on_failure(command: Command) -> Iterator[None]:
    """If we fail after the compiler has succeeded, Make must not take the output for finished."""
    output = command.output
    before = stamp(output)
    try:
        yield
    except BaseException as error:
        is_the_compilers_own = isinstance(error, CommandFailedError) and not error.output
        is_new = os.path.isfile(output) and not os.path.islink(output) and stamp(output) != before
        if is_new and not is_the_compilers_own and output not in map(command.path, command.sources):
            os.unlink(output)
        raise
