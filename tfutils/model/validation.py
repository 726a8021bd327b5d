"""Checks a model against its kind, or against a user's own contract."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tfutils.errors import ModelError, SpecError
from tfutils.model.contracts import Kind, load_contract
from tfutils.model.folder import model_folder
from tfutils.specs import TensorSpec


class ValidationError(ModelError):
    """A model breaks a contract, in each of the ways in `problems`."""

    def __init__(self, subject: str, problems: Sequence[str]) -> None:
        super().__init__(subject, problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n  - ".join([f"{self.args[0]}:", *self.problems])


def validate_model(
    path: str | os.PathLike[str],
    kind: Kind,
    *,
    features: Iterable[TensorSpec] | None = None,
    tags: str | Iterable[str] | None = None,
    signature: str | None = None,
) -> None:
    """Raises a `ValidationError` with every problem, unless the model has all that `kind` asks for.

    `kind` is a built-in kind's name, or a contract as a JSON file or a dict. `features` take the place of
    the contract's own: `tfutils.llvm.advisor_features` gives those of a real compiler.
    """
    contract, folder = load_contract(kind), model_folder(path)
    if features is not None:
        features = tuple(features)
        if not all(isinstance(spec, TensorSpec) for spec in features):
            raise SpecError(f"features is {features!r:.80}; allowed: a list of TensorSpecs")
        contract = replace(contract, features=features)

    from tfutils.model.contract_checks import find_problems  # loads TensorFlow

    if problems := find_problems(folder, contract, tags, signature):
        raise ValidationError(f"{path} does not meet {contract.name}", problems)
