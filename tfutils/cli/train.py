"""`tfutils train`."""

import argparse
import json
import sys

from tfutils.cli.corpus_options import add_corpus_options, add_link_options, corpus_keywords, joining_flags
from tfutils.cli.policy_options import add_hosting_options

NO_GAIN = 3
prepare = joining_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="where to write the policy")
    add_corpus_options(parser)
    add_hosting_options(parser, "for the order of the trials (default: 0)")
    add_link_options(parser, several=True)
    limit = parser.add_mutually_exclusive_group()
    limit.add_argument("--minutes", type=float, metavar="M", help="for the whole run (default: 5)")
    limit.add_argument(
        "--rounds", type=int, metavar="N", help="in place of a time; one seed then gives one policy"
    )
    parser.add_argument(
        "--from", dest="start_from", metavar="MODEL", help="start from this policy, if it is the best at hand"
    )
    parser.add_argument(
        "--data", metavar="FILE", help="log each flipped decision, with the bytes that it saved"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an existing policy, and --data FILE"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    from tfutils.learning.training.job import train

    own = ("link", "program", "minutes", "rounds", "start_from", "data", "overwrite")
    with corpus_keywords(arguments) as keywords:
        training = train(
            arguments.corpus, arguments.output, **{name: getattr(arguments, name) for name in own}, **keywords
        )
    text = json.dumps(training.to_dict(), indent=2) if arguments.json else str(training)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)
    return 0 if training.policy else NO_GAIN
