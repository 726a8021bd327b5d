"""How `collect` resumes: each finished module is a log of its own, in a hidden folder beside the output.

A checkpoint is named by a hash of all that went into it, and by its number of events.
"""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from tfutils.errors import LogFormatError, SpecError
from tfutils.llvm.corpus.building.fingerprints import stamp
from tfutils.logging import Episode, LogWriter, read_log, write_log


class Checkpoints:
    """`events` has the number of events of each finished key. `recipe` identifies the run's settings."""

    def __init__(self, output: str, format: str | None, recipe: str, overwrite: bool) -> None:
        self._output, self._format, self._recipe = output, format, recipe
        path = Path(os.path.abspath(output))
        self.folder = path.with_name(f".{path.name}.parts")
        self._receipt = self.folder / "receipt"
        is_taken = any(path.iterdir()) if path.is_dir() else path.exists()
        is_ours = self._receipt.exists() and self._receipt.read_text() == self._receipt_text()
        if is_taken and not (overwrite or is_ours):
            raise SpecError(f"{output} exists; pass --overwrite to replace it")
        self.folder.mkdir(exist_ok=True)
        self._lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise SpecError(f"another run is collecting into {output}") from None
        names = (re.fullmatch(r"(\w+)-([0-9]+)\.tfrecord", name) for name in os.listdir(self.folder))
        self.events = {name[1]: int(name[2]) for name in names if name}

    def save(self, key: str, episodes: list[Episode]) -> None:
        events = sum(map(len, episodes))
        write_log(self._log_path(key, events), episodes)
        self.events[key] = events

    def merge(self, keys: Iterable[str]) -> int:
        """Writes the output from these checkpoints, and gives its number of episodes."""
        with LogWriter(self._output, self._format, atomic=True) as writer:
            for key in keys:
                for episode in self._read(key):
                    writer.write(episode)
        self._receipt.write_text(self._receipt_text())  # lets the same run, retried, replace it
        return writer.episodes

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def __enter__(self) -> Checkpoints:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self.folder.rmdir()  # only if it is empty
        os.close(self._lock)

    def _log_path(self, key: str, events: int) -> Path:
        return self.folder / f"{key}-{events}.tfrecord"

    def _read(self, key: str) -> list[Episode]:
        path = self._log_path(key, self.events[key])
        with contextlib.suppress(LogFormatError):
            episodes = list(read_log(path, format="tfrecord"))
            if sum(map(len, episodes)) == self.events[key]:
                return episodes
        path.unlink()
        raise LogFormatError(f"{path} was damaged and has been removed; run the same command again")

    def _receipt_text(self) -> str:
        return f"{self._recipe} {stamp(self._output)}"
