"""Runs a model's own graph on a TensorFlow session callable."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, EvaluationError
from tfutils.model.engines.engine import Validity
from tfutils.model.engines.forks import branch_seed, watched, with_live_tensorflow
from tfutils.model.engines.session import SessionCall
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Port
from tfutils.model.result import Result, output_positions
from tfutils.model.saved_model.flat_graph import static_shape
from tfutils.model.saved_model.matching import MatchedModel
from tfutils.model.saved_model.reading import tf
from tfutils.model.saved_model.row_independence import rows_are_independent
from tfutils.model.shapes import fit, is_static, shape_text
from tfutils.native.traversal import postorder
from tfutils.specs import same_but_for_ones

_ROWS_PER_CALL = 4096  # bounds the memory that intermediate tensors take
_STATE_LEFT_BEHIND = "the state of its model stayed in the process that this one was forked from; reset() it"


class TensorFlowEngine:
    def __init__(self, matched: MatchedModel, inputs: Inputs, validity: Validity, seed: int | None) -> None:
        self._description = matched.description
        self._inputs = inputs
        self._validity = validity
        self._is_sampling = matched.interface.is_sampling
        self._ports = [port for port in matched.interface.inputs if port.is_needed]
        self._outputs = matched.interface.outputs
        self._output_names = output_positions(self._outputs)
        self._fetched = [port.tensor_name for port in self._outputs]
        self._fed = [port.tensor_name for port in self._ports]
        self._independence: dict[tuple[tuple[int, ...], ...], bool] = {}

        # A function call wants all its arguments, even those that it ignores.
        ignored = {op.outputs[0].name: op.outputs[0] for op in self._unfed_placeholders()}
        self._fed += ignored
        self._zeros = [_zeros_like(tensor) for tensor in ignored.values()]
        self._session = SessionCall(self._description.model, self._fed, self._fetched)
        self.is_stateful = matched.flat.has_state(self._fetched, self._fed)
        self.reseed(seed)
        watched.add(self)

    def evaluate(self) -> Result:
        # TensorFlow may keep a fed buffer in a variable.
        results = self._run([view.copy() for view in self._views] if self.is_stateful else self._views)
        return Result(tuple(map(self._shaped, self._outputs, results, strict=True)), self._output_names)

    def evaluate_rows(self, columns: Mapping[str, NDArray[Any]], count: int) -> list[NDArray[Any]]:
        shapes = tuple(fit(columns[port.name].shape[1:], port.graph_shape) or () for port in self._ports)
        feeds = [
            columns[port.name].reshape(count, *shape) for port, shape in zip(self._ports, shapes, strict=True)
        ]
        together = count > 1 and self._can_stack(shapes)
        parts: list[list[NDArray[Any]]] = [[] for _ in self._outputs]
        for start in range(0, count, _ROWS_PER_CALL if together else 1):
            if together:
                rows = min(_ROWS_PER_CALL, count - start)
                stacks = self._run([feed[start : start + rows, 0] for feed in feeds], is_stack=True)
                results = [stack.reshape(rows, len(stack) // rows, *stack.shape[1:]) for stack in stacks]
            else:
                results = [
                    np.array([result], port.dtype)
                    for port, result in zip(
                        self._outputs, self._run([feed[start, ...].copy() for feed in feeds]), strict=True
                    )
                ]
            for port, part, result in zip(self._outputs, parts, results, strict=True):
                part.append(result.reshape(len(result), *self._shape(port, result.shape[1:])))
        return [_joined(port, part) for port, part in zip(self._outputs, parts, strict=True)]

    def reseed(self, seed: int | None) -> None:
        """TensorFlow fixes seeds when it makes a session, so this starts a new one."""
        self.close()
        self._seed, self.forks, self._has_run = seed, 0, False
        self._prepare()
        if self._call is self._session:
            self._session.start()

    def reset(self) -> None:
        if self.has_changed_state and self._validity.problem in (None, _STATE_LEFT_BEHIND):
            self.close()
            self._validity.problem, self._has_run = None, False
            # With the same seed, the new session would repeat the old one's draws.
            self._seed = None if self._seed is None else branch_seed(self._seed, -1 - self.forks)
            self._prepare()

    def branch_off(self) -> None:
        self._session.abandon()
        if self.has_changed_state:
            self._validity.problem = self._validity.problem or _STATE_LEFT_BEHIND
        elif self._validity.problem is None:
            self._seed = None if self._seed is None else branch_seed(self._seed, self.forks)
            self._prepare()

    @property
    def has_changed_state(self) -> bool:
        return self.is_stateful and self._has_run

    def close(self) -> None:
        self._session.close()
        self._call: Callable[..., list[Any]] = self._session

    def _prepare(self) -> None:
        self._description.model.seed_random_ops(self._seed)
        self._call = with_live_tensorflow(self._session)

    @cached_property
    def _views(self) -> list[NDArray[Any]]:
        return [self._inputs[port.name].reshape(port.graph_shape) for port in self._ports]  # type: ignore[arg-type]

    def _unfed_placeholders(self) -> list[Any]:
        nodes = {node.name: node for node in self._description.model.meta_graph.graph_def.node}
        fed_ops = {port.op for port in self._ports}

        def sources(name: str) -> list[str]:
            return (
                []
                if name in fed_ops
                else [source.lstrip("^").partition(":")[0] for source in nodes[name].input]
            )

        names = postorder((port.op for port in self._outputs), sources, key=str)
        graph = self._description.flat.graph
        return [
            graph.get_operation_by_name(n) for n in names if nodes[n].op == "Placeholder" and n not in fed_ops
        ]

    def _run(self, feeds: list[NDArray[Any]], *, is_stack: bool = False) -> list[Any]:
        self._validity.check()
        self._has_run = True
        try:
            # The two ways to run might each start the same stream of draws.
            return self._call(feeds + self._zeros, self._is_sampling or not is_stack)
        except EvaluationError as error:
            self._validity.fail(str(error))

    def _shaped(self, port: Port, result: Any) -> NDArray[Any]:
        array = np.array(result, port.dtype)  # a copy: TensorFlow may hand back the buffer that it was fed
        return array if array.shape == port.shape else array.reshape(self._shape(port, array.shape))

    def _shape(self, port: Port, actual: tuple[int, ...]) -> tuple[int, ...]:
        if actual == port.shape or not is_static(port.shape):
            return actual
        if not same_but_for_ones(actual, port.shape):
            self._validity.fail(
                f"{port.name!r} came in shape {shape_text(actual)}, not {shape_text(port.shape)}"
            )
        return port.shape

    def _can_stack(self, shapes: tuple[tuple[int, ...], ...]) -> bool:
        if shapes not in self._independence:
            declared = [static_shape(self._description.flat.tensor(port.tensor_name)) for port in self._ports]
            stacked = {port.tensor_name: shape for port, shape in zip(self._ports, shapes, strict=True)}
            self._independence[shapes] = (
                all(shape and shape[0] is None for shape in declared)
                and all(shape[:1] == (1,) for shape in shapes)
                and rows_are_independent(self._description.inlined, stacked, self._fed, self._fetched)
            )
        return self._independence[shapes]


def _zeros_like(tensor: Any) -> NDArray[Any]:
    shape = [1 if size is None else size for size in static_shape(tensor) or ()]
    return np.full(shape, b"" if tensor.dtype == tf.string else 0, tensor.dtype.as_numpy_dtype)


def _joined(port: Port, parts: list[NDArray[Any]]) -> NDArray[Any]:
    if not parts:
        return np.empty((0, *(size or 0 for size in port.shape or ())), port.dtype)
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise DataError(f"{port.name!r} has different shapes for different events: {sorted(shapes)}")
    return np.concatenate(parts, dtype=port.dtype)
