"""How a launcher passes signals down to its compiler, and the compiler's death up to the build."""

import contextlib
import signal
from collections.abc import Iterator
from typing import NoReturn

from tfutils.llvm.process.supervisor import Signalled

_PASSED_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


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
