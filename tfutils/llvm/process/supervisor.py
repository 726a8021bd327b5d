"""Processes and scratch files that cannot outlive us, not even after `kill -9`.

A compiler whose host has gone spins forever, and it is often a grandchild. So it gets a process group of its
own, and a small shell waits on a pipe from us: if the pipe closes, the shell ends the group and tidies up.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import IO, Any

from tfutils.errors import CompilerError
from tfutils.llvm.process.command import Command

# SIGTERM comes first, because on it a compiler removes its half-written output.
_GRACE_SECONDS = 1
_WATCHDOG = f"""
while read -r line; do group=$line; done
[ -n "$group" ] && kill -TERM "-$group" || group=
rm -rf "$0"
[ -n "$group" ] && sleep {_GRACE_SECONDS} && kill -KILL "-$group"
"""
_SHOWN_OUTPUT_BYTES = 8000

type _Start = SimpleQueue[subprocess.Popen[bytes] | Exception]


class CommandFailedError(CompilerError):
    """A command ended with a failure. `status` is negative for a signal; `output` is what was captured."""

    def __init__(self, program: str, status: int, output: str) -> None:
        super().__init__(program, status, output)
        self.program, self.status, self.output = program, status, output

    def __str__(self) -> str:
        ending = f"exited with status {self.status}" if self.status > 0 else f"died of signal {-self.status}"
        return f"{self.program} {ending}" + (f":\n{self.output.rstrip()}" if self.output else "")


class Signalled(BaseException):
    """Raised from a signal handler, it passes that signal on to the supervised processes."""

    def __init__(self, number: int) -> None:
        self.number = number


class Supervisor:
    """Owns a scratch `folder`, and runs one command at a time."""

    def __init__(self) -> None:
        self.folder = os.path.abspath(tempfile.mkdtemp(prefix="tfutils-"))
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")},
            bufsize=0,
            start_new_session=True,
        )
        self._process: subprocess.Popen[bytes] | None = None
        self._starting, self._is_closed = threading.Lock(), False
        self._output = os.path.join(self.folder, "output")

    def start(
        self,
        command: Command,
        *,
        timeout: float | None = None,
        capture: bool = True,
        stdin: IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
        on_exit: Callable[[], object] = lambda: None,
    ) -> int:
        """Gives the process id. `capture` keeps the output for `finish` to put in its error."""
        self._program, self._timeout, self._timed_out = command.program[-1], timeout, False

        def launch() -> subprocess.Popen[bytes]:
            with open(self._output, "wb") as output:
                return subprocess.Popen(
                    command.words,
                    cwd=command.directory,
                    env=command.environment and {**os.environ, **command.environment},
                    stdin=stdin or (subprocess.DEVNULL if capture else None),
                    stdout=stdout or (output if capture else None),
                    stderr=output if capture else None,
                    close_fds=capture,  # Make's job server and `<(...)` are inherited descriptors
                    start_new_session=True,
                )

        self._process, self._exited = None, threading.Event()
        started: _Start = SimpleQueue()
        threading.Thread(target=self._attend, args=(launch, started, on_exit), daemon=True).start()
        if isinstance(process := started.get(), Exception):
            raise command.cannot_run(process) if isinstance(process, OSError) else process
        if timeout is not None:
            threading.Thread(target=self._enforce, args=(process, self._exited, timeout), daemon=True).start()
        return process.pid

    def finish(self) -> None:
        """Waits for the command, and raises unless it succeeded."""
        assert self._process is not None
        self._exited.wait()
        status, self._process = self._process.returncode, None
        self._watch("")
        if status != 0 and self._timed_out:
            raise CompilerError(f"{self._program} was stopped at the timeout of {self._timeout:g} s")
        if status != 0:
            with open(self._output, "rb") as output:
                shown = output.read(_SHOWN_OUTPUT_BYTES) + (b"\n..." if output.read(1) else b"")
            raise CommandFailedError(self._program, status, shown.decode(errors="replace"))

    def run(self, command: Command, timeout: float | None = None) -> str:
        """Runs a command to its end, and gives its standard output."""
        with open(os.path.join(self.folder, "standard-output"), "x+b") as stdout:
            os.unlink(stdout.name)
            self.start(command, timeout=timeout, stdout=stdout)
            self.finish()
            stdout.seek(0)
            return stdout.read().decode(errors="replace")

    def run_words(self, words: Sequence[str], directory: str | None) -> str:
        return self.run(Command(words, directory))

    def close(self, cause: BaseException | None = None) -> None:
        with self._starting:
            process, self._is_closed = self._process, True
        if process:
            number = signal.SIGINT if isinstance(cause, KeyboardInterrupt) else signal.SIGTERM
            _stop(process, self._exited, cause.number if isinstance(cause, Signalled) else number)
        self._process = None
        if self._watchdog.returncode is None:
            shutil.rmtree(self.folder, ignore_errors=True)
            self._watchdog.kill()
            self._watchdog.communicate()

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(self, kind: Any, cause: BaseException | None, traceback: Any) -> None:
        self.close(cause)

    def _watch(self, group: str) -> None:
        assert self._watchdog.stdin is not None
        self._watchdog.stdin.write(f"{group}\n".encode())

    def _attend(
        self, launch: Callable[[], subprocess.Popen[bytes]], started: _Start, on_exit: Callable[[], object]
    ) -> None:
        """In a thread of its own, where no signal handler can come between the start and the note of it."""
        with self._starting:
            try:
                if self._is_closed:
                    raise CompilerError(f"{self._program} was not started, as its job has ended")
                process = launch()
                self._watch(str(process.pid))
            except Exception as error:
                started.put(error)
                return
            self._process = process
        started.put(process)
        if process.wait() != 0:
            _signal_group(process, signal.SIGKILL)  # a killed driver leaves its `-cc1` behind
        on_exit()
        self._exited.set()

    def _enforce(self, process: subprocess.Popen[bytes], exited: threading.Event, timeout: float) -> None:
        if not exited.wait(min(timeout, threading.TIMEOUT_MAX)):
            self._timed_out = True
            _stop(process, exited, signal.SIGTERM)


def _stop(process: subprocess.Popen[bytes], exited: threading.Event, number: int) -> None:
    if not exited.is_set():
        _signal_group(process, number)
        exited.wait(_GRACE_SECONDS)
    _signal_group(process, signal.SIGKILL)
    exited.wait()


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
