"""The one place that imports TensorFlow: late, and without its start-up chatter."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_loaded_at_forks: list[bool] = []
os.register_at_fork(after_in_child=lambda: _loaded_at_forks.append("tensorflow" in sys.modules))


def tensorflow_was_forked() -> bool:
    """Whether this process has inherited TensorFlow, without its threads."""
    return any(_loaded_at_forks)


@cache
def import_tensorflow() -> Any:
    """The `tensorflow` module. Set TF_CPP_MIN_LOG_LEVEL yourself to hear from it."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") != "3" or "tensorflow" in sys.modules:
        import tensorflow

        return tensorflow

    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with without_stderr():  # some lines are written before that setting is read
        import tensorflow
    tensorflow.get_logger().setLevel("ERROR")
    return tensorflow


@contextmanager
def without_stderr() -> Iterator[None]:
    """Only the descriptor stops what TensorFlow writes from C++."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
