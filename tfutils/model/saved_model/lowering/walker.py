"""Walks a flat TensorFlow graph and lowers each op."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfutils.errors import ModelError, UnsupportedModelError
from tfutils.model.interface import input_record
from tfutils.model.matching.nodes import constant, input_nodes, output_node
from tfutils.model.saved_model.flat_graph import CHECK_OPS, has_effect, operands
from tfutils.model.saved_model.lowering.control_flow import TensorList
from tfutils.model.saved_model.lowering.folding import can_fold, fold, is_array, tensorflow_objection
from tfutils.model.saved_model.lowering.registry import LOWERINGS, Op
from tfutils.model.saved_model.matching import MatchedModel
from tfutils.model.saved_model.reading import tensorflow_message, tf
from tfutils.native import ops
from tfutils.native.checks import Checks
from tfutils.native.draws import Draws
from tfutils.native.graph import Constant, Graph, Node
from tfutils.native.traversal import postorder

from tensorflow.python.framework.function_def_to_graph import function_def_to_graph  # isort: skip

_VARIABLE_OPS = {"VarHandleOp", "VariableV2", "Variable"}


def lower(matched: MatchedModel) -> tuple[Graph, list[str]]:
    """The native graph, and the message for each status after 0."""
    interface, flat = matched.interface, matched.flat
    values = input_nodes(matched.description, interface.inputs)
    fetched = [port.tensor_name for port in interface.outputs]
    effects = flat.effects(fetched, values)
    for operation in effects:
        if unsupported := sorted(filter(has_effect, flat.op_types(operation) - CHECK_OPS)):
            raise UnsupportedModelError(f"it has state or side effects ({unsupported[0]} {operation.name})")

    walker = _Walker(matched, fetched, values)
    results = walker.run([flat.tensor(name) for name in fetched], effects, values, None)
    outputs = [output_node(port, result) for port, result in zip(interface.outputs, results, strict=True)]
    return Graph(input_record(interface.inputs), outputs, walker.checks.status), walker.checks.messages


class _Walker:
    def __init__(self, matched: MatchedModel, fetched: Sequence[str], fed: Mapping[str, Node]) -> None:
        self.checks = Checks()
        self._draws = Draws()
        self._flat = matched.flat
        self._library = matched.description.inlined.library
        self._bodies: dict[str, tuple[Any, list[Any]]] = {}
        self._model = matched.description.model
        self._variable_ops = [op for op in matched.flat.reached_ops(fetched, fed) if op.type in _VARIABLE_OPS]
        self._variables = self._read_variables()

    def run(
        self,
        outputs: Sequence[Any],
        effects: Sequence[Any],
        given: Mapping[str, Node],
        is_skipped: Node | None,
    ) -> list[Node]:
        values = dict(given)

        def needs(item: Any) -> list[Any]:
            if isinstance(item, tf.Operation):
                return list(item.inputs[:1] if item.type == "Assert" else item.inputs)
            return [] if item.name in given else operands(item) if item.op.type == "IdentityN" else [item.op]

        for item in postorder([*effects, *outputs], needs, key=lambda item: item.name):
            if isinstance(item, tf.Operation):
                results = self._lower(
                    Op(item, self.checks, self._draws, is_skipped, self._call),
                    [values[t.name] for t in needs(item)],
                )
                values |= {
                    tensor.name: node
                    for tensor, node in zip(item.outputs, results, strict=False)
                    if tensor.name not in given
                }
            elif item.name not in values:
                if item.op.type != "IdentityN":
                    raise UnsupportedModelError(
                        f"it uses output {item.value_index} of {item.op.type} {item.op.name}"
                    )
                values[item.name] = values[operands(item)[0].name]
        return [values[tensor.name] for tensor in outputs]

    def _lower(self, op: Op, inputs: list[Node]) -> Sequence[Node]:
        place = f"{op.type} {op.operation.name}"
        try:
            return self._results(op, inputs)
        except (UnsupportedModelError, tf.errors.OpError) as error:
            raise UnsupportedModelError(f"{place}: {tensorflow_message(error)}") from error
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # A branch that is never taken may hold an op that cannot run.
            if objection := tensorflow_objection(op.operation, inputs):
                raise UnsupportedModelError(f"{place}: {objection}") from error
            raise ModelError(
                f"{self._model.folder}: a bug in tfutils keeps it from compiling {place}: {error!r}. "
                'Please report it; engine="tensorflow" does not compile'
            ) from error

    def _results(self, op: Op, inputs: list[Node]) -> Sequence[Node]:
        if op.type == "Const":
            if not is_array(op.operation.outputs[0]):
                raise UnsupportedModelError(f"it uses the type {op['dtype'].name}")
            return [constant(tf.make_ndarray(op["value"]))]
        if op.operation in self._variables:
            return [self._variables[op.operation]]
        if inputs and all(isinstance(node, Constant) for node in inputs) and can_fold(op.operation):
            return fold(op.operation, [node.value for node in inputs if isinstance(node, Constant)])
        if op.type not in LOWERINGS:
            raise UnsupportedModelError("there is no native form of this op")
        results = LOWERINGS[op.type](op, *inputs)
        for node in (results := [results] if isinstance(results, Node) else results):
            if not isinstance(node, Constant | TensorList):
                for part in (node, *node.operands):
                    ops.check_representable(part.dtype, part.shape)
        return list(results)

    def _call(self, name: str, arguments: Sequence[Node], is_skipped: Node | None) -> list[Node]:
        if name not in self._bodies:
            definition = next(each for each in self._library.function if each.signature.name == name)
            with self._flat.graph.as_default():
                try:
                    body = function_def_to_graph(definition)
                except ValueError as error:
                    raise UnsupportedModelError(f"TensorFlow finds fault with {name}: {error}") from error
            effects = [op for op in body.get_operations() if any(map(has_effect, self._flat.op_types(op)))]
            self._bodies[name] = body, effects
        body, effects = self._bodies[name]
        given = {tensor.name: argument for tensor, argument in zip(body.inputs, arguments, strict=True)}
        return self.run(body.outputs, effects, given, is_skipped)

    def _read_variables(self) -> dict[Any, Node]:
        with (
            self._model.start_session() as session,
            self._model.failures_as_model_errors("its weights cannot be read"),
        ):
            reads = []
            for op in self._variable_ops:
                tensor = session.graph.get_tensor_by_name(op.outputs[0].name)
                is_handle = op.type == "VarHandleOp"
                reads.append(
                    tf.raw_ops.ReadVariableOp(resource=tensor, dtype=op.get_attr("dtype"))
                    if is_handle
                    else tensor
                )
            return dict(zip(self._variable_ops, map(constant, session.run(reads)), strict=True))
