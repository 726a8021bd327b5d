"""Evaluating SavedModels and TFLite files, and checking them against a contract."""

from tfutils.model.contracts.validation import ValidationError, validate_model
from tfutils.model.evaluator import ModelEvaluator
from tfutils.model.inputs import Inputs
from tfutils.model.result import Result

__all__ = ["Inputs", "ModelEvaluator", "Result", "ValidationError", "validate_model"]
