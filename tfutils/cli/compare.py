"""`tfutils compare`."""

import argparse
import json
import os

from tfutils.cli.corpus_options import add_corpus_options, corpus_keywords, joining_flags
from tfutils.cli.policy_options import load_model
from tfutils.errors import SpecError

prepare = joining_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", action="append", required=True, metavar="DIR", help="a policy; may be repeated"
    )
    add_corpus_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every module")
    parser.add_argument("--html", metavar="F", help="also write a self-contained page with plots")


def run(arguments: argparse.Namespace) -> int:
    from tfutils.llvm.comparison import compare
    from tfutils.llvm.report import as_text, write_html

    if arguments.html and not os.access(os.path.dirname(arguments.html) or ".", os.W_OK):
        raise SpecError(f"{arguments.html}: its folder is absent or cannot be written")
    models = {path: load_model(path, arguments) for path in arguments.model}
    with corpus_keywords(arguments) as keywords:
        comparison = compare(arguments.corpus, models, **keywords)
    print(json.dumps(comparison.to_dict(), indent=2) if arguments.json else as_text(comparison))
    if arguments.html:
        write_html(comparison, arguments.html)
    return 1 if comparison.failures else 0
