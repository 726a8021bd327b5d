"""Evaluating SavedModels, natively or on TensorFlow, and checking them against a contract."""

from tfutils.model.evaluator import ModelEvaluator
from tfutils.model.inputs import Inputs
from tfutils.model.result import Result
from tfutils.model.validation import ValidationError, validate_model

__all__ = ["Inputs", "ModelEvaluator", "Result", "ValidationError", "validate_model"]
