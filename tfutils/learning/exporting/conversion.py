"""The two forms that LLVM loads: a SavedModel for an ahead-of-time build, and TFLite."""

import contextlib
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfutils.errors import ModelError
from tfutils.learning.exporting.own_model import OwnModel
from tfutils.quiet_tensorflow import import_tensorflow, without_stderr
from tfutils.specs import TensorSpec

SIGNATURE = "action"


def input_name(feature: str) -> str:
    return f"{SIGNATURE}_{feature}"


def saved_model_bytes(own: OwnModel) -> bytes:
    """One flat graph with the weights as constants.

    `tf.saved_model.save` would need to be told of every variable, and its names differ from run to run.
    """
    tf = import_tensorflow()
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    def action(*tensors: Any) -> Any:
        columns = dict(zip(own.features, tensors, strict=True))
        return own.decide(own.outputs(columns), columns)

    specs = [tf.TensorSpec(spec.shape, spec.dtype) for spec in own.features.values()]
    traced = tf.function(action, autograph=False).get_concrete_function(*specs)
    with quietly():
        frozen = convert_variables_to_constants_v2(traced, lower_control_flow=False, aggressive_inlining=True)
    for op in frozen.graph.get_operations():
        if op.op_def.is_stateful and op.type not in ("NoOp", "Assert", "PrintV2", "If", "While"):
            raise ModelError(f"the model uses {op.type}, but an exported policy can have no draws or state")

    saved = SavedModel(saved_model_schema_version=1)
    meta_graph = saved.meta_graphs.add()
    meta_graph.meta_info_def.tags.append("serve")
    signature = meta_graph.signature_def[SIGNATURE]
    signature.method_name = "tensorflow/serving/predict"
    names = {frozen.outputs[0].op.name: own.decision.name}
    _describe(signature.outputs[own.decision.name], own.decision)
    for spec, tensor in zip(own.features.values(), frozen.inputs, strict=True):
        names[tensor.op.name] = input_name(spec.name)
        _describe(signature.inputs[spec.name], spec.renamed(input_name(spec.name)))
    meta_graph.graph_def.CopyFrom(_renamed(frozen.graph.as_graph_def(), names))
    return bytes(saved.SerializeToString(deterministic=True))


def _describe(info: Any, spec: TensorSpec) -> None:
    tf = import_tensorflow()
    info.name, info.dtype = f"{spec.name}:0", tf.as_dtype(spec.dtype).as_datatype_enum
    info.tensor_shape.CopyFrom(tf.TensorShape(spec.shape).as_proto())


def _renamed(graph: Any, ends: dict[str, str]) -> Any:
    """What the `ends` need, named by position, so that the same model always gives the same bytes."""
    nodes = {node.name: node for node in graph.node}
    names: dict[str, str] = {}
    waiting = list(ends)
    while waiting:
        if (name := waiting.pop()) not in names:
            names[name] = ends.get(name, f"{nodes[name].op}_{len(names)}")
            waiting += [source.partition(":")[0] for source in nodes[name].input if source[0] != "^"]
    renamed = type(graph)(versions=graph.versions)
    for name in reversed(names):
        node = nodes[name]
        sources = [source.partition(":") for source in node.input if source[0] != "^"]
        renamed.node.add(
            name=names[name],
            op=node.op,
            input=[names[source] + colon + port for source, colon, port in sources],
            attr={key: value for key, value in node.attr.items() if not key.startswith("_")},
        )
    if any(value.HasField("func") or value.list.func for n in renamed.node for value in n.attr.values()):
        renamed.library.CopyFrom(graph.library)
    return renamed


def tflite_bytes(saved_model: Path) -> bytes:
    tf = import_tensorflow()
    try:
        with quietly():
            converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model), [SIGNATURE])
            return bytes(converter.convert())
    except Exception as error:  # the converter's own class is private
        ops = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
        cause = f"it has no builtin for {', '.join(ops)} on these types" if ops else f"{error!s:.500}"
        raise ModelError(f"the model cannot become TFLite, which LLVM loads: {cause}") from None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    with without_stderr(), contextlib.redirect_stderr(io.StringIO()):
        yield
