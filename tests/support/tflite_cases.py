"""A use of every TFLite op that tfutils takes, as the arguments of `one_op`."""

import numpy as np
from tflite_models import Fed, table

EVENTS = 9
_random = np.random.default_rng(0)


def weights(*shape):
    return _random.normal(0, 2, shape).astype(np.float32)


def floats(*shape):
    return Fed(weights(EVENTS, *shape))


def positive(*shape):
    return Fed(np.abs(weights(EVENTS, *shape)) + np.float32(0.1))


def integers(*shape, low=-4, high=5, dtype=np.int64):
    return Fed(_random.integers(low, high, (EVENTS, *shape)), dtype)


def huge(*shape):
    """Beyond what a float or an int32 holds."""
    return Fed(integers(*shape).events + 2**55)


def bools(*shape):
    return integers(*shape, low=0, high=2, dtype=bool)


def options(kind, **fields):
    return table(f"{kind}Options", **fields)


def _cases():
    edges = Fed([[-2.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3, 6, 7]] * EVENTS, np.float32)
    exact = "ABS NEG SQUARE SIGN CEIL FLOOR ROUND RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ZEROS_LIKE"
    for op in f"{exact} COS SIN ELU EXP TANH LOGISTIC HARD_SWISH LOG_SOFTMAX".split():
        yield op, [Fed(np.concatenate([edges.events, floats(9).events], 1))]
    for op in ("LOG", "SQRT", "RSQRT"):
        yield op, [positive(2, 9)]
    for op in ("ABS", "SIGN", "NEG"):
        yield op, [integers(9, dtype=np.int32)]
    for op in ("ADD", "SUB", "MUL"):
        yield op, [huge(2, 1), integers(3)], options(op.title())
    for op, activation in (("ADD", 1), ("SUB", 2), ("MUL", 3), ("DIV", 0)):
        yield op, [floats(2, 1, 3), floats(4, 1)], options(op.title(), fusedActivationFunction=activation)
    yield "ADD", [integers(5), np.int64(1)], options("Add", fusedActivationFunction=1)
    yield "DIV", [integers(5, dtype=np.int32), [-3, -2, 1, 2, 3]], options("Div")
    for op in ("FLOOR_DIV", "FLOOR_MOD"):
        yield op, [integers(5, dtype=np.int32), [-3, -2, 1, 2, 3]]
        yield op, [floats(5), floats(5)]
    for op in ("MAXIMUM", "MINIMUM"):
        yield op, [huge(2, 3), huge(3)]
    for op in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU"):
        yield op, [floats(2, 3), weights(3)]
    for op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        yield op, [huge(4, 1), huge(3)], None, bool
        yield op, [Fed([[0, np.nan, 1, -1]] * EVENTS, np.float32), np.float32(0)], None, bool
    yield "POW", [positive(5), floats(5)]
    yield "POW", [floats(5), np.float32(3)]
    yield "ADD_N", [floats(5), floats(5), floats(5)]
    yield "LOGICAL_NOT", [bools(5)]
    yield "LOGICAL_AND", [bools(2, 5), bools(5)]
    yield "LOGICAL_OR", [bools(2, 5), bools(5)]
    yield "SELECT", [bools(3), floats(3, 3), floats(3, 3)], None, np.float32
    yield "SELECT_V2", [bools(3), huge(3, 3), np.int64(-1)], None, np.int64
    for source, target in (
        (huge(5), "f4"),
        (floats(5), "i8"),
        (bools(5), "i8"),
        (floats(5), "?"),
        (huge(5), "i4"),
    ):
        yield "CAST", [source], None, target
    yield "LEAKY_RELU", [floats(9)], options("LeakyRelu", alpha=0.3)
    for approximate in (False, True):
        yield "GELU", [floats(9)], options("Gelu", approximate=approximate)
    repeating = options("Bucketize", boundaries=[-1, 0, 0, 0, 1.5, 3, 2**55])
    for source in (edges, integers(9), huge(3), Fed([[np.nan, np.inf, -np.inf]] * EVENTS, np.float32)):
        yield "BUCKETIZE", [source], repeating, np.int32
    yield "BUCKETIZE", [edges], options("Bucketize", boundaries=[np.nan, np.nan, 0, 1, np.nan]), np.int32

    yield "SHAPE", [floats(2, 3)], options("Shape", outType=2), np.int32
    yield "BROADCAST_ARGS", [[2, 1], [3]], None, np.int32
    yield "RANGE", [7, -2, -3], None, np.int32
    yield "FILL", [[2, 3], floats()]
    yield "BROADCAST_TO", [huge(3), [2, 3]]
    yield "RESHAPE", [huge(2, 3), [-1, 2]]
    yield "RESHAPE", [floats(1, 1), np.empty(0, np.int32)]
    yield "RESHAPE", [floats(2, 3)], options("Reshape", newShape=[3, 2])
    yield "SQUEEZE", [floats(1, 3, 1)], options("Squeeze", squeezeDims=[-1])
    yield "SQUEEZE", [floats(1, 3, 1)], options("Squeeze")
    yield "EXPAND_DIMS", [floats(2, 3), -2]
    yield "TRANSPOSE", [floats(2, 3, 4), [2, 0, 1]]
    yield "REVERSE_V2", [floats(2, 3), [1]]
    yield "TILE", [huge(2, 3), [2, 3]]
    yield "SLICE", [floats(3, 4), [1, 1], [-1, 2]]
    for masks in (
        {},
        {"beginMask": 1, "endMask": 2},
        {"shrinkAxisMask": 1},
        {"newAxisMask": 1},
        {"ellipsisMask": 1},
    ):
        yield "STRIDED_SLICE", [floats(3, 4, 5), [1, -1], [3, 0], [1, -2]], options("StridedSlice", **masks)
    yield "CONCATENATION", [floats(2, 1), weights(2, 2), floats(2, 3)], options("Concatenation", axis=-1)
    yield "PACK", [huge(2), huge(2), huge(2)], options("Pack", valuesCount=3, axis=1)
    yield "UNPACK", [floats(2, 3)], options("Unpack", num=3, axis=-1), None, 3
    yield "SPLIT", [1, floats(2, 4)], options("Split", numSplits=2), None, 2
    yield "SPLIT_V", [floats(2, 4), [-1, 1], 1], options("SplitV", numSplits=2), None, 2
    yield "PAD", [floats(2, 3), [[0, 1], [2, 0]]]
    yield "PADV2", [floats(2, 3), [[0, 1], [2, 0]], np.float32(7)]
    yield "GATHER", [weights(5, 4), integers(1, 3, low=0)], options("Gather"), np.float32
    yield "GATHER", [huge(2, 5), [4, 0]], options("Gather", axis=-1)
    yield "GATHER", [huge(2, 5), integers(2, 3, low=0)], options("Gather", axis=1, batchDims=1)
    yield "GATHER_ND", [floats(5, 5, 2), integers(3, 2, low=0)]
    yield "EMBEDDING_LOOKUP", [integers(3, low=0, dtype=np.int32), weights(5, 4)], None, np.float32
    for axis in (-1, 0):
        yield "ONE_HOT", [integers(3), 4, np.float32(2), np.float32(-1)], options("OneHot", axis=axis), "f4"

    dense = options("FullyConnected", fusedActivationFunction=1)
    yield "FULLY_CONNECTED", [floats(2, 3, 4), weights(5, 4), weights(5)], dense
    yield (
        "FULLY_CONNECTED",
        [floats(1, 3, 4), weights(1, 4), None],
        options("FullyConnected", keepNumDims=True),
    )
    yield "BATCH_MATMUL", [floats(2, 3, 4), floats(5, 4)], options("BatchMatMul", adjY=True)
    yield "BATCH_MATMUL", [floats(2, 4, 3), weights(2, 4, 5)], options("BatchMatMul", adjX=True)
    for op in ("SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "MEAN"):
        yield op, [floats(2, 3, 4), [0, -1]], options("Reducer", keepDims=True)
        yield op, [(integers if op in ("REDUCE_PROD", "MEAN") else huge)(2, 3), 1], options("Reducer")
    for op in ("REDUCE_ALL", "REDUCE_ANY"):
        yield op, [bools(3, 2), [1]], options("Reducer")
    lowest = np.finfo(np.float32).min
    awkward = Fed(_random.choice([np.nan, np.inf, -np.inf, lowest, -lowest, 0], (EVENTS, 40, 3)), np.float32)
    for op, kind in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
        yield op, [awkward, -1], options(kind, outputType=4), np.int64
        yield op, [integers(5, 3, dtype=np.int32), 0], options(kind, outputType=2)
    for beta in (1, 0.5):
        yield "SOFTMAX", [floats(2, 5)], options("Softmax", beta=beta)
    yield "L2_NORMALIZATION", [Fed(floats(2, 5).events * [[0], [1]], np.float32)], options("L2Norm")


CASES = list(_cases())
RANDOM_CASES = [
    ("MULTINOMIAL", [np.log(np.float32([[1, 2, 5]])), 4000], options("Random", seed=1), np.int64),
    ("RANDOM_UNIFORM", [[4000]], options("Random", seed=1), np.float32),
    ("RANDOM_STANDARD_NORMAL", [[4000]], options("Random", seed=1), np.float32),
]
