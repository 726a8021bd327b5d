"""Parquet: one row an event, with a tensor as lists of fixed size, nested as its shape is.

A Parquet file can be read only once its footer is written. So a log that others may read while it grows is an
Arrow stream of the same columns until it is closed.
"""

from collections.abc import Iterator
from typing import BinaryIO

from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import FormatWriter, Source
from tfutils.logging.io.files import OutputFile


def sniff(head: bytes) -> bool:
    # Text could start with the same four letters.
    return head.startswith(b"\xff\xff\xff\xff") or (head.startswith(b"PAR1") and head[4:5] < b" ")


def read(source: Source) -> Iterator[Episode]:
    from tfutils.logging.formats.rows.arrow_reading import read_episodes

    return read_episodes(source)


class Writer(FormatWriter):
    def __init__(self, file: BinaryIO) -> None:
        from tfutils.logging.formats.rows.arrow_writing import ArrowWriter

        super().__init__(file)
        self._arrow = ArrowWriter(file)

    def write(self, episode: Episode) -> None:
        self._arrow.add(episode, as_stream=self.live_path is not None)

    def flush(self) -> None:
        if self.live_path is not None:
            self._arrow.write_held()

    def finish(self) -> None:
        from tfutils.logging.formats.rows.arrow_writing import stream_to_parquet

        self._arrow.close()
        if self.live_path is not None and self._arrow.is_stream:
            self.file.flush()
            output = OutputFile(self.live_path, atomic=True, gzip=False)
            try:
                stream_to_parquet(self.live_path, output.file)
                output.close()
                output.commit()
            finally:
                output.abandon()
