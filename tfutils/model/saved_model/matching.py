"""The one matcher of specs with a graph, for evaluators and for contracts."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from tfutils.errors import ModelError, suggest
from tfutils.model.description import (
    ModelDescription,
    TensorInfo,
    as_output,
    choose_signature,
    default_signature,
    dense_tensors,
    signature_definitions,
)
from tfutils.model.interface import Interface, Port
from tfutils.model.request import Request
from tfutils.model.saved_model.flat_graph import FlatGraph, static_shape
from tfutils.model.saved_model.fusion import fuse
from tfutils.model.saved_model.reading import RANDOM_OPS, SavedModel
from tfutils.model.saved_model.snapshot import Snapshot
from tfutils.model.shapes import fit, is_static, shape_text, with_batch_of_one
from tfutils.specs import LoggedFeatureSpec
from tfutils.specs.files import OUTPUT_SPEC_FILE

_FILE_WRITING_OPS = {"Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints", "WriteFile"}

# Surrounds each step that the rest can do without. One that swallows errors gets to see them all.
Attempt = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True)
class MatchedModel:
    description: ModelDescription
    interface: Interface
    flat: FlatGraph  # with the shapes of one event
    featurizer_graph: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        # TensorFlow's graph objects cannot be pickled, but they follow from the rest.
        return _rebuilt, (self.description.model, self.description.signature, self.interface)


def match(request: Request) -> MatchedModel:
    model = Snapshot(request.files, request.tags)
    specs = request.output_specs
    specs = saved_output_specs(model, request.signature) if specs is None else specs
    return match_specs(choose_description(model, request, specs), request, specs)


def match_specs(
    description: ModelDescription,
    request: Request,
    output_specs: Sequence[LoggedFeatureSpec] | None,
    attempt: Attempt = nullcontext,
) -> MatchedModel:
    """The graph stays as it is: a featurizer goes into a copy."""
    featurizer_graph = b""
    if request.template is not None:
        model, signature = copy.deepcopy(description.model), description.signature
        featurizer_graph = fuse(ModelDescription(model, signature), request.featurizer, request.template)
        description = ModelDescription(model, signature)

    inputs = _PortFinder(description, "input", "input spec", attempt).ports(request.input_specs)
    origin = f"{OUTPUT_SPEC_FILE} entry" if request.output_specs is None else "output spec"
    finder = _PortFinder(description, "output", origin, attempt)
    outputs = finder.ports(output_specs)
    if output_specs and not outputs:  # all were refused, and the inputs are still to be judged
        output_specs, outputs = None, finder.ports(None)
    if not outputs:
        raise ModelError(f"{description.model.folder}: there are no outputs to evaluate")

    flat = _graph_of_one_event(description, inputs)
    fed, fetched = [port.tensor_name for port in inputs], [port.tensor_name for port in outputs]
    op_types = {op_type for op in flat.reached_ops(fetched, fed) for op_type in flat.op_types(op)}
    if writers := sorted(op_types & _FILE_WRITING_OPS):
        finder.refuse(f"these outputs would write files ({', '.join(writers)}), so they are not run")
    interface = Interface(
        _with_roles(description, inputs, fetched, attempt),
        tuple(finder.narrowed(port, flat, declared=output_specs is not None) for port in outputs),
        is_sampling=bool(op_types & RANDOM_OPS),
    )
    return MatchedModel(description, interface, flat, featurizer_graph)


def bare_problem(error: Exception, request: Request) -> str:
    """Without the folder and the list of tensors, for a report that has several problems."""
    return str(error).partition("\nThe ")[0].removeprefix(f"{request.files.folder}: ")


def _graph_of_one_event(description: ModelDescription, inputs: Sequence[Port]) -> FlatGraph:
    with description.model.failures_as_model_errors("the input shapes do not suit its graph"):
        return FlatGraph(description.inlined, {port.tensor_name: port.graph_shape for port in inputs})


def _rebuilt(model: SavedModel, signature: str | None, interface: Interface) -> MatchedModel:
    description = ModelDescription(model, signature)
    return MatchedModel(description, interface, _graph_of_one_event(description, interface.inputs), b"")


def saved_output_specs(model: Snapshot, signature: str | None) -> tuple[LoggedFeatureSpec, ...] | None:
    if (specs := model.output_specs()) is None:
        return None
    owners = _signatures_giving(model, specs[0])
    return None if signature and owners and signature not in owners else specs


def _signatures_giving(model: SavedModel, output: LoggedFeatureSpec) -> list[str]:
    return [
        name
        for name, definition in signature_definitions(model).items()
        for key, declared in dense_tensors(definition.outputs)
        if key == output.spec.name or declared.name == f"{output.spec.name}:{output.spec.port}"
    ]


def choose_description(
    model: SavedModel, request: Request, outputs: Sequence[LoggedFeatureSpec] | None
) -> ModelDescription:
    if request.signature is None and outputs:
        default, owners = default_signature(model), _signatures_giving(model, outputs[0])
        if default not in owners and len(owners) == 1:
            return ModelDescription(model, owners[0])
        if default is None and request.input_specs is not None and request.template is None:
            return ModelDescription(model, None)
    return ModelDescription(model, choose_signature(model, request.signature))


def _with_roles(
    description: ModelDescription, inputs: list[Port], fetched: list[str], attempt: Attempt
) -> tuple[Port, ...]:
    given = {port.tensor_name for port in inputs}
    declared = {info.tensor_name: info for info in description.inputs}
    reserved = {name for name, info in declared.items() if info.key in description.reserved_inputs}
    sources = description.flat.sources(fetched, given | declared.keys())
    if absent := sorted(sources - given - reserved):
        listing = ", ".join(str(declared.get(name, name)) for name in absent)
        with attempt():
            raise ModelError(
                f"{description.model.folder}: the outputs depend on inputs that have no spec: {listing}"
            )
    taken = {alias for port in inputs for alias in port.aliases}

    def with_role(port: Port) -> Port:
        if port.tensor_name in reserved:  # "0/reward" answers to "reward", unless a feature does
            bare = {str(declared[port.tensor_name].key).rpartition("/")[2]} - taken
            port = replace(port, aliases=(*port.aliases, *bare), is_reserved=True)
        return replace(port, is_needed=port.tensor_name in sources)

    return tuple(map(with_role, inputs))


class _PortFinder:
    """Finds specs among the inputs, or among the outputs, of the chosen signature."""

    def __init__(self, description: ModelDescription, kind: str, origin: str, attempt: Attempt) -> None:
        self._description, self._kind, self._origin, self._attempt = description, kind, origin, attempt
        self._declared = description.inputs if kind == "input" else description.outputs

    def ports(self, specs: Sequence[LoggedFeatureSpec] | None) -> list[Port]:
        ports: list[Port] = []
        for wanted in self._declared if specs is None else specs:
            with self._attempt():
                if isinstance(wanted, LoggedFeatureSpec):
                    ports.append(self._matched(wanted))
                elif self._kind == "output" or all(wanted.tensor_name != p.tensor_name for p in ports):
                    ports.append(self._port(wanted))  # keys for one tensor are one input
        labels = [port.name for port in ports]
        labels += [port.tensor_name for port in ports if self._kind == "input"]
        with self._attempt():
            if repeated := [label for label, count in Counter(labels).items() if count > 1]:
                self.refuse(f"more than one {self._origin} is for {', '.join(map(repr, repeated))}")
        return ports

    def narrowed(self, port: Port, flat: FlatGraph, *, declared: bool) -> Port:
        """The output, with what its shape is known to be now that the inputs' shapes are."""
        inferred = static_shape(flat.tensor(port.tensor_name))
        if not declared:
            return replace(port, shape=inferred, graph_shape=inferred)
        assert is_static(port.shape)
        with self._attempt():
            if fit(port.shape, inferred) is None:
                self.refuse(
                    f"{self._origin} {port.name!r} has shape {shape_text(port.shape)}, "
                    f"but these inputs give {shape_text(inferred)}"
                )
        return port

    def refuse(self, problem: str) -> NoReturn:
        listing = "".join(f"\n  {info}" for info in self._declared)
        owner = f"\nThe {self._kind}s of signature {self._description.signature!r}:" if listing else ""
        raise ModelError(f"{self._description.model.folder}: {problem}{owner}{listing}")

    def _matched(self, logged: LoggedFeatureSpec) -> Port:
        spec, info = logged.spec, self._find(logged)
        port, subject = self._port(info), f"{self._origin} {logged.name!r}"
        if port.dtype != spec.dtype:
            self.refuse(f"{subject} has type {spec.type_name}, but {info.tensor_name} is {info.type_name}")
        if (graph_shape := fit(spec.shape, info.shape)) is None:
            self.refuse(
                f"{subject} has shape {shape_text(spec.shape)}, "
                f"but {info.tensor_name} is {shape_text(info.shape)}"
            )
        return replace(port, name=logged.logging_name or port.name, shape=spec.shape, graph_shape=graph_shape)

    def _find(self, logged: LoggedFeatureSpec) -> TensorInfo:
        name, port = logged.spec.name, logged.spec.port
        by_tensor = [info for info in self._declared if (info.name, info.port) == (name, port)]
        by_key = [info for info in self._declared if info.key == name and port in (0, info.port)]
        if found := next(iter(by_tensor + by_key), None) or self._description.tensor(name, port):
            return found
        subject = f"{self._origin} {name!r}"
        ports = [info.port for info in self._declared if info.key == name]
        if ports := ports or list(range(len(self._description.op_outputs(name)))):
            self.refuse(f"{subject} has port {port}, but its ports are {', '.join(map(str, ports))}")
        names = [label for info in self._declared for label in (info.key, info.name) if label]
        self.refuse(
            f"{subject} names nothing in the model. {suggest(name, names or self._description.op_names)}"
        )

    def _port(self, info: TensorInfo) -> Port:
        info = as_output(info) if self._kind == "output" else info
        key = info.key or (info.tensor_name if info.port else info.name)
        if info.dtype is None:
            self.refuse(f"{self._kind} {key!r} is {info.type_name}, which no spec can describe")
        aliases = (
            key,
            info.name,
            info.tensor_name,
            info.name.removeprefix("action_"),
            key.rpartition("observation/")[2],
            *(other.key or key for other in self._declared if other.tensor_name == info.tensor_name),
        )
        shape = with_batch_of_one(info.shape)
        return Port(key, tuple(dict.fromkeys(aliases)), info.name, info.port, info.type_name, shape, shape)
