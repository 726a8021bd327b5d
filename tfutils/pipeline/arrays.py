"""NumPy and TensorFlow under the same names, so that a step is written once."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Namespace:
    """What is not defined here, such as `reshape`, `where` and `concat`, the two libraries spell alike."""

    library: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, name)

    @property
    def is_tensorflow(self) -> bool:
        return self.library is not np

    def asarray(self, value: Any) -> Any:
        return self.convert_to_tensor(value) if self.is_tensorflow else np.asarray(value)

    def dtype(self, tensor: Any) -> np.dtype[Any]:
        element_type: np.dtype[Any] = tensor.dtype.as_numpy_dtype if self.is_tensorflow else tensor.dtype
        return np.dtype(element_type)

    def cast(self, tensor: Any, dtype: np.dtype[Any]) -> Any:
        return self.library.cast(tensor, dtype) if self.is_tensorflow else tensor.astype(dtype, copy=False)

    def log(self, tensor: Any) -> Any:
        if self.is_tensorflow:
            return self.math.log(tensor)
        return np.log(tensor, dtype=np.float64).astype(tensor.dtype)  # the nearest float, as when compiled

    def bucketize(self, tensor: Any, boundaries: NDArray[np.float32]) -> Any:
        if self.is_tensorflow:
            return self.raw_ops.Bucketize(input=tensor, boundaries=boundaries.tolist())
        return boundaries.searchsorted(tensor, "right")


def namespace_of(value: object) -> Namespace:
    tf = sys.modules.get("tensorflow")  # whoever holds a tensor has imported it
    is_tensor = tf is not None and not isinstance(value, np.ndarray) and tf.is_tensor(value)
    return Namespace(tf if is_tensor else np)
