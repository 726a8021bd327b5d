"""Finds every way in which a model breaks a contract."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from tfutils.errors import ModelError, SpecError, suggest
from tfutils.model.contracts.contract import Contract, TensorRule
from tfutils.model.description import ModelDescription, TensorInfo
from tfutils.model.request import Request
from tfutils.model.saved_model.flat_graph import FlatGraph
from tfutils.model.saved_model.fusion import fuse
from tfutils.model.saved_model.matching import Side, signature_for
from tfutils.model.saved_model.shapes import fit, shape_text, with_batch_of_one
from tfutils.model.saved_model.snapshot import Snapshot
from tfutils.specs import LoggedFeatureSpec, TensorSpec, same_but_for_ones, type_name
from tfutils.specs.files import OUTPUT_SPEC_FILE


def find_problems(request: Request, contract: Contract) -> list[str]:
    problems: list[str] = []
    folder = request.files.folder
    model = Snapshot(request.files, request.tags)
    output_specs: list[LoggedFeatureSpec] = []
    if contract.decision is not None:
        with _noted_in(problems, folder):
            output_specs = _output_specs(model, contract.decision)
            problems += _decision_problems(output_specs, contract.decision)
    description = ModelDescription(model, signature_for(model, request, output_specs))
    if request.template is not None:
        try:
            fuse(description, request.featurizer, request.template)
        except ModelError as error:  # what follows would be about inputs that the featurizer replaces
            return [*problems, str(error)]
        description = ModelDescription(model, description.signature)

    sizes: dict[str, tuple[int, str]] = {}
    for rule in contract.inputs:
        problems += _rule_problems(rule, "input", description.inputs, sizes)
    for rule in contract.outputs:
        problems += _rule_problems(rule, "output", description.outputs, sizes)
    fetched = _fetched_tensors(description, output_specs, problems)
    if contract.features is not None:
        problems += _feature_problems(description, fetched, [*contract.extra_features, *contract.features])
    with _noted_in(problems, folder):
        model.start_session().close()
    return problems


@contextmanager
def _noted_in(problems: list[str], folder: Path) -> Iterator[None]:
    try:
        yield
    except (ModelError, SpecError) as error:
        problems.append(str(error).removeprefix(f"{folder}: "))


def _output_specs(model: Snapshot, decision: TensorSpec) -> list[LoggedFeatureSpec]:
    if (specs := model.output_specs()) is None:
        raise ModelError(f"there is no {OUTPUT_SPEC_FILE}, whose first entry must be {decision.name!r}")
    return list(specs)


def _decision_problems(output_specs: Sequence[LoggedFeatureSpec], decision: TensorSpec) -> Iterator[str]:
    given = next((entry for entry in output_specs if entry.name == decision.name), output_specs[0])
    if output_specs[0].name != decision.name:
        yield f"the first entry of {OUTPUT_SPEC_FILE} is {output_specs[0].name!r}, not {decision.name!r}"
    subject = f"the decision, {given.name!r}, has"
    if given.spec.dtype != decision.dtype:
        yield f"{subject} type {given.spec.type_name}, not {decision.type_name}"
    if not same_but_for_ones(given.spec.shape, decision.shape):
        yield f"{subject} shape {shape_text(given.spec.shape)}, not {shape_text(decision.shape)}"


def _rule_problems(
    rule: TensorRule, side: str, tensors: Sequence[TensorInfo], sizes: dict[str, tuple[int, str]]
) -> Iterator[str]:
    """`sizes` holds each named size that is known so far, and the tensor that gave it."""
    subject, by_key = f"{side} {rule.name!r}", {info.key: info for info in tensors if info.key}
    if (info := by_key.get(rule.name)) is None:
        yield f"there is no {subject}. {suggest(rule.name, by_key)}"
        return
    if rule.dtypes and (info.dtype is None or info.dtype not in rule.dtypes):
        yield f"{subject} has type {info.type_name}, not {' or '.join(map(type_name, rule.dtypes))}"
    if rule.shape is None:
        return
    wanted = f"[{', '.join('?' if size is None else str(size) for size in rule.shape)}]"
    if info.shape is None:
        yield f"{subject} was saved without a rank, so it cannot be shown to be {wanted}"
    elif len(info.shape) != len(rule.shape):
        yield f"{subject} has shape {shape_text(info.shape)} (rank {len(info.shape)}), not {wanted}"
    else:
        known = [(own, size) for own, size in zip(info.shape, rule.shape, strict=True) if own is not None]
        if any(isinstance(size, int) and own != size for own, size in known):
            yield f"{subject} has shape {shape_text(info.shape)}, not {wanted}"
        for own, size in known:
            if isinstance(size, str) and sizes.setdefault(size, (own, subject))[0] != own:
                yield f"{size} is {own} in {subject}, but {sizes[size][0]} in {sizes[size][1]}"


class _Outputs(Side):
    def refuse(self, problem: str) -> NoReturn:
        raise ModelError(problem)  # without the listing, which would repeat for every problem


def _fetched_tensors(
    description: ModelDescription, output_specs: Sequence[LoggedFeatureSpec], problems: list[str]
) -> list[str]:
    """The tensors that the output spec names; the signature's, if none of its entries is right."""
    side, folder = _Outputs(description, "output", f"{OUTPUT_SPEC_FILE} entry"), description.model.folder
    ports = []
    for spec in output_specs:
        with _noted_in(problems, folder):
            ports += side.ports([spec])
    if not ports:
        return [info.tensor_name for info in description.outputs]
    with _noted_in(problems, folder):
        if len(ports) == len(output_specs):
            side.ports(output_specs)  # for a name given twice
    with _noted_in(problems, folder), description.model.failures_as_model_errors("it cannot take one event"):
        shapes = {info.tensor_name: with_batch_of_one(info.shape) for info in description.inputs}
        one_event = FlatGraph(description.inlined, shapes)
        for port in ports:
            with _noted_in(problems, folder):
                side.narrowed(port, one_event, declared=True)
    return [port.tensor_name for port in ports]


def _feature_problems(
    description: ModelDescription, fetched: list[str], features: Sequence[TensorSpec]
) -> Iterator[str]:
    sent = {spec.name: spec for spec in features}
    declared = {info.tensor_name for info in description.inputs}
    needed = description.flat.sources(fetched, declared)
    for name in sorted(needed - declared):
        yield f"it needs the placeholder {name}, which is not in signature {description.signature!r}"
    for info in description.inputs:
        key = info.key or info.name
        bare = key.rpartition("/" if key in description.reserved_inputs else "observation/")[2]
        spellings = (key, bare, info.name.removeprefix("action_"))
        spec = next((sent[name] for name in spellings if name in sent), None)
        if spec is None:
            if info.tensor_name in needed:
                hint = suggest(key, sent).partition("There is:")[0]
                yield f"it needs input {key!r}, which is not sent. {hint}".rstrip(". ")
            continue
        if info.dtype is None or info.dtype != spec.dtype:
            yield f"input {key!r} has type {info.type_name}, but is sent as {spec.type_name}"
        if fit(spec.shape, info.shape) is None:
            yield f"input {key!r} has shape {shape_text(info.shape)}, but is sent as {shape_text(spec.shape)}"
