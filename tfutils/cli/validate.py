"""`tfutils validate MODEL --kind K`: every problem at once, and a non-zero exit if there is one."""

import argparse

from tfutils.errors import SpecError
from tfutils.model.contracts import Contract, built_in_kinds, load_contract
from tfutils.model.validation import validate_model
from tfutils.specs import TensorSpec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a SavedModel's folder")
    parser.add_argument(
        "--kind", required=True, metavar="K", help=f"{', '.join(built_in_kinds())}, or a JSON contract's path"
    )
    parser.add_argument("--compiler", metavar="C", help="a clang, opt or llc to ask which features it sends")
    parser.add_argument("--signature", metavar="S", help="the signature to check")
    parser.add_argument("--tags", metavar="T", help="the graph's tags, separated by commas")


def run(arguments: argparse.Namespace) -> int:
    contract = load_contract(arguments.kind)
    features = None if arguments.compiler is None else _ask(arguments.compiler, contract)
    validate_model(
        arguments.model, contract, features=features, tags=arguments.tags, signature=arguments.signature
    )
    source = "" if features is None else f", with the features that {arguments.compiler} sends"
    print(f"{arguments.model} meets {contract.name}{source}.")
    return 0


def _ask(compiler: str, contract: Contract) -> list[TensorSpec]:
    from tfutils.llvm import advisor_features
    from tfutils.llvm.advisors import ADVISORS

    for advisor in ADVISORS.values():
        if contract.decision is not None and contract.decision.name == advisor.decision:
            return advisor_features(compiler, advisor.name)
    raise SpecError(f"--compiler is for an advisor's policy ({', '.join(ADVISORS)}), not for {contract.name}")
