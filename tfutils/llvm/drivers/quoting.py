"""From text to the words of a command: shell quoting, and response files."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence

from tfutils.errors import SpecError
from tfutils.llvm.process.command import Word

Words = Word | Sequence[Word]

_MAX_RESPONSE_FILES = 1000

# shlex reads only a megabyte a second, and keeps the backslash of the "\$" that CMake writes.
_QUOTED = r"""(?s:\\.|'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*")"""
_WORD = rf"""(?s)(?:[^ \t\r\n'"\\]+|{_QUOTED})+|['"\\].*"""


def split_words(text: str, origin: str) -> list[str]:
    """The words of a command as a POSIX shell quotes them. Nothing is expanded."""
    words: list[str] = re.findall(_WORD, text)
    if words and words[-1][0] in "'\"\\" and not re.match(_QUOTED, words[-1]):
        raise SpecError(f"{origin}: no closing quotation for {words[-1]!r:.80}")
    return [
        re.sub(_QUOTED, _unquoted, word) if '"' in word or "'" in word or "\\" in word else word
        for word in words
    ]


def _unquoted(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "\\":
        return text[1]
    return text[1:-1] if text[0] == "'" else re.sub(r'\\([$`"\\])', r"\1", text[1:-1])


def as_words(words: Words, what: str) -> list[str]:
    if isinstance(words, str):
        return split_words(words, what)
    try:
        return [os.fsdecode(word) for word in ([words] if isinstance(words, os.PathLike) else words)]
    except TypeError:
        raise SpecError(f"{what} is {words!r:.80}; allowed: a string, or a list of strings") from None


def program_words(command: Words, what: str) -> list[str]:
    """A program and its arguments, to be run from any directory."""
    is_one_path = isinstance(command, str) and os.path.isfile(command)
    words = [str(command)] if is_one_path else as_words(command, what)
    if not words:
        raise SpecError(f"{what} is empty")
    return [os.path.abspath(words[0]) if os.sep in words[0] else words[0], *words[1:]]


def reading_response_files(words: Sequence[str], locate: Callable[[str], str]) -> Iterator[str]:
    """The words, with each `@FILE` replaced by those in the file."""
    pending, files = list(reversed(words)), 0
    while pending:
        word = pending.pop()
        # Only a regular file: reading a pipe here would leave nothing for the compiler.
        if not (word.startswith("@") and os.path.isfile(locate(word[1:]))):
            yield word
            continue
        files += 1
        if files > _MAX_RESPONSE_FILES:
            raise SpecError(f"more than {_MAX_RESPONSE_FILES} response files; does {word} include itself?")
        with open(locate(word[1:]), "rb") as file:
            pending += reversed(split_words(os.fsdecode(file.read().removeprefix(BOM_UTF8)), word))
