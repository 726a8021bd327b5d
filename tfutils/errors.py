"""Every error that tfutils raises on purpose is a `TFUtilsError`."""

import contextlib
import os
from collections.abc import Iterable


class TFUtilsError(Exception):
    """The root of the family."""


class SpecError(TFUtilsError, ValueError):
    """A spec or another piece of configuration is malformed."""


class DataError(TFUtilsError, ValueError):
    """A value does not fit its spec. Nothing was stored."""


class UnknownNameError(DataError, KeyError, IndexError):
    """No tensor has this name or position."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes


class LogFormatError(TFUtilsError, ValueError):
    """A log cannot be read, or a format cannot hold what it was given."""


class FileError(TFUtilsError, OSError):
    """The system could not read or write a file: it is absent, say, or the disk is full."""


class ModelError(TFUtilsError):
    """A model cannot be loaded, or does not match its specs."""


class UnsupportedModelError(ModelError):
    """The native engine cannot compile this model."""


class EvaluationError(TFUtilsError, RuntimeError):
    """A model failed while running, or was used after that or after `close()`."""


class CompilerError(TFUtilsError, RuntimeError):
    """A hosted compiler failed, or a policy gave it an illegal reply."""


def suggest(name: object, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, then all of them."""
    known = list(dict.fromkeys(choices))
    nearest = _nearest(str(name), known)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}There is: {', '.join(known) or 'nothing'}"


def suggest_for_missing(name: str, given: Iterable[object], wanted: Iterable[str]) -> str:
    """The end of a message about a right name that is absent: which of the `given` may be a typo for it."""
    names, right = list(map(str, given)), set(wanted)
    typos = _nearest(name, [other for other in names if other not in right])
    hint = f"Did you mean {name!r}, not {typos[0]!r}? " if typos else ""
    return f"{hint}There is: {', '.join(names) or 'nothing'}"


def _nearest(name: str, choices: list[str]) -> list[str]:
    import difflib  # every command imports this module

    return difflib.get_close_matches(name, choices, n=1)


def checked_path(path: object) -> str:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or "\0" in name:
        raise SpecError(f"expected a path, not {path!r:.80}")
    return name


def checked_iterable[Item](items: Iterable[Item], kind: str) -> Iterable[Item]:
    """Refuses a string too, whose letters are not the items that were meant."""
    if not isinstance(items, str | bytes):
        with contextlib.suppress(TypeError):
            return iter(items)
    raise SpecError(f"expected a list of {kind}, not {items!r:.80}")
