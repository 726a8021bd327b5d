"""`tfutils compare`."""

import argparse
import json
import math
import os
import sys

from tfutils.cli.corpus_options import add_corpus_options, add_link_options, corpus_keywords, joining_flags
from tfutils.cli.policy_options import MODEL_HELP, add_policy_options, load_model
from tfutils.errors import SpecError
from tfutils.llvm.process.lean_imports import starting_lean

prepare = joining_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", action="append", default=[], metavar="MODEL", help=f"{MODEL_HELP}; may be repeated"
    )
    add_corpus_options(parser)
    add_policy_options(parser)
    add_link_options(parser)
    parser.add_argument(
        "--no-baselines", action="store_true", help="skip -Os, -Oz and the inlining thresholds"
    )
    parser.add_argument(
        "--fail-above",
        type=percent,
        metavar="PERCENT",
        help="exit with 1 if a policy changes the total by more",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON, with every module")
    form.add_argument("--markdown", action="store_true", help="print Markdown")
    parser.add_argument("--html", metavar="F", help="also write a self-contained page with plots")


def run(arguments: argparse.Namespace) -> int:
    page = arguments.html
    if page and (os.path.isdir(page) or not os.access(os.path.dirname(page) or ".", os.W_OK)):
        raise SpecError(f"{page}: --html needs the name of a file, in a folder that can be written")
    if not arguments.model and (arguments.fail_above is not None or arguments.featurizer):
        raise SpecError("--fail-above and --featurizer need a --model")
    with starting_lean():
        from tfutils.llvm.corpus.comparison import compare
        from tfutils.llvm.report import as_markdown, as_text, write_html

        models = {path: load_model(path, arguments) for path in arguments.model}
    with corpus_keywords(arguments) as keywords:
        comparison = compare(
            arguments.corpus,
            models,
            link=arguments.link,
            program=arguments.program,
            baselines=not arguments.no_baselines,
            advisor=arguments.advisor,
            **keywords,
        )
    as_words = as_markdown if arguments.markdown else as_text
    text = json.dumps(comparison.to_dict(), indent=2) if arguments.json else as_words(comparison)
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding))  # a file's name can be any bytes
    if page:
        write_html(comparison, page)
    limit = math.inf if arguments.fail_above is None else arguments.fail_above
    above = [item.name for item in comparison.policies if item.total and item.total.exceeds(limit)]
    if above:
        print(f"tfutils compare: above the limit of {limit:+g}%: {', '.join(above)}", file=sys.stderr)
    return 1 if comparison.failures or above else 0


def percent(text: str) -> float:
    if not math.isfinite(value := float(text.removesuffix("%"))):
        raise ValueError
    return value
