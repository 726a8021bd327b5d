"""What `show` and `stats` share: how logs are read, and how tables are printed."""

import argparse
import sys
from collections.abc import Iterator, Sequence

from tfutils.logging import FORMATS, Episode, read_log


def add_log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--specs", metavar="FILE", help="types and shapes, for logs that hold none")
    parser.add_argument(
        "--select", metavar="NAMES", help="only these features, comma-separated, and the reward"
    )
    parser.add_argument(
        "--input-format", metavar="FORMAT", help=f"by default told from the content: {', '.join(FORMATS)}"
    )
    parser.add_argument(
        "--salvage", action="store_true", help="skip what is cut or corrupt, and use the rest"
    )


def selected_episodes(logs: str | list[str], arguments: argparse.Namespace) -> Iterator[Episode]:
    def report(error: Exception) -> None:
        print(f"tfutils {arguments.subcommand}: skipped: {error}", file=sys.stderr)

    episodes = read_log(logs, arguments.specs, arguments.input_format, salvage=arguments.salvage and report)
    if arguments.select is None:
        return episodes
    names = [name.strip() for name in arguments.select.split(",")]
    return (episode.select(names) for episode in episodes)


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
