"""Logs that the parallel jobs of a build cannot clash over."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator

from tfutils.errors import SpecError
from tfutils.llvm.commands import Command
from tfutils.logging import LogWriter
from tfutils.logging.writing import output_format

_READABLE_NAME_LENGTH = 150


def is_folder(path: str | None) -> bool:
    return path is not None and (path.endswith(os.sep) or os.path.isdir(path))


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
