"""`tfutils compare`."""

import argparse
import json
import os
import sys

from tfutils.cli.corpus_options import add_corpus_options, corpus_keywords, joining_flags
from tfutils.cli.policy_options import load_model
from tfutils.errors import SpecError
from tfutils.llvm.process.lean_imports import starting_lean

prepare = joining_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", action="append", required=True, metavar="DIR", help="a policy; may be repeated"
    )
    add_corpus_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every module")
    parser.add_argument("--html", metavar="F", help="also write a self-contained page with plots")


def run(arguments: argparse.Namespace) -> int:
    page = arguments.html
    if page and (os.path.isdir(page) or not os.access(os.path.dirname(page) or ".", os.W_OK)):
        raise SpecError(f"{page}: --html needs the name of a file, in a folder that can be written")
    with starting_lean():
        from tfutils.llvm.corpus.comparison import compare
        from tfutils.llvm.report import as_text, write_html

        models = {path: load_model(path, arguments) for path in arguments.model}
    with corpus_keywords(arguments) as keywords:
        comparison = compare(arguments.corpus, models, **keywords)
    text = json.dumps(comparison.to_dict(), indent=2) if arguments.json else as_text(comparison)
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding))  # a file's name can be any bytes
    if page:
        write_html(comparison, page)
    return 1 if comparison.failures else 0
