"""`LogWriter` and `write_log`: choose the format, and see that nothing is lost or left half written."""

import os
import re
import weakref
from collections.abc import Iterable, Sequence
from typing import Self

from tfutils.errors import DataError, LogFormatError, SpecError, checked_iterable, checked_path
from tfutils.logging.episode import Episode
from tfutils.logging.formats import GZIP_SUFFIX, REGISTRY, format_named, format_of_path
from tfutils.logging.formats.interface import FormatWriter
from tfutils.logging.io.files import OutputFile, named_failure, naming_failures, standard_output
from tfutils.logging.reading import log_files
from tfutils.logging.recording.logger import Logger

_STANDARD_OUTPUT = 1
_EPISODE_FILE = re.compile(r"episode-([0-9]{6,})(\..+)")


def write_log(
    path: str | os.PathLike[str],
    episodes: Iterable[Episode | Logger] | Episode | Logger,
    format: str | None = None,
) -> None:
    """Writes a file, a `FOLDER/` with a file for each episode, or `-` for standard output.

    If it fails, nothing is left behind and an existing log is as it was.
    """
    if isinstance(episodes, Episode | Logger):
        episodes = [episodes]
    with LogWriter(path, format, atomic=True) as writer:
        for episode in checked_iterable(episodes, "episodes"):
            writer.write(episode)


def output_format(path: str | os.PathLike[str], format: str | None = None) -> tuple[str, str]:
    """The name and the extension of the format that would be written there."""
    path = checked_path(path)
    if format is None and (path == "-" or is_folder(path)):
        format = "text"
    chosen = format_of_path(path) if format is None else format_named(format)
    if chosen is None:
        raise LogFormatError(
            f"{path}: the name does not tell the format; use an extension such as .tfrecord, "
            f"or give one of {', '.join(entry.name for entry in REGISTRY if entry.extensions)}"
        )
    if not chosen.extensions:
        raise LogFormatError(f"{path}: the {chosen.name} format can be read but not written")
    is_gzip = any(text.lower().endswith(GZIP_SUFFIX) for text in (format or "", path))
    if is_gzip and chosen.name == "parquet":
        raise LogFormatError(f"{path}: Parquet is compressed already; leave out {GZIP_SUFFIX}")
    return chosen.name, chosen.extensions[0] + GZIP_SUFFIX * is_gzip


def is_folder(path: str) -> bool:
    """Whether a log at this path is a file for each episode."""
    return path != "-" and (path.endswith(os.sep) or os.path.isdir(path))


def input_files(inputs: Sequence[str], output: str) -> list[str]:
    """The files to read for a log at `output`, without what an earlier run left there among them."""
    return read_and_unread_files(inputs, output)[0]


def read_and_unread_files(inputs: Sequence[str], output: str) -> tuple[list[str], list[str]]:
    """The files to read for a log at `output`, and those left out because they are that log.

    A log may replace itself. If it is one input of several, it could be meant either way, and is refused.
    """
    written: list[str | int] = [_STANDARD_OUTPUT if output == "-" else output]
    if output != "-" and os.path.isdir(output):
        written = [os.path.join(output, file[0]) for file in _episode_files(output)]
    own = set(map(_identity, written)) - {None}
    found = {name: log_files(name) for name in inputs}
    kept = {name: [file for file in files if _identity(file) not in own] for name, files in found.items()}
    for name in found:
        if found[name] and not kept[name] and (output == "-" or any(kept.values())):
            raise SpecError(
                f"{name} is both the output and an input, so each run would add its events again; "
                "leave it out, or write to another name"
            )
    unread = {_identity(file): file for name in inputs if kept[name] for file in found[name]}
    return (
        [file for name in inputs for file in kept[name] or found[name]],
        [file for identity, file in unread.items() if identity in own],
    )


def _identity(file: str | int) -> tuple[int, int] | None:
    """What all the names of a plain file share."""
    if file == "-" or not os.path.isfile(file):
        return None
    status = os.stat(file)
    return status.st_dev, status.st_ino


def _episode_files(folder: str) -> list[re.Match[str]]:
    """Each with its number and its extension."""
    return list(filter(None, map(_EPISODE_FILE.fullmatch, os.listdir(folder))))


def _flush_if_forgotten(writer: FormatWriter, output: OutputFile, owner: int) -> None:
    """As with Python's own files, what was written is not lost for want of a `close`."""
    if output.is_open and os.getpid() == owner:  # a forked child would write it a second time
        writer.flush()
        output.flush()


