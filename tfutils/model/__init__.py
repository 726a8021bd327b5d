"""Evaluating SavedModels and TFLite files, and checking them against a contract."""

from typing import TYPE_CHECKING

from tfutils.lazy import lazy_names

if TYPE_CHECKING:
    from tfutils.model.contracts.validation import ValidationError, validate_model
    from tfutils.model.evaluator import ModelEvaluator
    from tfutils.model.inputs import Inputs
    from tfutils.model.result import Result

__all__ = ["Inputs", "ModelEvaluator", "Result", "ValidationError", "validate_model"]

_HOMES = {
    "Inputs": "inputs",
    "ModelEvaluator": "evaluator",
    "Result": "result",
    "ValidationError": "contracts.validation",
    "validate_model": "contracts.validation",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
