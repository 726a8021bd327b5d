"""`tfutils explain MODEL LOG...`: the features that matter, one decision's causes, and disagreements."""

import argparse
import json
import os
from typing import Any

from tfutils.cli.policy_options import load_model
from tfutils.cli.viewing import printable
from tfutils.errors import SpecError
from tfutils.learning.explaining.explanation import explain
from tfutils.learning.explaining.shapley import SAMPLES
from tfutils.llvm.hosting.advisors import ADVISORS
from tfutils.logging.writing import input_files
from tfutils.pages import is_page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the policy, as --model of `tfutils run` takes it")
    parser.add_argument("logs", nargs="+", metavar="LOG", help="a log, a folder, a glob, or - for stdin")
    one = parser.add_mutually_exclusive_group()
    one.add_argument("--event", type=int, metavar="N", help="explain this event, from 0 through all the logs")
    one.add_argument("--call", metavar="CALLER:CALLEE", help="explain this call; names may be demangled")
    parser.add_argument("--against", metavar="MODEL", help="say where this second policy disagrees")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page with plots")
    parser.add_argument("--advisor", choices=ADVISORS, help="(default: by the name of the model's decision)")
    parser.add_argument("--featurizer", metavar="F", help="a featurizer's JSON file, to run before the model")
    parser.add_argument("--against-featurizer", metavar="F", help="the same for the second policy")
    parser.add_argument("--specs", metavar="F", help="types and shapes, for logs that hold none")
    parser.add_argument(
        "--samples",
        type=int,
        default=SAMPLES,
        metavar="N",
        help="evaluations to spend on Shapley values (default: %(default)s)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for shuffles and draws (default: 0)"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.against_featurizer and not arguments.against:
        raise SpecError("--against-featurizer needs --against")
    logs = input_files(arguments.logs, arguments.html or "-")  # a mistyped name should not wait for the model
    page = arguments.html
    if page and os.path.isfile(page) and os.path.getsize(page) and not is_page(page):
        raise SpecError(f"--html would overwrite {page}, which is not a page")  # as in `--html *.log`
    explanation = explain(
        _policy(arguments.model, arguments.featurizer),
        logs,
        event=arguments.event,
        call=arguments.call,
        against=_policy(arguments.against, arguments.against_featurizer),
        advisor=arguments.advisor,
        specs=arguments.specs,
        samples=arguments.samples,
        seed=arguments.seed,
    )
    if page:
        against = f", against {arguments.against}" if arguments.against else ""
        explanation.write_html(page, f"Why {arguments.model} decides as it does{against}")
    if arguments.json:
        print(json.dumps(explanation.to_dict(), indent=2, allow_nan=False))
    else:
        print(*map(printable, str(explanation).split("\n")), sep="\n")
    return 0


def _policy(path: str | None, featurizer: str | None) -> Any:
    return load_model(path, argparse.Namespace(featurizer=featurizer))
