"""What a format's module provides: `sniff`, `read` and `Writer`.

Opening files, gzip, folders, standard streams and atomic replacement are done for it. Importing the module
must be cheap, since it is imported to sniff files of other formats.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO, ClassVar, Protocol

from tfutils.errors import LogFormatError
from tfutils.logging.episode import Episode
from tfutils.specs import TensorSpec

HEAD_BYTES = 1 << 16
MAX_FEATURES = 1 << 16
MAX_LINE_BYTES = 1 << 24
MAX_EXAMPLE_BYTES = (1 << 31) - 1  # protobuf's own limit


@dataclass(frozen=True)
class Source:
    """A log that is being read."""

    name: str
    file: BinaryIO  # buffered, decompressed, at its start, and not seekable
    path: str | None  # set if the content is a plain file that can be opened again and sought in
    specs: Mapping[str, TensorSpec]  # the user's, by logging name; the log may have more columns or fewer
    on_damage: Callable[[LogFormatError], None] | None  # set when salvaging

    def error(self, problem: str, record: int, offset: int, unit: str = "record") -> LogFormatError:
        """An error that says where. Raising it ends the file, also when salvaging."""
        return LogFormatError(f"{self.name}: {unit} {record}, byte offset {offset}: {problem}")

    def damaged(self, problem: str, record: int, offset: int, unit: str = "record") -> None:
        """Raises; or, when salvaging, reports and returns, so that the reader can skip to what is whole."""
        error = self.error(problem, record, offset, unit)
        if self.on_damage is None:
            raise error from None
        self.on_damage(error)


class FormatWriter:
    """Writes episodes to an open file, which it does not close.

    What the format cannot hold is refused with a `LogFormatError`, before any of that episode is written.
    The caller adds the file's name. Episodes with neither events nor foreign parts never arrive.
    """

    holds_foreign: ClassVar[bool] = False
    holds_one_episode: ClassVar[bool] = False
    streams_several: ClassVar[bool] = False  # even so, on standard output

    live_path: str | None = None  # set if others may read this plain file before it is finished

    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def write(self, episode: Episode) -> None:
        raise NotImplementedError

    def flush(self) -> None:
        """Writes out whatever is held back."""

    def finish(self) -> None:
        """Ends the file."""
        self.flush()


class FormatModule(Protocol):
    Writer: type[FormatWriter]  # absent if the format is only read

    def sniff(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes (at most `HEAD_BYTES`, at least one) is this format."""

    def read(self, source: Source) -> Iterator[Episode]: ...
