"""A trained policy: a network, and a table of exceptions to it.

LLVM sends no names, so an exception knows its calls by a hash of their features. Each call has three such
keys: for its callee's shape; for that in this caller; and for all that is known. The finest one decides.
"""

import hashlib
import io
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import CompilerError
from tfutils.learning.training.network import (
    CALLEE_FEATURES,
    CALLER_FEATURES,
    FEATURES,
    SHAPES,
    Layers,
    logits,
)
from tfutils.llvm.hosting.policies import Decide, Decider
from tfutils.logging.formats.training_log.header import Header
from tfutils.quiet_tensorflow import import_tensorflow

Keys = tuple[int, int, int]  # the coarsest first
LEVELS = range(3)

# In a model's folder, so that training can go on from it.
POLICY_FILE = "assets/tfutils_policy.npy"

_CLIP = 1 << 20  # with factors of 36 bits, no sum overflows
_COVERED = (len(CALLEE_FEATURES), len(CALLEE_FEATURES + CALLER_FEATURES), len(FEATURES))
_FACTORS = np.array(
    [
        [
            int(hashlib.sha256(f"{level} {name}".encode()).hexdigest()[:9], 16) * (position < covered)
            for position, name in enumerate(FEATURES)
        ]
        for level, covered in enumerate(_COVERED)
    ],
    np.int64,
)
_CERTAIN = 1000.0  # a logit beyond any of the network's


def keys_of(features: Any, xp: Any = np) -> Any:
    """Of rows of FEATURES. A key's remainder by 3 is its level."""
    clipped = xp.maximum(xp.minimum(features, np.int64(_CLIP)), np.int64(-_CLIP))
    return xp.sum(clipped[:, None, :] * (3 * (_FACTORS // 3)), axis=2) + np.array(LEVELS)


@dataclass(frozen=True, eq=False)
class TrainedPolicy(Decider):
    """It answers a compiler itself, so that a trial pays for no export."""

    layers: Layers
    exceptions: Mapping[int, bool] = field(default_factory=dict)
    # Inline functions that the linker will drop count as growth, so good policies pass LLVM's own limit of 2.
    growth_limit = 10

    def inlines(self, keys: Keys, by_network: bool) -> bool:
        get = self.exceptions.get
        return get(keys[2], get(keys[1], get(keys[0], by_network)))

    def excepting(self, more: Mapping[int, bool]) -> TrainedPolicy:
        return TrainedPolicy(self.layers, {**self.exceptions, **more})

    def only(self, keys: Iterable[int]) -> TrainedPolicy:
        return TrainedPolicy(self.layers, {key: self.exceptions[key] for key in keys})

    def bind(self, header: Header, recording: bool) -> Decide:
        sent = [spec.name for spec in header.features]
        if missing := [name for name in FEATURES if name not in sent]:
            raise CompilerError(f"training needs LLVM 19 or later; this compiler sends no {missing[0]!r}")
        fields = ("q" if name in FEATURES else f"{header.record_dtype[name].itemsize}x" for name in sent)
        unpack = struct.Struct(f"={''.join(fields)}").unpack
        read = _reader(self._network, tuple(name for name in sent if name in FEATURES))
        return lambda record: int(self.inlines(*read(unpack(record))))

    def tensorflow_logits(self, inputs: Mapping[str, Any]) -> Any:
        """The same policy, for export."""
        tf = import_tensorflow()
        features = tf.concat([tf.reshape(inputs[name], [-1, 1]) for name in FEATURES], 1)
        keys = keys_of(features, tf.experimental.numpy)
        result = logits(self.layers, features, tf.experimental.numpy)
        for level in LEVELS:
            if table := sorted(key for key in self.exceptions if key % 3 == level):
                signs = np.array([1 if self.exceptions[key] else -1 for key in table], np.float32)
                found = tf.cast(tf.equal(keys[:, level : level + 1], np.array(table)), tf.float32)
                sign = tf.reduce_sum(found * signs, 1)
                result = tf.where(tf.equal(sign, 0), result, sign * _CERTAIN)
        return result

    def to_bytes(self) -> bytes:
        table = np.array(sorted(self.exceptions.items()), np.int64).reshape(-1, 2)
        with io.BytesIO() as file:
            np.save(file, table)
            for array in self.layers:
                np.save(file, array)
            return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> TrainedPolicy:
        file, arrays = io.BytesIO(content), []
        while file.tell() < len(content):
            arrays.append(np.load(file))
        if [array.shape for array in arrays[1:]] != SHAPES:
            raise ValueError("its network has another shape")
        return cls(tuple(arrays[1:]), {key: bool(value) for key, value in arrays[0].tolist()})

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    @cached_property
    def _network(self) -> bytes:
        return TrainedPolicy(self.layers).to_bytes()


@lru_cache(maxsize=4)
def _reader(network: bytes, order: tuple[str, ...]) -> Any:
    """A worker meets the same calls in build after build."""
    layers, positions = TrainedPolicy.from_bytes(network).layers, list(map(order.index, FEATURES))

    @lru_cache(maxsize=1 << 17)
    def read(values: tuple[int, ...]) -> tuple[Keys, bool]:
        row: NDArray[np.int64] = np.array([values])[:, positions]
        return keys_of(row)[0].tolist(), bool(logits(layers, row)[0] > 0)

    return read
