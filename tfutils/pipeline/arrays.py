"""The few operations that steps need, under the same names for NumPy arrays and TensorFlow tensors.

Arithmetic and comparisons are the operators of both.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Namespace:
    is_tensorflow: bool
    asarray: Callable[[Any], Any]
    dtype: Callable[[Any], np.dtype[Any]]
    cast: Callable[[Any, np.dtype[Any]], Any]
    reshape: Callable[[Any, Any], Any]
    shape: Callable[[Any], Any]  # as it is when the graph runs; `tensor.shape` may hold None
    expand_dims: Callable[[Any, int], Any]
    concat: Callable[[list[Any], int], Any]
    where: Callable[[Any, Any, Any], Any]
    sqrt: Callable[[Any], Any]
    log: Callable[[Any], Any]
    bucketize: Callable[[Any, NDArray[np.float32]], Any]


_NUMPY = Namespace(
    is_tensorflow=False,
    asarray=np.asarray,
    dtype=lambda array: array.dtype,
    cast=lambda array, dtype: array.astype(dtype, copy=False),
    reshape=lambda array, shape: array.reshape(shape),
    shape=np.shape,
    expand_dims=np.expand_dims,
    concat=np.concatenate,
    where=np.where,
    sqrt=np.sqrt,
    log=np.log,
    bucketize=lambda array, boundaries: boundaries.searchsorted(array, "right"),
)


def namespace_of(value: object) -> Namespace:
    tf = sys.modules.get("tensorflow")  # whoever holds a tensor has imported it
    is_tensor = tf is not None and not isinstance(value, np.ndarray) and tf.is_tensor(value)
    return _tensorflow(tf) if is_tensor else _NUMPY


@cache
def _tensorflow(tf: Any) -> Namespace:
    return Namespace(
        is_tensorflow=True,
        asarray=tf.convert_to_tensor,
        dtype=lambda tensor: np.dtype(tensor.dtype.as_numpy_dtype),
        cast=tf.cast,
        reshape=tf.reshape,
        shape=tf.shape,
        expand_dims=tf.expand_dims,
        concat=tf.concat,
        where=tf.where,
        sqrt=tf.sqrt,
        log=tf.math.log,
        bucketize=lambda tensor, boundaries: tf.raw_ops.Bucketize(
            input=tensor, boundaries=boundaries.tolist()
        ),
    )
