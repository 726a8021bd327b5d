"""The packed record: every tensor's bytes in spec order, with no padding, as LLVM sends an observation."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import SpecError, checked_iterable
from tfutils.specs.tensor_spec import MAX_TENSOR_BYTES, LoggedFeatureSpec, TensorSpec


def record_dtype(specs: Iterable[TensorSpec | LoggedFeatureSpec]) -> np.dtype[np.void]:
    """The structured dtype of one event. Fields go by their logging names."""
    logged = [LoggedFeatureSpec.of(spec) for spec in checked_iterable(specs, "specs")]
    repeated = [name for name, count in Counter(item.name for item in logged).items() if count > 1]
    if repeated:
        raise SpecError(f"duplicate names: {', '.join(map(repr, repeated))}; give each its own logging name")
    size = sum(item.spec.byte_size for item in logged)
    if size > MAX_TENSOR_BYTES:
        raise SpecError(f"one event would take {size} bytes; the limit is 1 GiB")
    return np.dtype([(item.name, item.spec.dtype, item.spec.shape) for item in logged])


def byte_gather(source: np.dtype[Any], names: Iterable[str]) -> NDArray[np.intp]:
    """The byte positions that pick these fields, packed and in this order, out of a `source` record."""
    fields: Any = source.fields
    spans = [fields[name][1] + np.arange(fields[name][0].itemsize) for name in names]
    return np.concatenate([np.empty(0, np.intp), *spans])
