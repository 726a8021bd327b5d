"""Tensor specs, their JSON, and the packed record that a list of them defines."""

from tfutils.specs.element_types import ELEMENT_TYPES, element_type, type_name
from tfutils.specs.files import load_output_specs, load_specs, read_json
from tfutils.specs.record import byte_gather, record_dtype
from tfutils.specs.tensor_spec import LoggedFeatureSpec, TensorSpec, same_but_for_ones
from tfutils.specs.values import checked_column, checked_elements, checked_value

__all__ = [
    "ELEMENT_TYPES",
    "LoggedFeatureSpec",
    "TensorSpec",
    "byte_gather",
    "checked_column",
    "checked_elements",
    "checked_value",
    "element_type",
    "load_output_specs",
    "load_specs",
    "read_json",
    "record_dtype",
    "same_but_for_ones",
    "type_name",
]
