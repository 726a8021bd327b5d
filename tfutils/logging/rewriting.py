"""A log that is made from other logs, and may lie among them."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from tfutils.errors import SpecError, TFUtilsError
from tfutils.logging.episode import Episode
from tfutils.logging.reading import read_log
from tfutils.logging.recording.logger import Logger
from tfutils.logging.writing import LogWriter, read_and_unread_files
from tfutils.specs import TensorSpec


class Rewriter(LogWriter):
    """An output that a folder or a glob among the inputs also finds is not read.

    It may be an earlier run's result, or data. So it is replaced only if the new log has all its episodes.
    """

    def __init__(self, inputs: Sequence[str], output: str, format: str | None, *, overwrite: bool) -> None:
        self.files, unread = read_and_unread_files(inputs, output)
        self._at_risk = [] if overwrite or output == "-" else unread
        self._written: Counter[bytes] = Counter()
        self._specs: dict[str, TensorSpec] = {}
        super().__init__(output, format, atomic=True)

    def write(self, episode: Episode | Logger) -> None:
        super().write(episode)
        if self._at_risk and isinstance(episode, Episode):
            self._written[_digest(episode)] += 1
            self._specs |= {spec.name: spec for spec in (*episode.specs, episode.reward_spec) if spec}

    def close(self) -> None:
        try:
            while self._at_risk:
                self._check_is_kept(self._at_risk.pop())
        except BaseException:
            self._abandon()
            raise
        super().close()

    def _check_is_kept(self, file: str) -> None:
        try:
            self._written.subtract(map(_digest, read_log(file, self._specs.values())))
            is_kept = min(self._written.values(), default=0) >= 0
        except TFUtilsError:
            is_kept = False
        if not is_kept:
            raise SpecError(
                f"{file} lies among the inputs and holds data that the new log lacks, so nothing was "
                "written. Choose another output, or give --overwrite to replace it unread"
            )


def _digest(episode: Episode) -> bytes:
    """Of what every format keeps: not the order of the columns, nor sizes of 1."""
    foreign = [sorted(part.items()) for part in episode.foreign or ()]
    digest = hashlib.sha256(ascii((episode.context, len(episode), foreign)).encode())
    for name, column in [*sorted(episode.items()), ("", episode.rewards)]:
        if column is not None:
            digest.update(ascii((name, column.dtype.str, column.size)).encode())
            digest.update(
                ascii(column.ravel().tolist()).encode() if column.dtype.hasobject else column.tobytes()
            )
    return digest.digest()
