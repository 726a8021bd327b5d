"""Where builds run: processes on this machine, or a Dask cluster."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from multiprocessing import Pipe
from typing import Any

import loky

from tfutils.errors import CompilerError, SpecError
from tfutils.llvm.process.lean_imports import starting_lean


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """The workers of the Dask scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise SpecError("a scheduler needs Dask: pip install distributed") from None
    try:
        client: Any = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise CompilerError(f"cannot reach the Dask scheduler: {error}") from None
    with client:
        executor = client.get_executor(pure=False)
        # A task's result goes to each worker once, and unlike scattered data is made again if it is lost.
        executor.share = lambda payload: client.submit(bytes, payload)
        yield executor


@contextlib.contextmanager
def local_executor(jobs: int | None) -> Iterator[tuple[Executor, int]]:
    """Gives the pool and its size. Loky needs no `__main__` guard, and can send lambdas."""
    count = jobs or loky.cpu_count()
    lifeline, held_end = Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(count, initializer=_begin, initargs=(lifeline,))
    with lifeline, held_end, pool:
        try:
            yield pool, count
        except BaseException:
            held_end.close()  # or the pool would wait for every compiler that has started
            raise


def _begin(lifeline: Any) -> None:
    """A worker ends when its parent closes the pipe or dies. The supervisors then stop its compilers."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the parent's business
    threading.Thread(target=watch, daemon=True).start()
    with starting_lean():
        import tfutils.llvm.corpus.building.builds  # noqa: F401
