"""`tfutils show LOG`: episodes and their events as tables that fit the terminal."""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from tfutils.cli.viewing import SelectedEpisodes, add_log_arguments, printable, table
from tfutils.llvm.hosting.call_sites import CALL_SITE_COLUMNS
from tfutils.llvm.linking.demangling import demangled
from tfutils.logging import Episode

_EVERYTHING = range(sys.maxsize)
_SHOWN_ELEMENTS = 4
_EVENTS_A_TABLE = 1000
_COLUMN_GAP = 2  # tabulate leaves this between columns, and beside each header


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a log, a folder, a glob, or - for stdin")
    ranges = "N, or FROM:TO without TO, counted from 0; : for all"
    parser.add_argument("--episodes", type=_range, metavar="RANGE", help=f"{ranges} (default: :5)")
    parser.add_argument(
        "--events", type=_range, metavar="RANGE", help="of each episode, likewise (default: :10)"
    )
    parser.add_argument("--full", action="store_true", help="print every element of long tensors")
    add_log_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    wanted, count = arguments.episodes or range(5), 0
    for count, episode in enumerate(SelectedEpisodes(arguments.log, arguments), 1):
        if count > wanted.stop:
            if not arguments.episodes:
                print("More episodes follow; --episodes : shows all.")
            return 0
        if count > wanted.start:
            _show(count - 1, episode, arguments.events or range(10), arguments.full)
    print(f"The log has {count:,} episode(s).")
    return 0


def _range(text: str) -> range:
    if match := re.fullmatch("([0-9]*)(:?)([0-9]*)", text):
        start = int(match[1] or 0)
        if chosen := _EVERYTHING[start : int(match[3] or sys.maxsize) if match[2] else start + 1]:
            return chosen
    raise argparse.ArgumentTypeError(f"{text!r} is no range such as 3, 10:20 or 10:")


def _show(index: int, episode: Episode, wanted: range, is_full: bool) -> None:
    context = f" {episode.context}" if episode.context else ""
    print(printable(f"Episode {index}{context}: {len(episode):,} event(s)"))
    if episode.foreign:
        print(
            printable(
                f"Not shown, as they are ragged or context features: {', '.join(episode.foreign.names)}"
            )
        )
    columns = list(episode.items())
    if episode.rewards is not None:
        columns.append((f"({episode.reward_name})", episode.rewards))
    events = range(len(episode))[wanted.start : wanted.stop]
    for start in range(0, len(events), _EVENTS_A_TABLE):
        part = events[start : start + _EVENTS_A_TABLE]
        rows = [["event", *map(str, part)]]
        rows += [[name, *_cells(name, column[part.start : part.stop], is_full)] for name, column in columns]
        for text in _fitted_tables(rows):
            print(f"\n{text}")
    if len(events) < len(episode):
        print(f"({len(episode) - len(events):,} more event(s); --events : shows all)")
    print()


def _cells(name: str, column: NDArray[Any], is_full: bool) -> list[str]:
    flat = column.reshape(len(column), -1)
    if name in CALL_SITE_COLUMNS and flat.dtype == object:
        return [demangled(os.fsdecode(element)) for element in flat[:, 0]]
    if flat.shape[1] == 1:
        return [str(element) for element in flat[:, 0]]
    shown = flat if is_full or flat.shape[1] <= _SHOWN_ELEMENTS + 1 else flat[:, :_SHOWN_ELEMENTS]
    rest = "" if shown is flat else f" +{flat.shape[1] - _SHOWN_ELEMENTS} more"
    return [f"[{' '.join(map(str, elements))}{rest}]" for elements in shown]


def _fitted_tables(by_feature: list[list[str]]) -> Iterator[str]:
    """A row for each event if that fits the terminal; else a column for each, as many to a table as fit."""
    limit = shutil.get_terminal_size((120, 0)).columns
    by_event = list(zip(*by_feature, strict=True))
    if sum(_width(row) for row in by_feature) <= limit:
        yield table(by_event[0], by_event[1:], ())
        return
    widths = [_width(column) for column in by_event]
    start = 1
    while start < len(by_event):
        stop = start + 1
        while stop < len(by_event) and widths[0] + sum(widths[start : stop + 1]) <= limit:
            stop += 1
        headers, *rows = ([row[0], *row[start:stop]] for row in by_feature)
        yield table(headers, rows, (0,))
        start = stop


def _width(column: list[str] | tuple[str, ...]) -> int:
    return max(len(column[0]) + _COLUMN_GAP, *map(len, column)) + _COLUMN_GAP
