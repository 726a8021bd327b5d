"""Writes small TFLite files with LiteRT's own copy of the schema, and runs them on LiteRT."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


class Fed:
    """An input, with its values in several events."""

    def __init__(self, events, dtype=None):
        self.events = np.asarray(events, dtype)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpacked(content):
    return schema.ModelT.InitFromPackedBuf(bytearray(content), 0)


def table(kind, **fields):
    made = getattr(schema, f"{kind}T")()
    assert fields.keys() <= vars(made).keys()
    vars(made).update(fields)
    return made


def one_op(op, operands, options=None, gives=None, outputs=1):
    """A model, and its events. Operands that are not `Fed` are constants; Python's integers are int32."""
    graph = table("SubGraph", tensors=[], inputs=[], outputs=[])
    number = getattr(schema.BuiltinOperator, op)
    code = table("OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127))
    code.version = 2 if op == "BROADCAST_TO" else 1
    model = table("Model", version=3, subgraphs=[graph], operatorCodes=[code], buffers=[table("Buffer")])
    columns, indices = {}, []

    def add(name, dtype, shape, buffer=0):
        kind = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        graph.tensors.append(table("Tensor", name=name, type=kind, shape=list(shape), buffer=buffer))
        return len(graph.tensors) - 1

    for position, operand in enumerate(operands):
        name = f"x{position}"
        if operand is None:
            indices.append(-1)
        elif isinstance(operand, Fed):
            columns[name] = operand.events
            indices.append(add(name, operand.events.dtype, operand.events.shape[1:]))
            graph.inputs.append(indices[-1])
        else:
            value = np.asarray(operand, getattr(operand, "dtype", np.int32))
            model.buffers.append(table("Buffer", data=np.frombuffer(value.tobytes(), np.uint8)))
            indices.append(add(name, value.dtype, value.shape, len(model.buffers) - 1))
    gives = gives or next(iter(columns.values())).dtype
    graph.outputs = [add(f"y{position}", gives, ()) for position in range(outputs)]
    graph.operators = [table("Operator", inputs=indices, outputs=graph.outputs)]
    if options is not None:
        graph.operators[0].builtinOptions = options
        graph.operators[0].builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
    return model, columns


def litert_answers(content, columns, delegates=True):
    """A column for each output of the first subgraph. Inputs without a column are zero."""
    kind = OpResolverType.AUTO if delegates else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    peer = Interpreter(model_content=content, experimental_op_resolver_type=kind, num_threads=1)
    peer.allocate_tensors()
    feeds = {}
    for slot in peer.get_input_details():
        name = slot["name"].removesuffix(":0").removeprefix("action_").removeprefix("serving_default_")
        peer.set_tensor(slot["index"], np.zeros(slot["shape"], slot["dtype"]))
        if name in columns:
            feeds[slot["index"]] = np.asarray(columns[name], slot["dtype"]).reshape(-1, *slot["shape"])
    answers = {slot["index"]: [] for slot in peer.get_output_details()}
    for event in range(max(map(len, feeds.values()), default=1)):
        for index, column in feeds.items():
            peer.set_tensor(index, column[event, ...])
        peer.invoke()
        for index, column in answers.items():
            column.append(peer.get_tensor(index))
    return list(map(np.array, answers.values()))
