"""Random TensorFlow graphs on which two correct engines must agree.

Rounding would spoil that wherever it meets a step or a cancellation. So sums and products of many terms take
small whole numbers, which are exact in any order, and a tensor that has been through a function such as exp
is "rough": from then on it meets only ops that keep a small error small.
"""

import math
from dataclasses import dataclass

import numpy as np
from differential import DIVISORS, edge_values, ordinary, with_edges

from tfutils.quiet_tensorflow import import_tensorflow

tf = import_tensorflow()
FLOATS, WIDE_INTEGERS = ["float32", "float64"], ["int32", "int64"]
SIGNED = ["int8", "int16", *WIDE_INTEGERS]
NUMBERS = [*FLOATS, *SIGNED, "uint8", "uint16", "uint32", "uint64"]
TYPES = [*NUMBERS, "bool"]
COMMON = [*FLOATS, *WIDE_INTEGERS]
SIZES = [1, 1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 70]
MAX_ELEMENTS = 3000
STEPS = {}


@dataclass(frozen=True)
class Value:
    tensor: object
    is_rough: bool = False


def step(*types, takes_rough=False, is_rough=False, rank=0):
    def register(function):
        STEPS[function.__name__] = function, types, takes_rough, is_rough, rank
        return function

    return register


class Builder:
    def __init__(self, inputs):
        self.values = [Value(tensor) for tensor in inputs]

    def add(self, name, seed):
        function, types, takes_rough, is_rough, rank = STEPS[name]
        self.random = np.random.default_rng(seed)
        allowed = [value for value in self.values if takes_rough or not value.is_rough]
        source = allowed[-min(self.random.geometric(0.6), len(allowed))]
        x = source.tensor
        if x.dtype.name not in types:
            x = cast(x, self.pick([each for each in types if each in FLOATS or not source.is_rough]))
        while x.shape.rank < rank:
            x = x[..., None]
        result = function(self, x)
        if 0 < result.shape.num_elements() <= MAX_ELEMENTS and result.shape.rank <= 5:
            self.values.append(Value(result, source.is_rough or is_rough))

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def axis(self, x):
        return int(self.random.integers(-x.shape.rank, x.shape.rank))

    def like(self, shape, dtype, *, broadcast=False):
        """A constant, or an earlier exact tensor pressed into this shape."""
        shape = list(shape)
        if broadcast:
            shape = [self.pick([size, size, 1]) for size in shape[self.pick([0, 0, 1, 5]) :]]
        if self.random.random() < 0.3:
            return tf.constant(
                ordinary(dtype, shape, 1, self.random.integers(99))[0].round()
                if dtype != "bool"
                else self.random.random(shape) < 0.5
            )
        x = cast(self.pick([value for value in self.values if not value.is_rough]).tensor, dtype)
        flat, count = tf.reshape(x, [-1]), math.prod(shape)
        copies = -(-count // flat.shape[0])
        return tf.reshape(tf.reshape(tf.broadcast_to(flat, [copies, flat.shape[0]]), [-1])[:count], shape)

    def partner(self, x):
        return self.like(x.shape, x.dtype.name, broadcast=True)

    def indices(self, shape, limit):
        return self.like(shape, self.pick(WIDE_INTEGERS)) % limit


def cast(x, dtype):
    if x.dtype.is_floating and dtype not in (*FLOATS, "bool"):  # C leaves it undefined where it does not fit
        x = tf.abs(without_nans(small(x)))
    return tf.cast(x, dtype)


def bounded(x):
    return tf.minimum(tf.maximum(x, -4), 4)


def small(x):
    return tf.round(bounded(x))


def without_nans(x):
    return tf.where(x == x, x, tf.zeros_like(x))


@step(*TYPES)
def casting(b, x):
    return cast(x, b.pick(TYPES))


@step(*NUMBERS)
def arithmetic(b, x):
    function = b.pick([tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum])
    return function(*[x, b.partner(x)][:: b.pick([1, -1])])


@step(*COMMON)
def division(b, x):
    divisor = tf.abs(without_nans(small(b.partner(x)))) * 2 - 3
    return b.pick([tf.math.floordiv, tf.math.floormod])(x, tf.where(divisor == -1, divisor - 1, divisor))


@step(*FLOATS)
def quotient(b, x):
    """Whole multiples are among the edge values, and their quotients lie on these steps."""
    steps = [
        tf.identity,
        tf.floor,
        lambda x: x >= 1,
        lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[1, 2]),
    ]
    return b.pick(steps)(x / b.pick(DIVISORS))


