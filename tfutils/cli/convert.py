"""`tfutils convert IN... -o OUT`."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from tfutils.cli.viewing import SelectedEpisodes, add_log_arguments
from tfutils.errors import LogFormatError
from tfutils.logging.rewriting import Rewriter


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
        "--overwrite",
        action="store_true",
        help="replace an output that lies among the inputs, whatever it holds",
    )
    add_log_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with (
        Rewriter(
            arguments.inputs, arguments.output, arguments.format, overwrite=arguments.overwrite
        ) as writer,
        _progress_bar(writer.files) as progress,
    ):
        episodes = SelectedEpisodes(writer.files, arguments, progress)
        for episode in episodes:
            writer.write(episode)
        if episodes.skipped and not writer.episodes:
            raise LogFormatError("nothing could be salvaged, so nothing was written")
    damage = f"; skipped {episodes.skipped} damaged part(s)" if episodes.skipped else ""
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
