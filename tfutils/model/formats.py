"""Hands a model to the code for its format. Only a SavedModel's loads TensorFlow."""

from contextlib import nullcontext
from typing import Any

from tfutils.model.matching.ports import Attempt
from tfutils.model.matching.signatures import Description, Matched, OutputSpecs
from tfutils.model.request import Request


def describe(request: Request) -> Description:
    """With no signature chosen yet."""
    if request.files.tflite is not None:
        from tfutils.model.tflite.description import TFLiteDescription

        return TFLiteDescription(request)
    from tfutils.model.description import ModelDescription
    from tfutils.model.saved_model.reading import SavedModel

    return ModelDescription(SavedModel(request.files, request.tags), None)


def match_specs(
    description: Any, request: Request, output_specs: OutputSpecs, attempt: Attempt = nullcontext
) -> Matched:
    """`description` is what `describe` gave for this request's files."""
    if request.files.tflite is not None:
        from tfutils.model.tflite.matching import MatchedTFLite

        return MatchedTFLite(description, request, output_specs, attempt)
    from tfutils.model.saved_model import matching

    return matching.match_specs(description, request, output_specs, attempt)
