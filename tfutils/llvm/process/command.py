"""A program to run: its words, its folder and what it adds to our environment."""

import os
import shlex
from collections.abc import Iterable, Mapping

from tfutils.errors import CompilerError, SpecError

Word = str | os.PathLike[str]


class Command:
    """`program` is the words that name it, the last being the program proper."""

    def __init__(
        self,
        words: Iterable[Word],
        directory: Word | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(words, str):
            raise SpecError(f"a command is a list of words, such as {words.split()!r:.80}, not one string")
        try:
            self.words = tuple([os.fsdecode(word) for word in words])
            self.directory = None if directory is None else os.fsdecode(directory)
        except TypeError as error:
            raise SpecError(f"a command is a list of strings or paths, to run in a folder: {error}") from None
        if not self.words:
            raise SpecError("the compiler's command is empty")
        if "\0" in "".join(self.words):
            raise SpecError(f"the command holds a NUL character: {self.words!r:.200}")
        self.environment = environment
        self.program: tuple[str, ...] = self.words[:1]

    def __repr__(self) -> str:
        return shlex.join(self.words)

    def path(self, name: str) -> str:
        return os.path.abspath(os.path.join(self.directory or "", name))

    def answer(self) -> str:
        """All that a quick question such as `--version` prints, whatever its status."""
        import subprocess  # most steps of a build ask none

        try:
            done = subprocess.run(self.words, cwd=self.directory, capture_output=True, input=b"")
        except OSError as error:
            raise self.cannot_run(error) from None
        return os.fsdecode(done.stdout + done.stderr)

    def cannot_run(self, error: OSError) -> CompilerError:
        return CompilerError(f"cannot run {self.words[0]}: {error.strerror}: {error.filename}")
