"""`tfutils convert IN... -o OUT`."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from tfutils.errors import LogFormatError, UnknownNameError
from tfutils.logging import FORMATS, LogWriter
from tfutils.logging.formats import format_named
from tfutils.logging.reading import read_files, specs_by_name
from tfutils.logging.writing import input_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="a log, a folder, a glob, or - for stdin")
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="OUT",
        help="a file, FOLDER/ for a file an episode, or - for stdout (the default)",
    )
    parser.add_argument("--format", help="of the output; by default its extension's, else text")
    parser.add_argument(
        "--input-format", metavar="FORMAT", help=f"by default told from the content: {', '.join(FORMATS)}"
    )
    parser.add_argument("--specs", metavar="FILE", help="types and shapes, for logs that hold none")
    parser.add_argument(
        "--select", metavar="NAMES", help="keep only these features, comma-separated, and the reward"
    )
    parser.add_argument(
        "--salvage", action="store_true", help="skip what is cut or corrupt, and keep the rest"
    )


def run(arguments: argparse.Namespace) -> int:
    files = input_files(arguments.inputs, arguments.output)
    specs = specs_by_name(arguments.specs)
    chosen = None if arguments.input_format is None else format_named(arguments.input_format)
    names = None if arguments.select is None else [name.strip() for name in arguments.select.split(",")]
    skipped = 0

    def report(error: LogFormatError) -> None:
        nonlocal skipped
        skipped += 1
        print(f"tfutils convert: skipped: {error}", file=sys.stderr)

    with (
        _progress_bar(files) as progress,
        LogWriter(arguments.output, arguments.format, atomic=True) as writer,
    ):
        on_damage = report if arguments.salvage else None
        for file, episode in read_files(files, specs, chosen, on_damage, progress):
            try:
                writer.write(episode if names is None else episode.select(names))
            except UnknownNameError as error:
                raise LogFormatError(f"{file}: --select: {error}") from None
        if skipped and not writer.episodes:
            raise LogFormatError("nothing could be salvaged, so nothing was written")
    damage = f"; skipped {skipped} damaged part(s)" if skipped else ""
    print(f"converted {writer.events} event(s) in {writer.episodes} episode(s){damage}", file=sys.stderr)
    return 0


@contextlib.contextmanager
def _progress_bar(files: list[str]) -> Iterator[Callable[[int], object] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from tqdm import tqdm

    total = sum(map(os.path.getsize, files)) if all(map(os.path.isfile, files)) else None
    with tqdm(total=total, unit="B", unit_scale=True, leave=False) as bar:
        yield bar.update
