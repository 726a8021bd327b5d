"""What a fork does to an evaluator.

TensorFlow's threads do not survive one, and it would wait for them forever. So a forked child whose parent
had TensorFlow loaded hands that work to a new interpreter.
"""

import os
import pickle
import random
import sys
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakSet, finalize

from tfutils.errors import EvaluationError, TFUtilsError
from tfutils.quiet_tensorflow import tensorflow_was_forked

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from tfutils.model.engines.forks import serve; serve()"


class Branching(Protocol):
    forks: int  # how many children it has had, which tells siblings apart

    def branch_off(self) -> None:
        """Called in a new child."""


watched: WeakSet[Branching] = WeakSet()


def branch_seed(seed: int, forks: int) -> int:
    """Leaves the parent's draws, and each sibling's, in a way that a seed still repeats."""
    return random.Random(f"{seed} {forks}").getrandbits(64)


def with_live_tensorflow(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, or where TensorFlow cannot run, a stand-in for a copy of it that can."""
    return _Elsewhere(function) if tensorflow_was_forked() else function


class _Elsewhere:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._process: Any = None

    def __call__(self, *arguments: Any) -> Any:
        import subprocess

        import cloudpickle

        message = cloudpickle.dumps(arguments)
        if self._process is None:
            message = cloudpickle.dumps(self._function) + message
            command = [sys.executable, "-c", _SERVE, *sys.path]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            finalize(self, _stop, self._process, os.getpid())
        try:
            self._process.stdin.write(message)
            self._process.stdin.flush()
            error, answer = pickle.load(self._process.stdout)
        except BaseException as problem:
            self._process.kill()  # or a later call would be given this one's answer
            if isinstance(problem, OSError | EOFError | pickle.UnpicklingError):
                raise EvaluationError("the process that runs TensorFlow after a fork has ended") from None
            raise
        if error:
            raise error
        return answer


def serve() -> None:
    """The other end: reads a function, then answers calls of it until its input ends."""
    requests, answers = sys.stdin.buffer, open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # whatever a featurizer prints must not mix with the answers
    function = pickle.load(requests)
    while requests.peek(1):  # type: ignore[union-attr]
        try:
            outcome = None, function(*pickle.load(requests))
        except TFUtilsError as error:
            outcome = error, None  # type: ignore[assignment]
        pickle.dump(outcome, answers)
        answers.flush()


def _stop(process: Any, owner: int) -> None:
    if os.getpid() == owner:
        process.kill()
        process.communicate()


def _in_parent() -> None:
    for engine in watched:
        engine.forks += 1


def _in_child() -> None:
    for engine in watched:
        engine.branch_off()


os.register_at_fork(after_in_parent=_in_parent, after_in_child=_in_child)
