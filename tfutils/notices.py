"""Things that a user should hear of, though nothing is wrong. They go to the logger called `tfutils`."""

from functools import cache


@cache
def say_once(text: str) -> None:
    import logging  # a launcher with nothing to say does not load it

    logging.getLogger("tfutils").warning("tfutils: note: %s", text)
