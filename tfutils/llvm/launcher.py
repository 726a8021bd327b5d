"""What a compiler launcher needs beyond `run`: logs that parallel jobs cannot clash over, and signals."""

import contextlib
import hashlib
import os
import re
import signal
from collections.abc import Iterator
from typing import NoReturn

from tfutils.errors import SpecError
from tfutils.llvm.commands import Command
from tfutils.llvm.supervisor import Signalled
from tfutils.logging import LogWriter
from tfutils.logging.formats import GZIP_SUFFIX, format_named

_PASSED_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
_READABLE_NAME_LENGTH = 150


def is_folder(path: str | None) -> bool:
    return path is not None and (path.endswith(os.sep) or os.path.isdir(path))


def log_in_folder(folder: str, command: Command, format: str | None) -> str:
    """The file for this command's output: its full path made flat, and a hash that keeps such names apart."""
    output = os.path.join(os.path.realpath(os.path.dirname(command.output)), os.path.basename(command.output))
    flat = re.sub(r"[^A-Za-z0-9.+-]+", "_", output)[-_READABLE_NAME_LENGTH:].lstrip("_.-")
    digest = hashlib.sha256(os.fsencode(output)).hexdigest()[:12]
    format = format or "log"
    extension = "".join(format_named(format).extensions[:1]) + GZIP_SUFFIX * format.endswith(GZIP_SUFFIX)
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
def passing_signals() -> Iterator[None]:
    """A signal unwinds the block, which hands it to the compiler, and then ends this process."""

    def unwind(number: int, frame: object) -> None:
        for other in handlers:
            signal.signal(other, lambda *_: None)  # a second signal must not cut the tidying short
        raise Signalled(number)

    handlers = {number: signal.getsignal(number) for number in _PASSED_SIGNALS}
    handlers = {number: handler for number, handler in handlers.items() if handler is not signal.SIG_IGN}
    try:
        for number in handlers:
            signal.signal(number, unwind)
        yield
    except Signalled as signalled:
        die_of(signalled.number)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def die_of(number: int) -> NoReturn:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the compiler's core dump is the one to keep
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)
