"""Keeps a host and its compiler on one core while they talk.

They never run at the same time, and waking a process on another core costs more than a decision does. No core
is ever chosen here: every so often the pair is let go, the kernel places it, and it is held where it landed.
So parallel builds spread out without knowing of each other.

Only the process that is asking is held. A linker that starts on one core crashes if it then finds more.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

_HELD_SECONDS = 0.08
_FREE_SECONDS = 0.002
_QUESTIONS_WORTH_HOLDING_FOR = 4  # in one period


@contextlib.contextmanager
def sharing_a_core(compiler: int, channel: str, questions: Callable[[], int]) -> Iterator[None]:
    """Holds the calling thread, and whichever process under `compiler` has the file `channel` open.

    It does so only while the count of `questions` rises.
    """
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
    if len(allowed) < 2:
        yield
        return
    done, host = threading.Event(), threading.get_native_id()

    def steer() -> None:
        asked = 0
        done.wait(_HELD_SECONDS)
        while not done.wait(_FREE_SECONDS):
            previously, asked = asked, questions()
            is_busy = asked - previously >= _QUESTIONS_WORTH_HOLDING_FOR
            with _held(host, compiler, channel, allowed) if is_busy else contextlib.nullcontext():
                done.wait(_HELD_SECONDS)

    thread = threading.Thread(target=steer, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def _held(host: int, compiler: int, channel: str, allowed: set[int]) -> Iterator[None]:
    older = set(_tasks(os.getpid()))
    before: dict[int, set[int]] = {}
    core: set[int] = set()
    with contextlib.suppress(OSError, IndexError):  # the compiler may have just ended
        compiling = [task for task in _tasks(compiler) if _has_open(task, channel)]
        core = {_last_core(compiling[-1])}
        for task in (host, *compiling):
            before[task] = os.sched_getaffinity(task)
            os.sched_setaffinity(task, core)
    try:
        yield
    finally:
        for task, cores in before.items():
            with contextlib.suppress(OSError):
                os.sched_setaffinity(task, cores)
        # A thread or a process that was started during the hold has inherited it, and may have passed it on.
        while newer := [task for task in _tasks(os.getpid()) if task not in older]:
            older.update(newer)
            for task in newer:
                with contextlib.suppress(OSError):
                    if os.sched_getaffinity(task) == core:
                        os.sched_setaffinity(task, allowed)


def _tasks(process: int) -> list[int]:
    """The threads of a process and then of its descendants."""
    family, tasks = [process], []
    for member in family:
        with contextlib.suppress(OSError):
            for task in os.listdir(f"/proc/{member}/task"):
                tasks.append(int(task))
                with contextlib.suppress(OSError):
                    family += map(int, _read(f"/proc/{member}/task/{task}/children").split())
    return tasks


def _has_open(task: int, path: str) -> bool:
    return any(os.readlink(entry) == path for entry in os.scandir(f"/proc/{task}/fd"))


def _last_core(task: int) -> int:
    fields_after_name = _read(f"/proc/{task}/stat").rpartition(b")")[2].split()
    return int(fields_after_name[36])


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
