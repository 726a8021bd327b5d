"""A build starts a process of ours for every file, so the start must be cheap."""

import contextlib
import os
from collections.abc import Iterator

from tfutils.lazy import collecting_nothing


@contextlib.contextmanager
def starting_lean() -> Iterator[None]:
    """Imports NumPy without its spinning thread on each core, and collects no garbage during the block."""
    setting = "OPENBLAS_NUM_THREADS"
    is_ours = setting not in os.environ
    os.environ.setdefault(setting, "1")
    try:
        with collecting_nothing():
            import numpy  # noqa: F401

            yield
    finally:
        if is_ours:
            del os.environ[setting]  # a compiler or a measure gets the user's environment
