"""The one matcher of specs with a model's tensors, for evaluators and for contracts."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NoReturn

from tfutils.errors import ModelError, suggest
from tfutils.model.interface import Interface, Port
from tfutils.model.matching.outline import outline_bytes
from tfutils.model.matching.signatures import Description, OutputSpecs, TensorInfo, as_output
from tfutils.model.request import Request
from tfutils.model.shapes import Shape, fit, is_static, shape_text, with_batch_of_one
from tfutils.specs import LoggedFeatureSpec
from tfutils.specs.files import OUTPUT_SPEC_FILE

# Surrounds each step that the rest can do without. One that swallows errors gets to see them all.
Attempt = Callable[[], AbstractContextManager[None]]


def chosen_outputs(description: Description, request: Request) -> OutputSpecs:
    """The caller's output specs, else the model's own. The description takes the signature that has them."""
    specs = description.saved_output_specs(request) if request.output_specs is None else request.output_specs
    description.choose_signature(request, specs)
    return specs


def bare_problem(error: Exception, request: Request) -> str:
    """Without the folder and the list of tensors, for a report that has several problems."""
    return str(error).partition("\nThe ")[0].removeprefix(f"{request.files.path}: ")


class MatchedPorts:
    """A request's inputs and outputs, until the format has worked out the outputs' shapes."""

    def __init__(
        self, description: Description, request: Request, specs: OutputSpecs, attempt: Attempt
    ) -> None:
        self._description, self._attempt = description, attempt
        self.inputs = _PortFinder(description, "input", "input spec", attempt).ports(request.input_specs)
        origin = f"{OUTPUT_SPEC_FILE} entry" if request.output_specs is None else "output spec"
        self._finder = _PortFinder(description, "output", origin, attempt)
        self.outputs = self._finder.ports(specs)
        if specs and not self.outputs:  # all were refused, and the inputs are still to be judged
            specs, self.outputs = None, self._finder.ports(None)
        if not self.outputs:
            raise ModelError(f"{description.path}: there are no outputs to evaluate")
        self._has_specs = specs is not None

    def refuse(self, problem: str) -> NoReturn:
        self._finder.refuse(problem)

    def interface(self, output_shapes: Sequence[Shape], *, is_sampling: bool) -> Interface:
        fetched = [port.tensor_name for port in self.outputs]
        return Interface(
            _with_roles(self._description, self.inputs, fetched, self._attempt),
            tuple(
                self._finder.narrowed(port, shape, declared=self._has_specs)
                for port, shape in zip(self.outputs, output_shapes, strict=True)
            ),
            is_sampling,
            outline_bytes(self._description),
        )


def _with_roles(
    description: Description, inputs: list[Port], fetched: list[str], attempt: Attempt
) -> tuple[Port, ...]:
    given = {port.tensor_name for port in inputs}
    declared = {info.tensor_name: info for info in description.inputs}
    reserved = {name for name, info in declared.items() if info.key in description.reserved_inputs}
    sources = description.sources(fetched, given | declared.keys())
    if absent := sorted(sources - given - reserved):
        listing = ", ".join(str(declared.get(name, name)) for name in absent)
        with attempt():
            raise ModelError(f"{description.path}: the outputs depend on inputs that have no spec: {listing}")
    taken = {alias for port in inputs for alias in port.aliases}

    def with_role(port: Port) -> Port:
        if port.tensor_name in reserved:  # "0/reward" answers to "reward", unless a feature does
            bare = {str(declared[port.tensor_name].key).rpartition("/")[2]} - taken
            port = replace(port, aliases=(*port.aliases, *bare), is_reserved=True)
        return replace(port, is_needed=port.tensor_name in sources)

    return tuple(map(with_role, inputs))


class _PortFinder:
    """Finds specs among the inputs, or among the outputs, of the chosen signature."""

    def __init__(self, description: Description, kind: str, origin: str, attempt: Attempt) -> None:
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

    def narrowed(self, port: Port, inferred: Shape, *, declared: bool) -> Port:
        """The output, with what its shape is known to be now that the inputs' shapes are."""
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
        raise ModelError(f"{self._description.path}: {problem}{owner}{listing}")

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
