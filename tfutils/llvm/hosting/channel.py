"""A running compiler, and the two FIFOs through which it asks and is answered.

We hold both ends of both FIFOs, so no `open` ever blocks, a command may open them any number of times, and
the compiler never meets the end of its replies, on which it would spin.
"""

import contextlib
import os
from typing import IO, Any

from tfutils.llvm.drivers import Driver
from tfutils.llvm.hosting.advisors import DEFAULT_FLAG, GROWTH_FLAG, Advisor
from tfutils.llvm.hosting.protocol import Conversation
from tfutils.llvm.process.supervisor import Supervisor


class Compilation(Conversation):
    """Starts the command. `observe` raises if it fails."""

    def __init__(
        self,
        command: Driver,
        advisor: Advisor,
        *,
        include_default: bool = False,
        growth_limit: float | None = None,
        timeout: float | None = None,
        max_decisions: int | None = None,
        capture: bool = True,
        stdin: IO[bytes] | None = None,
    ) -> None:
        with contextlib.ExitStack() as stack:
            self._supervisor = stack.enter_context(Supervisor())
            base = os.path.join(self._supervisor.folder, "channel")
            self.replies_path = os.path.realpath(f"{base}.in")
            os.mkfifo(f"{base}.in")
            os.mkfifo(f"{base}.out")
            replies = stack.enter_context(open(f"{base}.in", "r+b", buffering=0))
            keep_open = stack.enter_context(open(f"{base}.out", "r+b", buffering=0))
            questions = stack.enter_context(open(f"{base}.out", "rb", buffering=1 << 16))
            super().__init__(advisor, questions, replies.write, self._supervisor.finish, max_decisions)
            flags = [advisor.enabling_flag, f"{advisor.channel_flag}={base}"]
            flags += [DEFAULT_FLAG] * include_default + [f"{GROWTH_FLAG}={growth_limit}"] * bool(growth_limit)
            self.pid = self._supervisor.start(
                command.asking(flags, advisor.inlines, self._supervisor.folder),
                timeout=timeout,
                capture=capture,
                stdin=stdin,
                on_exit=keep_open.close,
            )
            self._files = stack.pop_all()

    def __enter__(self) -> Compilation:
        return self

    def __exit__(self, kind: Any, cause: BaseException | None, traceback: Any) -> None:
        self._supervisor.close(cause)  # first, or the compiler would meet the end of its replies
        self._files.close()
