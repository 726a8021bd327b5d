"""Keeps a host and its compiler on one core while they talk.

They never run at the same time, and waking a process on another core costs more than a decision does. No core
is ever chosen here: every so often the pair is let go, the kernel places it, and it is held where it landed.
So parallel builds spread out without knowing of each other.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

_HELD_SECONDS = 0.08
_FREE_SECONDS = 0.002
_QUESTIONS_WORTH_HOLDING_FOR = 4  # in one period


@contextlib.contextmanager
def sharing_a_core(compiler: int, questions: Callable[[], int]) -> Iterator[None]:
    """Applies to the calling thread and the process `compiler`, while the count of `questions` rises."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    if len(allowed) < 2:
        yield
        return
    done = threading.Event()
    thread = threading.Thread(
        target=_steer, args=(threading.get_native_id(), compiler, allowed, questions, done), daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _steer(
    host: int, compiler: int, allowed: set[int], questions: Callable[[], int], done: threading.Event
) -> None:
    asked = 0
    before: dict[int, set[int]] = {}
    while not done.wait(_HELD_SECONDS):
        _release(before, host, compiler, allowed)
        previously, asked = asked, questions()
        if asked - previously >= _QUESTIONS_WORTH_HOLDING_FOR and not done.wait(_FREE_SECONDS):
            with contextlib.suppress(OSError):  # the compiler may have just ended
                family = _family(compiler)
                core = _last_core(family[-1])
                for task in (host, *family):
                    before[task] = os.sched_getaffinity(task)
                    os.sched_setaffinity(task, {core})
    _release(before, host, compiler, allowed)


def _release(before: dict[int, set[int]], host: int, compiler: int, allowed: set[int]) -> None:
    # A process that was started during the hold has inherited it.
    for task in (host, *_family(compiler)) if before else ():
        with contextlib.suppress(OSError):
            os.sched_setaffinity(task, before.get(task) or before.get(compiler, allowed))
    before.clear()


def _family(process: int) -> list[int]:
    """A process and then its descendants. The last one does the compiling."""
    family = [process]
    for member in family:
        with contextlib.suppress(OSError):
            family += map(int, Path(f"/proc/{member}/task/{member}/children").read_bytes().split())
    return family


def _last_core(process: int) -> int:
    fields_after_name = Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    return int(fields_after_name[36])
