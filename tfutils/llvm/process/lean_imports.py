"""A build starts a process of ours for every file, so the start must be cheap."""

import contextlib
import gc
import os
from collections.abc import Iterator


@contextlib.contextmanager
def starting_lean() -> Iterator[None]:
    """Imports NumPy without its spinning thread on each core, and collects no garbage during the block."""
    setting = "OPENBLAS_NUM_THREADS"
    is_ours = setting not in os.environ
    os.environ.setdefault(setting, "1")
    gc.disable()
    try:
        import numpy  # noqa: F401

        yield
    finally:
        gc.freeze()
        gc.enable()
        if is_ours:
            del os.environ[setting]  # a compiler or a measure gets the user's environment
