"""Compiles a graph to a Program."""

from llvmlite import ir

from tfutils.jit.machine import Target, compile_object
from tfutils.native.abi import RUN_BLOCKS, RUN_ROWS, Program
from tfutils.native.blocks import for_block
from tfutils.native.builder import Vectors
from tfutils.native.entries import emit_decide, emit_evaluate, emit_rows
from tfutils.native.graph import Constant, CountAbove, Graph, Input, MatMul, Node, View
from tfutils.native.memory import ConstantPool
from tfutils.native.routine import Routine
from tfutils.native.schedule import Schedule, output_record

_OPERATIONS_WORTH_THE_GIL = 1_000_000
_BLOCK_SIZES = (96, 48, 24, 12, 6)  # multiples of the usual tile heights
_SMALL_BLOCK_BYTES = 32 << 10


def compile_graph(graph: Graph, target: Target) -> Program:
    vectors = Vectors.of(target)
    module = ir.Module()
    module.triple = target.triple
    pool = ConstantPool()
    nodes = graph.nodes()
    outputs = output_record([*graph.outputs, graph.status])
    columns = sorted({node.name for node in nodes if isinstance(node, Input)})
    operations = sum(map(_operations, nodes))

    routine = Routine(module, "event", Schedule(graph, outputs, None), pool, vectors)
    release_gil = operations > _OPERATIONS_WORTH_THE_GIL
    if graph.outputs and graph.outputs[0].size == 1:
        emit_decide(module, routine, graph.input_record, outputs, release_gil=release_gil)
    event_bytes = max(
        emit_evaluate(module, routine, outputs, release_gil=release_gil),
        emit_rows(module, RUN_ROWS, routine, 1, graph.input_record, columns, outputs),
    )
    events, block_bytes = _block_events(nodes, event_bytes), 0
    if events > 1:
        routine = Routine(module, "block", Schedule(for_block(graph, events), outputs, events), pool, vectors)
        block_bytes = emit_rows(module, RUN_BLOCKS, routine, events, graph.input_record, columns, outputs)
    code = compile_object(str(module), target, optimize=False)
    return Program(code, pool.content(), columns, event_bytes, block_bytes, events, operations)


def _operations(node: Node) -> int:
    """In multiply-adds of a matrix product, which are the cheapest work there is."""
    if isinstance(node, MatMul):
        return node.size * node.operands[0].shape[-1]
    return (
        0 if isinstance(node, View | Constant) else node.size * (100 if isinstance(node, CountAbove) else 2)
    )


def _block_events(nodes: list[Node], event_bytes: int) -> int:
    """Enough events to repay reading the weights, while their values still take less room than those."""
    products = [node for node in nodes if isinstance(node, MatMul) and isinstance(node.operands[1], Constant)]
    if products and all(node.shape[-2] >= _BLOCK_SIZES[-2] for node in products):
        return 1
    room = max(_SMALL_BLOCK_BYTES, 4 * sum(node.operands[1].size * node.dtype.itemsize for node in products))
    return next((events for events in _BLOCK_SIZES if events * event_bytes <= room), 1)
