"""Every error that tfutils raises on purpose is a `TFUtilsError`."""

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
    import difflib

    known = list(dict.fromkeys(choices))
    nearest = difflib.get_close_matches(str(name), known, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{hint}There is: {', '.join(known) or 'nothing'}"
