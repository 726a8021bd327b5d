"""`tfutils collect`."""

import argparse
import sys

from tfutils.cli.corpus_options import add_corpus_options, corpus_keywords, joining_flags
from tfutils.cli.policy_options import MODEL_HELP, add_policy_options, load_model
from tfutils.llvm.process.lean_imports import starting_lean

prepare = joining_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the training data")
    parser.add_argument(
        "--model", metavar="MODEL", help=f"{MODEL_HELP} (default: the inliner's own heuristic)"
    )
    add_corpus_options(parser)
    add_policy_options(parser)
    parser.add_argument(
        "--rollouts", type=int, default=1, metavar="N", help="builds of each module with the policy"
    )
    parser.add_argument("--call-sites", action="store_true", help="also log each caller, callee and location")
    parser.add_argument("--format", help="the output's format (default: by its extension, or else tfrecord)")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")


def run(arguments: argparse.Namespace) -> int:
    with starting_lean():
        from tfutils.llvm.corpus.collection import collect

        model = load_model(arguments.model, arguments)
    own = {
        name: getattr(arguments, name)
        for name in ("advisor", "rollouts", "call_sites", "format", "overwrite")
    }
    with corpus_keywords(arguments) as keywords:
        result = collect(arguments.corpus, arguments.output, model, **own, **keywords)
    if result.events:
        resumed = f" ({result.resumed} from an earlier run)" if result.resumed else ""
        print(
            f"{arguments.output}: {result.episodes:,} episode(s) with {result.events:,} events, "
            f"from {result.modules:,} module(s){resumed}",
            file=sys.stderr,
        )
    if result.failures:
        print(
            f"{len(result.failures)} module(s) failed; the same command retries only those", file=sys.stderr
        )
    return 1 if result.failures else 0
