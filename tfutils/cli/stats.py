"""`tfutils stats LOG...`: counts, and each feature's range, mean, quantiles and non-finite values."""

import argparse
import json
import sys

from tfutils.cli.viewing import SelectedEpisodes, add_log_arguments, printable, table
from tfutils.logging import stats_report as report
from tfutils.logging.stats import summarize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("logs", nargs="+", metavar="LOG", help="a log, a folder, a glob, or - for stdin")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page of histograms")
    parser.add_argument("--vocab", metavar="DIR", help="also write ml-compiler-opt's .buckets files")
    add_log_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    log = summarize(SelectedEpisodes(arguments.logs, arguments))
    if arguments.vocab:
        for name in report.write_vocabulary(arguments.vocab, log):
            print(
                f"tfutils stats: {name!r} has no finite value, so it gets no .buckets file", file=sys.stderr
            )
    if arguments.html:
        others = f" and {len(arguments.logs) - 1:,} more" if len(arguments.logs) > 1 else ""
        report.write_html(arguments.html, log, f"Statistics of {arguments.logs[0]}{others}")
    if arguments.json:
        print(json.dumps(report.as_json(log), indent=2, allow_nan=False))
        return 0
    print(*map(printable, report.overview(log)), sep="\n")
    if rows := report.table_rows(log):
        print(f"\n{table(report.HEADERS, rows, report.TEXT_COLUMNS)}")
    return 0
