"""`tfutils validate MODEL --kind K`: every problem at once, and a non-zero exit if there is one."""

import argparse
from dataclasses import replace

from tfutils.errors import SpecError
from tfutils.llvm.hosting.advisors import ADVISORS, DEFAULT_FEATURE
from tfutils.model.contracts.contract import Contract, built_in_kinds, load_contract
from tfutils.model.contracts.validation import validate_model
from tfutils.pipeline import load_featurizer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a SavedModel's folder, or a TFLite file")
    parser.add_argument(
        "--kind", required=True, metavar="K", help=f"{', '.join(built_in_kinds())}, or a JSON contract's path"
    )
    parser.add_argument("--compiler", metavar="C", help="a clang, opt or llc to ask which features it sends")
    parser.add_argument("--featurizer", metavar="F", help="a JSON featurizer that runs before the model")
    parser.add_argument("--signature", metavar="S", help="the signature to check")
    parser.add_argument("--tags", metavar="T", help="the graph's tags, separated by commas")


def run(arguments: argparse.Namespace) -> int:
    contract = load_contract(arguments.kind)
    featurizer = None if arguments.featurizer is None else load_featurizer(arguments.featurizer)
    if arguments.compiler is not None:
        contract = _as_sent_by(arguments.compiler, contract)
    obstacles = validate_model(
        arguments.model, contract, featurizer=featurizer, tags=arguments.tags, signature=arguments.signature
    )
    source = "" if arguments.compiler is None else f", with the features that {arguments.compiler} sends"
    print(f"{arguments.model} meets {contract.name}{source}.")
    if obstacles:
        print("tfutils can run it, but these would stop it inside LLVM itself:", *obstacles, sep="\n  - ")
    return 0


def _as_sent_by(compiler: str, contract: Contract) -> Contract:
    from tfutils.llvm.drivers import driver_for  # only --compiler waits for the means to start one
    from tfutils.llvm.hosting.probe import advisor_features, sends_sound_default

    decision = contract.decision and contract.decision.name
    advisor = next((advisor for advisor in ADVISORS.values() if advisor.decision == decision), None)
    if advisor is None:
        raise SpecError(
            f"--compiler is for an advisor's policy ({', '.join(ADVISORS)}), not for {contract.name}"
        )
    features, extra = tuple(advisor_features(compiler, advisor.name)), contract.extra_features
    if advisor.tells_default and not sends_sound_default(driver_for([compiler])):
        extra = tuple(spec for spec in extra if spec.name != DEFAULT_FEATURE)
    return replace(contract, features=features, extra_features=extra)
