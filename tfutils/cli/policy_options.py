"""The options that `run`, `collect` and `compare` share."""

import argparse
from typing import TYPE_CHECKING

from tfutils.errors import SpecError
from tfutils.llvm.hosting.advisors import ADVISORS

if TYPE_CHECKING:
    from tfutils.llvm.hosting.python.policy import PythonPolicy
    from tfutils.model import ModelEvaluator

MODEL_HELP = "a model's folder, a .tflite file, or FILE.py:FUNCTION"


def add_policy_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--advisor", choices=ADVISORS, help="(default: by the name of the model's decision)")
    parser.add_argument("--featurizer", metavar="F", help="a featurizer's JSON file, to run before the model")
    add_hosting_options(parser, "for the draws of a sampling policy")


def add_hosting_options(parser: argparse.ArgumentParser, seed_help: str) -> None:
    parser.add_argument("--seed", type=int, metavar="N", help=seed_help)
    parser.add_argument("--timeout", type=float, metavar="S", help="stop a compiler after this many seconds")
    parser.add_argument(
        "--max-decisions",
        type=int,
        metavar="N",
        help="stop a compiler that asks more often in one module or function (default: "
        + ", ".join(f"{advisor.name} {advisor.decision_budget}" for advisor in ADVISORS.values())
        + ")",
    )


def load_model(path: str | None, arguments: argparse.Namespace) -> ModelEvaluator | PythonPolicy | None:
    if path is None:
        if arguments.featurizer is not None:
            raise SpecError("--featurizer needs a --model")
        return None
    from tfutils.llvm.hosting.python.policy import PythonPolicy, names_python

    if names_python(path):
        if arguments.featurizer is not None:
            raise SpecError(f"--featurizer is compiled in front of a model; {path} can call one itself")
        return PythonPolicy(path)
    from tfutils.model import ModelEvaluator

    if arguments.featurizer is None:
        return ModelEvaluator(path)
    from tfutils.pipeline import load_featurizer

    return ModelEvaluator(path, featurizer=load_featurizer(arguments.featurizer))