@step(*SIGNED)
def bitwise(b, x):
    return b.pick([tf.bitwise.bitwise_and, tf.bitwise.bitwise_or, tf.bitwise.bitwise_xor])(x, b.partner(x))


@step(*NUMBERS)
def comparison(b, x):
    return b.pick([tf.less, tf.less_equal, tf.greater, tf.greater_equal, tf.equal, tf.not_equal])(
        x, b.partner(x)
    )


@step("bool")
def logic(b, x):
    return b.pick([tf.logical_and, tf.logical_or, lambda x, _: ~x])(x, b.partner(x))


@step(*COMMON)
def sign_functions(b, x):
    return b.pick([tf.abs, tf.negative, tf.sign, tf.square, tf.zeros_like, tf.ones_like])(x)


@step(*FLOATS)
def steps_of_floats(b, x):
    tests = [tf.math.is_nan, tf.math.is_inf, tf.math.is_finite]
    return b.pick([tf.floor, tf.math.ceil, tf.round, tf.nn.relu, tf.nn.relu6, tf.nn.leaky_relu, *tests])(x)


@step(*FLOATS, takes_rough=True, is_rough=True)
def smooth(b, x):
    functions = [tf.tanh, tf.sigmoid, tf.math.erf, tf.math.erfc, tf.sin, tf.cos, tf.nn.elu, tf.nn.selu]
    functions += [tf.nn.softplus, tf.nn.softsign, lambda x: tf.exp(x - 4), lambda x: tf.math.expm1(x / 4)]
    of_positives = [tf.math.log, tf.math.log1p, tf.sqrt, tf.math.rsqrt, tf.math.reciprocal, lambda x: x**0.3]
    function = b.pick(functions + of_positives)
    return function(bounded(x) + 5 * (function in of_positives))


@step(*FLOATS, takes_rough=True, is_rough=True, rank=1)
def softmax(b, x):
    # TensorFlow's softmax of a NaN depends on the CPU.
    function, logits = b.pick([(tf.nn.softmax, without_nans(x)), (tf.nn.log_softmax, x)])
    return function(bounded(logits), b.axis(x))


@step(*COMMON)
def bucketize(b, x):
    boundaries = np.sort(b.random.normal(0, 3, b.pick([1, 5, 40, 1200])).round(b.pick([0, 1, 3])))
    edges = edge_values("float32")
    boundaries = np.sort([*boundaries, *b.random.choice(edges[~np.isnan(edges)], 4)])
    return tf.raw_ops.Bucketize(input=x, boundaries=boundaries.tolist())


@step(*TYPES, takes_rough=True)
def select(b, x):
    return tf.where(b.like(x.shape, "bool", broadcast=True), *[x, b.partner(x)][:: b.pick([1, -1])])


@step(*COMMON, takes_rough=True)
def conditional(b, x):
    other = b.partner(x)
    return tf.cond(b.like([], "bool"), lambda: -x, lambda: tf.maximum(x, other))


@step(*TYPES, takes_rough=True)
def reshape(b, x):
    count, shape = x.shape.num_elements(), []
    for _ in range(b.random.integers(3)):
        shape.append(b.pick([size for size in range(1, count + 1) if count % size == 0]))
        count //= shape[-1]
    return tf.reshape(x, [*shape, -1])


@step(*TYPES, takes_rough=True, rank=2)
def transpose(b, x):
    return tf.transpose(x, b.random.permutation(x.shape.rank))


@step(*TYPES, takes_rough=True, rank=1)
def slicing(b, x):
    def part(size):
        at = int(b.random.integers(-size, size))
        return b.pick(
            [slice(None), slice(None), at, slice(at, None), slice(None, None, -1), slice(at, None, -2)]
        )

    return x[tuple(map(part, x.shape))]


@step(*COMMON, "bool", takes_rough=True, rank=1)
def growing(b, x):
    counts = b.random.integers(0, 3, (x.shape.rank, 2))
    stacked = tf.broadcast_to(x, [b.pick(SIZES[:6]), *x.shape])
    return b.pick([lambda: tf.pad(x, counts), lambda: tf.tile(x, counts[:, 0] % 2 + 1), lambda: stacked])()


