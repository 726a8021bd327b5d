"""Shows that a graph treats the rows of a batch separately, so that TensorFlow may run them together.

Shapes are inferred twice: for one event, and for a large prime number of them. A tensor that depends on
the inputs must be one event's tensor, stacked along axis 0. Most ways to mix rows (reducing over them,
moving the axis, pairing each with each) break that rule; those that keep the shape have a test below.
An op that is not listed is assumed to mix.
"""

from collections.abc import Callable, Collection, Mapping
from enum import Enum
from typing import Any

from tfutils.model.saved_model.flat_graph import FlatGraph, has_effect, operands, static_shape
from tfutils.model.saved_model.reading import RANDOM_OPS, tf
from tfutils.model.shapes import Shape, is_static
from tfutils.native.traversal import postorder

_PROBE_EVENTS = 4099


class _Kind(Enum):
    FIXED = "the same for every batch"
    SIZE = "follows from the number of events"
    ROWS = "one block of axis 0 for each event"


_RESHAPES = {"Reshape", "Squeeze", "ExpandDims"}
_SIZE_OPS = {"Shape", "ShapeN", "Size"}
# The operand of each op that gives only the shape of its result.
_SHAPE_OPERAND = {"Reshape": 1, "BroadcastTo": 1, "Tile": 1, "Fill": 0, "RandomUniform": 0}
_SHAPE_OPERAND |= {"RandomUniformInt": 0, "RandomStandardNormal": 0}
_SAFE_IF_SHAPES_AGREE = set(
    """Abs Add AddN AddV2 All Any ArgMax ArgMin AsString AvgPool BatchMatMul BatchMatMulV2 BatchMatMulV3
    BiasAdd Bucketize Cast Ceil CheckNumerics ClipByValue ConcatV2 Conv2D Cos DepthwiseConv2dNative Div
    DivNoNan Elu EnsureShape Equal Erf Erfc Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual
    Identity IdentityN IsFinite IsInf IsNan LeakyRelu Less LessEqual Log Log1p LogicalAnd LogicalNot
    LogicalOr LookupTableFindV2 MatMul Max MaxPool Maximum Mean Min Minimum Mul Multinomial Neg NotEqual
    OneHot OnesLike Pack Pad PadV2 ParseExample ParseExampleV2 Pow Prod RealDiv Reciprocal Relu Relu6
    Rint Round Rsqrt Select SelectV2 Selu Sigmoid Sign Sin Slice Softplus Softsign Split SplitV Sqrt
    Square SquaredDifference StopGradient StringToHashBucketFast StringToNumber Sub Sum Tanh Transpose
    Unpack ZerosLike""".split()  # noqa: SIM905
)


def _is_inner_axis(tensor: Any, axis: Any) -> bool:
    value = tf.get_static_value(axis)
    return value is not None and bool((value % tensor.shape.rank != 0).all())


def _einsum_keeps_rows(op: Any, kinds: list[_Kind]) -> bool:
    terms, _, result = op.get_attr("equation").decode().partition("->")
    return all(
        term[:1] == result[:1]
        for term, kind in zip(terms.split(","), kinds, strict=True)
        if kind is _Kind.ROWS
    )


def _slices_forwards(op: Any, kinds: list[_Kind]) -> bool:
    strides = tf.get_static_value(op.inputs[3])
    return strides is not None and bool((strides > 0).all())


_SAFE_IF: dict[str, Callable[[Any, list[_Kind]], bool]] = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "TopKV2"), lambda op, kinds: op.inputs[0].shape.rank > 1),
    **dict.fromkeys(("Cumsum", "Cumprod", "ReverseV2"), lambda op, kinds: _is_inner_axis(*op.inputs)),
    "Einsum": _einsum_keeps_rows,
    "FusedBatchNormV3": lambda op, kinds: not op.get_attr("is_training"),
    "GatherV2": lambda op, kinds: kinds[0] is _Kind.FIXED or _is_inner_axis(op.inputs[0], op.inputs[2]),
    "ResourceGather": lambda op, kinds: kinds[0] is _Kind.FIXED,
    "StridedSlice": _slices_forwards,
}


def rows_are_independent(
    graph_def: Any, stacked: Mapping[str, tuple[int, ...]], fed: Collection[str], outputs: Collection[str]
) -> bool:
    """`stacked` has one event's shape, starting with 1, for each placeholder that would take many events."""
    try:
        one = FlatGraph(graph_def, stacked)
        many = FlatGraph(graph_def, {name: (_PROBE_EVENTS, *shape[1:]) for name, shape in stacked.items()})
    except ValueError:
        return False
    if any(has_effect(op_type) for op in many.reached_ops(outputs, fed) for op_type in many.op_types(op)):
        return False

    kinds: dict[str, _Kind] = {}
    roots = [many.tensor(name) for name in outputs]
    for tensor in postorder(roots, lambda t: [] if t.name in fed else operands(t), key=lambda t: t.name):
        if tensor.name in fed:
            kind: _Kind | None = _Kind.ROWS if tensor.name in stacked else None
        else:
            is_random = bool(many.op_types(tensor.op) & RANDOM_OPS)
            kind = _kind(tensor, [kinds[operand.name] for operand in operands(tensor)], is_random)
        if kind is None or (
            kind is _Kind.ROWS and not _is_stack(static_shape(tensor), static_shape(one.tensor(tensor.name)))
        ):
            return False
        kinds[tensor.name] = kind
    return all(kinds[name] is _Kind.ROWS for name in outputs)


def _kind(tensor: Any, kinds: list[_Kind], is_random: bool) -> _Kind | None:
    op = tensor.op
    if op.type in _SIZE_OPS:
        return _Kind.FIXED if set(kinds) == {_Kind.FIXED} else _Kind.SIZE
    sized = [index for index, kind in enumerate(kinds) if kind is _Kind.SIZE]
    only_shaped = sized == [_SHAPE_OPERAND.get(op.type)]
    if _Kind.ROWS not in kinds and not is_random:
        if only_shaped and tensor.shape.rank and (tensor.shape[0] or 1) % _PROBE_EVENTS == 0:
            return _Kind.ROWS
        return _Kind.SIZE if sized else _Kind.FIXED
    if (sized and not only_shaped) or not tensor.shape.rank:
        return None
    if op.type in _RESHAPES:
        return _Kind.ROWS
    blocks = {
        operand.shape[0] for operand, kind in zip(operands(tensor), kinds, strict=True) if kind is _Kind.ROWS
    }
    listed = op.type in _SAFE_IF_SHAPES_AGREE or op.type in _SHAPE_OPERAND
    safe = _SAFE_IF[op.type](op, kinds) if op.type in _SAFE_IF else listed
    return _Kind.ROWS if safe and blocks <= {tensor.shape[0]} else None


def _is_stack(many: Shape, one: Shape) -> bool:
    return is_static(one) and len(one) > 0 and many == (one[0] * _PROBE_EVENTS, *one[1:])
