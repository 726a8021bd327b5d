"""The small network of a trained policy, and how it is fitted."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.quiet_tensorflow import import_tensorflow

Layers = tuple[NDArray[np.float32], ...]  # each layer's weights, then its biases

# What LLVM 19 to 22 send, but for `node_count` and `edge_count`, which every earlier decision changes.
CALLEE_FEATURES = (
    *("cost_estimate", "callee_basic_block_count", "callee_conditionally_executed_blocks"),
    *("is_callee_avail_external", "unsimplified_common_instructions", "simplified_instructions"),
    *("call_penalty", "call_argument_setup", "lowered_call_arg_setup", "indirect_call_penalty"),
    *("sroa_savings", "sroa_losses", "load_elimination", "load_relative_intrinsic", "num_loops"),
    *("jump_table_penalty", "case_cluster_penalty", "switch_default_dest_penalty", "switch_penalty"),
    *("dead_blocks", "is_multiple_blocks", "nested_inlines", "nested_inline_cost_estimate", "threshold"),
    *("constant_args", "constant_offset_ptr_args", "nr_ctant_params", "callsite_cost", "cold_cc_penalty"),
    "last_call_to_static_bonus",
)
CALLER_FEATURES = ("callsite_height", "caller_users", "is_caller_avail_external")
PASSING_FEATURES = ("callee_users", "caller_basic_block_count", "caller_conditionally_executed_blocks")
FEATURES = CALLEE_FEATURES + CALLER_FEATURES + PASSING_FEATURES

_COST, _USERS = FEATURES.index("cost_estimate"), FEATURES.index("callee_users")
# Logarithms alone would blur the small costs and counts on which most decisions turn.
_COST_STEPS = np.array(
    [-20, -10, -5, 0, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 75, 100, 150, 250], np.float32
)
_USER_STEPS = np.array([2, 3, 4, 5, 7], np.float32)
_WIDTHS = (len(FEATURES) + len(_COST_STEPS) + len(_USER_STEPS) + 1, 32, 16, 1)
SHAPES = [shape for pair in pairwise(_WIDTHS) for shape in (pair, pair[1:])]
_BATCH, _RATE, _DECAY = 512, 3e-3, 0.02


def logits(layers: Sequence[Any], features: Any, xp: Any = np) -> Any:
    """For rows of FEATURES. Above 0 is to inline. `xp` is NumPy, or TensorFlow's likeness of it."""
    values = xp.asarray(features, np.float32)
    cost, users = values[:, _COST : _COST + 1], values[:, _USERS : _USERS + 1]
    # A callee that others can see counts one user more than it has calls.
    copies_cost = cost * xp.maximum(users - 2, 0)
    wide = xp.concatenate([values, copies_cost], 1)
    steps = xp.concatenate([cost >= _COST_STEPS, users >= _USER_STEPS], 1)
    hidden = xp.concatenate([xp.sign(wide) * xp.log(1 + xp.abs(wide)) / 4, xp.asarray(steps, np.float32)], 1)
    for index in range(0, len(layers), 2):
        hidden = xp.matmul(xp.maximum(hidden, 0) if index else hidden, layers[index]) + layers[index + 1]
    return hidden[:, 0]


def random_layers(random: np.random.Generator) -> Layers:
    arrays = (
        random.normal(0, (2 / shape[0]) ** 0.5, shape) if shape[1:] else np.zeros(shape) for shape in SHAPES
    )
    return tuple(array.astype(np.float32) for array in arrays)


def fitted(
    layers: Layers,
    features: NDArray[np.int64],
    targets: NDArray[Any],
    weights: NDArray[Any],
    steps: int,
    random: np.random.Generator,
) -> Layers:
    """Goes on from `layers`. `targets` are probabilities of inlining, and rows are drawn by `weights`."""
    rows = random.choice(len(features), (steps, _BATCH), p=weights / weights.sum())
    result = _fitter()(layers, features, targets.astype(np.float32), rows)
    return tuple(array.numpy() for array in result)


@cache
def _fitter() -> Any:
    """The whole of AdamW as one graph: a step from Python would take longer than its arithmetic."""
    tf = import_tensorflow()

    def fit(layers: Any, features: Any, targets: Any, rows: Any) -> Any:
        def step(count: Any, layers: Any, means: Any, squares: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(layers)
                scores = logits(layers, tf.gather(features, rows[count]), tf.experimental.numpy)
                losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.gather(targets, rows[count]), scores)
                loss = tf.reduce_mean(losses)
            slopes, done = tape.gradient(loss, layers), tf.cast(count + 1, tf.float32)
            means = tuple(0.9 * old + 0.1 * slope for old, slope in zip(means, slopes, strict=True))
            squares = tuple(0.99 * old + 0.01 * slope**2 for old, slope in zip(squares, slopes, strict=True))
            rate = _RATE * (1 - done / tf.cast(tf.shape(rows)[0], tf.float32))
            unbiased = tf.sqrt(1 - 0.99**done) / (1 - 0.9**done)
            layers = tuple(
                layer - rate * (unbiased * mean / (tf.sqrt(square) + 1e-7) + _DECAY * layer)
                for layer, mean, square in zip(layers, means, squares, strict=True)
            )
            return count + 1, layers, means, squares

        zeros = tuple(map(tf.zeros_like, layers))
        return tf.while_loop(lambda count, *_: count < tf.shape(rows)[0], step, (0, layers, zeros, zeros))[1]

    return tf.function(fit, reduce_retracing=True, autograph=False)