@step(*TYPES, takes_rough=True, rank=1)
def joining(b, x):
    axis, shape = b.axis(x), list(x.shape)
    if b.random.random() < 0.3:
        return tf.stack([b.like(shape, x.dtype.name), x], axis)
    shape[axis] = b.pick(SIZES[:8])
    return tf.concat([x, b.like(shape, x.dtype.name), x][: b.pick([2, 3])], axis)


@step(*COMMON, takes_rough=True, rank=1)
def splitting(b, x):
    axis = b.axis(x)
    return b.pick(tf.unstack(x, axis=axis) + tf.split(tf.concat([x, -x], axis), [1, -1], axis) * 4)


@step(*COMMON, "bool", takes_rough=True, rank=1)
def gather(b, x):
    axis = b.axis(x) % x.shape.rank
    batch_dims = int(b.random.integers(axis + 1))
    shape = [*x.shape[:batch_dims], *[b.pick(SIZES[:9]) for _ in range(b.random.integers(3))]]
    return tf.gather(x, b.indices(shape, x.shape[axis]), axis=axis, batch_dims=batch_dims)


@step(*WIDE_INTEGERS)
def one_hot(b, x):
    return tf.one_hot(x, b.pick(SIZES[:8]), axis=b.pick([0, -1]), dtype=b.pick(COMMON))


@step(*COMMON, rank=1)
def reduction(b, x):
    axes, keepdims = sorted({b.axis(x) % x.shape.rank for _ in range(2)}), b.pick([False, True])
    return b.pick(
        [
            lambda: b.pick([tf.reduce_max, tf.reduce_min])(x, axes, keepdims),
            lambda: tf.reduce_sum(small(x), axes, keepdims),
            lambda: tf.reduce_prod(tf.sign(x), axes, keepdims),
            lambda: b.pick([tf.reduce_all, tf.reduce_any])(x > 0, axes, keepdims),
            lambda: b.pick([tf.argmax, tf.argmin])(x, axes[0]),
        ]
    )()


@step(*FLOATS, takes_rough=True, is_rough=True, rank=1)
def mean(b, x):
    return tf.reduce_mean(bounded(x), b.axis(x))


@step(*COMMON, rank=1)
def scan(b, x):
    function, terms = b.pick([(tf.cumsum, small), (tf.math.cumprod, tf.sign)])
    return function(terms(x), b.axis(x), exclusive=b.pick([False, True]), reverse=b.pick([False, True]))


@step(*COMMON, rank=1)
def top_k(b, x):
    x = without_nans(x)
    return b.pick(tf.math.top_k(x, int(b.random.integers(min(x.shape[-1], 12))) + 1))


@step(*FLOATS, "int32", rank=2)
def matmul(b, x):
    stack, is_flipped = b.pick([[], list(x.shape[:-2])]), b.pick([False, True])
    right = b.like([*stack, *[x.shape[-1], b.pick(SIZES)][:: -1 if is_flipped else 1]], x.dtype.name)
    return tf.matmul(small(x), small(right), transpose_b=is_flipped)


@step(*FLOATS, rank=2)
def masked_rows(b, x):
    weights = ordinary(x.dtype.name, [b.pick(SIZES)], x.shape[-1]).round()
    return tf.where(b.like([*x.shape[:-1], 1], "bool"), tf.nn.relu(small(x) @ weights), -1)


@step(*FLOATS, rank=2)
def einsum(b, x):
    other = b.like([x.shape[-2], b.pick(SIZES[:8]), x.shape[-1]], x.dtype.name)
    return tf.einsum(
        b.pick(["...ab,acb->...ca", "...ab,acb->...c", "...ab,acb->b...c"]), small(x), small(other)
    )


def input_columns(seed):
    random, columns = np.random.default_rng(seed), []
    for index in range(random.integers(1, 4)):
        shape = random.choice(SIZES, random.integers(4))
        shape = shape if shape.prod() <= MAX_ELEMENTS else shape[:1]
        columns.append(with_edges(random.choice(TYPES + COMMON * 2), shape, 54, seed + index))
    return columns


def outputs_of(steps, inputs):
    """The last value, and a few others: those in between stay free to fuse."""
    builder = Builder(inputs)
    for name, seed in steps:
        builder.add(name, seed)
    return [value.tensor for value in builder.values[::-3]]