class LogWriter:
    """Writes episodes as they come. What it has flushed survives the death of the process.

    With `atomic`, the log appears only when it is closed, and not at all if its `with` block fails.
    """

    __slots__ = (
        "__weakref__", "_atomic", "_closed", "_episodes", "_events", "_extension", "_format", "_gzip",
        "_is_folder", "_made_folder", "_name", "_outputs", "_path", "_writer", "_writer_class",
    )  # fmt: skip

    def __init__(
        self, path: str | os.PathLike[str], format: str | None = None, *, atomic: bool = False
    ) -> None:
        self._path = checked_path(path)
        self._episodes = self._events = 0
        self._name = "standard output" if self.path == "-" else self.path
        self._is_folder = is_folder(self.path)
        self._format, self._extension = output_format(self.path, format)
        self._gzip = self._extension.endswith(GZIP_SUFFIX)
        self._writer_class = format_named(self.format).load().Writer
        self._atomic = atomic
        self._closed = False
        self._made_folder = False
        self._outputs: list[OutputFile] = []
        self._writer: FormatWriter | None = None
        try:
            with naming_failures(self._name):
                self._open()
        except BaseException:
            self._abandon()
            raise

    @property
    def path(self) -> str:
        return self._path

    @property
    def format(self) -> str:
        return self._format

    @property
    def episodes(self) -> int:
        return self._episodes

    @property
    def events(self) -> int:
        return self._events

    def _open(self) -> None:
        if self._is_folder:
            self._made_folder = not os.path.isdir(self.path)
            os.makedirs(self.path, exist_ok=True)
            self._refuse_other_formats()
            if not self._atomic:
                self._remove_stale_files()
            return
        target = standard_output() if self.path == "-" else self.path
        self._outputs.append(OutputFile(target, atomic=self._atomic, gzip=self._gzip))
        self._writer = self._writer_class(self._outputs[0].file)
        if not self._atomic and not self._gzip and self.path != "-" and os.path.isfile(self.path):
            self._writer.live_path = os.path.abspath(self.path)
        if not self._atomic:
            weakref.finalize(self, _flush_if_forgotten, self._writer, self._outputs[0], os.getpid())

    def write(self, episode: Episode | Logger) -> None:
        """Adds an episode, or what a Logger holds. One that is refused leaves the log as it was."""
        if self._closed:
            raise LogFormatError(f"{self._name}: the log is closed")
        if isinstance(episode, Logger):
            episode = episode.episode()
        if not isinstance(episode, Episode):
            raise DataError(f"expected an Episode, not {episode!r:.80}")
        if not len(episode) and not episode.foreign:
            return
        try:
            episode.check()
            if episode.foreign and not self._writer_class.holds_foreign:
                raise LogFormatError(
                    f"the {self.format} format cannot hold {episode.foreign.describe()}; "
                    "write a SequenceExample format, or select the other features"
                )
            if self._writer is None:
                self._write_own_file(episode)
            else:
                self._check_room()
                self._writer.write(episode)
                if not self.episodes and not self._atomic:
                    self._writer.flush()  # loads the format's kernels now, rather than as Python exits
        except (LogFormatError, DataError) as error:
            context = f" ({episode.context!r:.80})" if episode.context else ""
            raise LogFormatError(f"{self._name}: episode {self.episodes}{context}: {error}") from None
        except OSError as error:
            self._abandon()  # more data after a hole would hide the loss
            raise named_failure(error, self._name) from None
        self._episodes += 1
        self._events += len(episode)

    def _check_room(self) -> None:
        kind = self._writer_class
        if self.episodes and kind.holds_one_episode and not (self.path == "-" and kind.streams_several):
            raise LogFormatError(
                f"a {self._extension} file holds one SequenceExample, and there are several episodes; "
                "write to a FOLDER/ for a file each, or to a .tfrecord"
            )

    def _write_own_file(self, episode: Episode) -> None:
        path = os.path.join(self.path, f"episode-{self.episodes:06}{self._extension}")
        output = OutputFile(path, atomic=True, gzip=self._gzip)
        try:
            writer = self._writer_class(output.file)
            writer.write(episode)
            writer.finish()
            output.close()
            if self._atomic:
                self._outputs.append(output)
            else:
                output.commit()
        except BaseException:
            output.abandon()
            raise

    def _refuse_other_formats(self) -> None:
        for file in _episode_files(self.path):
            if file[2] != self._extension and format_of_path(file[0]):
                raise LogFormatError(
                    f"{self._name}: it holds a log of {file[2]} files, which would be read as part of "
                    "this one; remove them, or choose another folder"
                )

    def _remove_stale_files(self) -> None:
        """The rest of an earlier, longer log in the folder would be read as part of this one."""
        for file in _episode_files(self.path):
            if file[2] == self._extension and int(file[1]) >= self.episodes:
                os.unlink(os.path.join(self.path, file[0]))

    def flush(self) -> None:
        """Hands all that was written to the operating system."""
        if self._writer is not None and not self._closed:
            try:
                self._writer.flush()
                self._outputs[0].flush()
            except OSError as error:
                self._abandon()
                raise named_failure(error, self._name) from None

    def close(self) -> None:
        if self._closed:
            return
        try:
            with naming_failures(self._name):
                if self._writer is not None:
                    self._writer.finish()
                    self._outputs[0].close()
                for output in self._outputs:
                    output.commit()
                if self._is_folder:
                    self._remove_stale_files()
        except BaseException:
            self._abandon()
            raise
        self._closed = True

    def _abandon(self) -> None:
        self._closed = True
        for output in self._outputs:
            output.abandon()
        if self._made_folder and os.path.isdir(self.path) and not os.listdir(self.path):
            os.rmdir(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None and self._atomic:
            self._abandon()
        else:
            self.close()
