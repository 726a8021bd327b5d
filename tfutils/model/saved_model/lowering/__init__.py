"""TensorFlow's ops as native primitives. An op is one function, named after it, in one of these files."""

from tfutils.model.saved_model.lowering import arrays, control_flow, elementwise, linear, reductions, sampling  # noqa: F401
from tfutils.model.saved_model.lowering.walker import lower

__all__ = ["lower"]
