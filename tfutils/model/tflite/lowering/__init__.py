"""TFLite's ops as native primitives. An op is one function in one of these files."""

from tfutils.model.tflite.lowering import arrays, elementwise, layers  # noqa: F401
from tfutils.model.tflite.lowering.walker import Lowered

__all__ = ["Lowered"]
