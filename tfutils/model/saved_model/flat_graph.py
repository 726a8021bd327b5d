"""A model's graph with its functions inlined, and what can be learned by walking it. Nothing here runs it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from tfutils.model.saved_model.reading import CALL_OPS, RANDOM_OPS, all_nodes, tf
from tfutils.model.shapes import Shape
from tfutils.native.traversal import postorder

from tensorflow.core.protobuf.device_properties_pb2 import NamedDevice  # isort: skip
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef  # isort: skip
from tensorflow.python.framework import op_def_registry  # isort: skip
from tensorflow.python.grappler.cluster import Cluster  # isort: skip
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph  # isort: skip

CHECK_OPS = frozenset({"Assert", "CheckNumerics"})
_PRINT_OPS = {"Print", "PrintV2"}
_ASSIGN_OPS = {"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}
# TensorFlow marks these as stateful, though they change nothing themselves.
_HARMLESS_OPS = CALL_OPS | {
    *("VarHandleOp", "VariableV2", "Variable", "ReadVariableOp", "ResourceGather", "ResourceGatherNd"),
    *("VariableShape", "HashTableV2", "LookupTableFindV2", "LookupTableSizeV2", "If", "While", "Case"),
}


def inline_functions(graph_def: Any, kept_ops: Iterable[str]) -> Any:
    """The GraphDef with every call replaced by its body. Conditionals and loops stay whole."""
    meta_graph = MetaGraphDef(graph_def=graph_def)
    for node in all_nodes(meta_graph.graph_def):
        node.ClearField("device")
        for hint in ("_lower_using_switch_merge", "_class"):
            node.attr.pop(hint, None)
        if node.op in CALL_OPS:  # Grappler drops a call's unused outputs, but not their shapes
            node.attr.pop("_output_shapes", None)
        if node.op == "Placeholder" and "shape" not in node.attr:  # saving drops it; Grappler wants it
            node.attr["shape"].shape.unknown_rank = True
    meta_graph.collection_def["train_op"].node_list.value.extend(kept_ops)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.append("function")
    config.graph_options.rewrite_options.min_graph_nodes = -1
    # Grappler would else start a session on this machine, and say so on standard error.
    cluster = Cluster(devices=[NamedDevice(name="/device:CPU:0", properties={"type": "CPU"})])
    return OptimizeGraph(config, meta_graph, cluster=cluster)


class FlatGraph:
    """An inlined graph with TensorFlow's inferred shapes, given the shapes of some placeholders."""

    def __init__(self, graph_def: Any, fed_shapes: Mapping[str, Shape]) -> None:
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self.graph = tf.Graph()
        narrowed = type(graph_def)()
        narrowed.CopyFrom(graph_def)
        for node in narrowed.node:
            if node.op.startswith("Placeholder") and (shape := fed_shapes.get(f"{node.name}:0")) is not None:
                node.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
                node.op = "Placeholder"
                node.ClearField("input")
        with self.graph.as_default():
            tf.graph_util.import_graph_def(narrowed, name="")

    def tensor(self, name: str) -> Any:
        return self.graph.get_tensor_by_name(name)

    def reached_ops(self, outputs: Iterable[str], fed: Collection[str]) -> list[Any]:
        """Every op that a session would be asked to run, each after those that it waits for."""

        def predecessors(op: Any) -> list[Any]:
            return [tensor.op for tensor in op.inputs if tensor.name not in fed] + [
                control for control in op.control_inputs if f"{control.name}:0" not in fed
            ]

        return postorder((self.tensor(name).op for name in outputs if name not in fed), predecessors)

    def effects(self, outputs: Iterable[str], fed: Collection[str]) -> list[Any]:
        """The reached ops that matter beyond their outputs: they write state, or check something.

        A write does not matter if nothing that does reads the variable. Keras's recurrent layers advance the
        seed of their dropout even when they drop nothing.
        """
        reached = self.reached_ops(outputs, fed)
        effects = [op for op in reached if any(map(has_effect, self.op_types(op)))]
        writes: dict[bytes, list[Any]] = {}
        for op in effects:
            if op.type in _ASSIGN_OPS and (variable := _variable_name(op.inputs[0])):
                writes.setdefault(variable, []).append(op)
        if not writes or _has_switch(reached):
            return effects

        def needs(op: Any) -> list[Any]:
            if op.type == "VarHandleOp":
                return writes.get(_variable_name(op.outputs[0]), [])
            return [_origin(tensor).op for tensor in op.inputs if tensor.name not in fed]

        all_writes = {op for group in writes.values() for op in group}
        roots = [_origin(self.tensor(name)).op for name in outputs]
        live = set(postorder(roots + [op for op in effects if op not in all_writes], needs))
        return [op for op in effects if op in live]

    def has_state(self, outputs: Iterable[str], fed: Collection[str]) -> bool:
        """Whether a run can change what the next one gives."""
        op_types = {op_type for op in self.effects(outputs, fed) for op_type in self.op_types(op)}
        return any(map(has_effect, op_types - CHECK_OPS - _PRINT_OPS))

    def sources(self, outputs: Collection[str], fed: Collection[str]) -> set[str]:
        """The fed tensors and placeholders whose values can change the outputs or the model's state."""
        reached = self.reached_ops(outputs, fed)
        if _has_switch(reached):
            tensors = [tensor for op in reached for tensor in (*op.inputs, *op.outputs)]
        else:
            roots = [self.tensor(name) for name in outputs]
            roots += [tensor for op in self.effects(outputs, fed) for tensor in op.inputs]
            tensors = postorder(roots, lambda t: [] if t.name in fed else operands(t), key=lambda t: t.name)
        names = {tensor.name for tensor in tensors if tensor.name in fed or tensor.op.type == "Placeholder"}
        return names | {name for name in outputs if name in fed}

    def op_types(self, op: Any) -> set[str]:
        """The op's type, and the types inside the functions that it calls."""
        nodes = postorder([op.node_def] if self.calls_functions(op) else [], self._called_nodes, key=id)
        return {op.type, *(node.op for node in nodes)}

    def calls_functions(self, op: Any) -> bool:
        return op.type in self._functions or any("func" in attribute.type for attribute in op.op_def.attr)

    def _called_nodes(self, node: Any) -> Iterator[Any]:
        called = [node.op] + [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        for name in called:
            if name in self._functions:
                yield from self._functions[name].node_def


def has_effect(op_type: str) -> bool:
    definition = op_def_registry.get(op_type)
    if definition is None or op_type in _HARMLESS_OPS or op_type in RANDOM_OPS:
        return False
    return bool(definition.is_stateful or any(argument.is_ref for argument in definition.input_arg))


def operands(tensor: Any) -> list[Any]:
    """The tensors that this one is computed from."""
    op = tensor.op
    return [op.inputs[tensor.value_index]] if op.type == "IdentityN" else list(op.inputs)


def _has_switch(ops: Iterable[Any]) -> bool:
    """TensorFlow 1's conditionals pass their choice along control edges, where no operand shows it."""
    return any(op.type in ("Switch", "RefSwitch") for op in ops)


def _origin(tensor: Any) -> Any:
    while tensor.op.type in ("Identity", "IdentityN"):
        (tensor,) = operands(tensor)
    return tensor


def _variable_name(handle: Any) -> bytes:
    """Empty if the graph does not show which variable the handle is for."""
    op = _origin(handle).op
    return (op.get_attr("shared_name") or op.name.encode()) if op.type == "VarHandleOp" else b""


def static_shape(tensor: Any) -> Shape:
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())
