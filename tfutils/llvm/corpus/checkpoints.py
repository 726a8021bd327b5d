"""How `collect` resumes: each finished module is a log of its own, in a hidden folder beside the output.

A part is named by a hash of all that went into it, and by its number of events. The headers are known only
after the build, so their stamps are in a file beside it.
"""

import contextlib
import fcntl
import json
import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tfutils.errors import LogFormatError, SpecError
from tfutils.logging import Episode, LogWriter, read_log, write_log


class Parts:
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
        names = (re.fullmatch(r"(\w+)-([0-9]+)\.log", name) for name in os.listdir(self.folder))
        self.events = {name[1]: int(name[2]) for name in names if name}
        self._drop_outdated()

    def _drop_outdated(self) -> None:
        stamp_once = cache(stamp)
        for key in list(self.events):
            with contextlib.suppress(OSError, ValueError):
                stamps = json.loads(self._stamps_path(key).read_text())
                if all(stamp_once(header) == earlier for header, earlier in stamps.items()):
                    continue
            self._log_path(key, self.events.pop(key)).unlink()

    def save(self, key: str, episodes: list[Episode], headers: list[str]) -> None:
        events = sum(map(len, episodes))
        self._stamps_path(key).write_text(json.dumps({header: stamp(header) for header in headers}))
        write_log(self._log_path(key, events), episodes)
        self.events[key] = events

    def merge(self, keys: Iterable[str]) -> int:
        """Writes the output from these parts, and gives its number of episodes."""
        with LogWriter(self._output, self._format, atomic=True) as writer:
            for key in keys:
                for episode in self._read(key):
                    writer.write(episode)
        self._receipt.write_text(self._receipt_text())  # lets the same run, retried, replace it
        return writer.episodes

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def __enter__(self) -> "Parts":
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self.folder.rmdir()  # only if it is empty
        os.close(self._lock)

    def _log_path(self, key: str, events: int) -> Path:
        return self.folder / f"{key}-{events}.log"

    def _stamps_path(self, key: str) -> Path:
        return self.folder / f"{key}.json"

    def _read(self, key: str) -> list[Episode]:
        path = self._log_path(key, self.events[key])
        with contextlib.suppress(LogFormatError):
            episodes = list(read_log(path, format="log"))
            if sum(map(len, episodes)) == self.events[key]:
                return episodes
        path.unlink()
        raise LogFormatError(f"{path} was damaged and has been removed; run the same command again")

    def _receipt_text(self) -> str:
        return f"{self._recipe} {stamp(self._output)}"


def stamp(file_or_program: str) -> str:
    """Changes when the file does."""
    try:
        status = os.stat(shutil.which(file_or_program) or file_or_program)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
