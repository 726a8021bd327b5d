"""What `convert`, `show` and `stats` share: how logs are read, and how tables are printed."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence

from tfutils.errors import LogFormatError, UnknownNameError
from tfutils.logging import FORMATS, Episode
from tfutils.logging.reading import log_files, read_files, specs_by_name


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--specs", metavar="FILE", help="types and shapes, for logs that hold none")
    parser.add_argument(
        "--select",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="NAMES",
        help="only these features, comma-separated, and the reward",
    )
    parser.add_argument(
        "--input-format", metavar="FORMAT", help=f"by default told from the content: {', '.join(FORMATS)}"
    )
    parser.add_argument(
        "--salvage", action="store_true", help="skip what is cut or corrupt, and use the rest"
    )


class SelectedEpisodes:
    """The episodes of some logs, as those options ask for them."""

    def __init__(
        self,
        logs: str | list[str],
        arguments: argparse.Namespace,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        self.skipped = 0  # damaged parts
        self._arguments = arguments
        on_damage = self._report if arguments.salvage else None
        specs = specs_by_name(arguments.specs)
        self._read = read_files(log_files(logs), specs, arguments.input_format, on_damage, progress)

    def _report(self, error: LogFormatError) -> None:
        self.skipped += 1
        print(f"tfutils {self._arguments.subcommand}: skipped: {error}", file=sys.stderr)

    def __iter__(self) -> Iterator[Episode]:
        names = self._arguments.select
        for file, episode in self._read:
            try:
                yield episode if names is None else episode.select(names)
            except UnknownNameError as error:
                raise LogFormatError(f"{file}: --select: {error}") from None


def printable(text: str) -> str:
    """Text from a log, without what would steer the terminal or cannot be shown on it."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], text_columns: Sequence[int]) -> str:
    from tabulate import tabulate

    return tabulate(
        [[printable(cell) for cell in row] for row in rows],
        [printable(header) for header in headers],
        disable_numparse=True,
        colalign=["left" if index in text_columns else "right" for index in range(len(headers))],
    )
