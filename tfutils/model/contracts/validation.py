"""Checks a model against its kind, or against a user's own contract."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from tfutils.errors import ModelError, SpecError
from tfutils.model.request import Request
from tfutils.specs import TensorSpec

if TYPE_CHECKING:  # every evaluator imports this module, and should not wait for these
    from tfutils.model.contracts.contract import Kind
    from tfutils.pipeline import Featurizer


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
    featurizer: Featurizer | None = None,
    tags: str | Iterable[str] | None = None,
    signature: str | None = None,
) -> list[str]:
    """Raises a `ValidationError` with every problem, unless the model has all that `kind` asks for.

    `kind` is a built-in kind's name, or a contract as a JSON file or a dict. `features` take the place of
    the contract's own: `tfutils.llvm.advisor_features` gives those of a real compiler. With a `featurizer`,
    the inputs that count are its template's.

    Returns what would stop a policy inside LLVM itself, though tfutils can host a compiler with it.
    """
    from tfutils.model.contracts.checks import findings
    from tfutils.model.contracts.contract import load_contract

    contract = load_contract(kind)
    request = Request(path, tags=tags, signature=signature, featurizer=featurizer)
    if features is not None:
        specs = tuple(features) if isinstance(features, Iterable) else (features,)
        if not all(isinstance(spec, TensorSpec) for spec in specs):
            raise SpecError(f"features is {features!r:.80}; allowed: a list of TensorSpecs")
        contract = replace(contract, features=specs)

    problems, llvm_obstacles = findings(request, contract)
    if problems:
        raise ValidationError(f"{path} does not meet {contract.name}", problems)
    return llvm_obstacles
