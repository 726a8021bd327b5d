"""Finds every way in which a model breaks a contract."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from tfutils.errors import ModelError, SpecError, suggest
from tfutils.model.contracts.contract import Contract, TensorRule
from tfutils.model.description import TensorInfo
from tfutils.model.inputs import Inputs
from tfutils.model.request import Request
from tfutils.model.saved_model.matching import (
    Attempt,
    MatchedModel,
    bare_problem,
    choose_description,
    match_specs,
    saved_output_specs,
)
from tfutils.model.saved_model.shapes import fit, shape_text
from tfutils.model.saved_model.snapshot import Snapshot
from tfutils.specs import LoggedFeatureSpec, TensorSpec, same_but_for_ones, type_name
from tfutils.specs.files import OUTPUT_SPEC_FILE


def find_problems(request: Request, contract: Contract) -> list[str]:
    problems: list[str] = []

    @contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except (ModelError, SpecError) as error:
            problems.append(bare_problem(error, request))

    # Rules about the signature alone do not ask that an evaluator can load the model.
    only_rules = contract.decision is None and contract.features is None
    attempt: Attempt = partial(suppress, ModelError, SpecError) if only_rules else noted
    model, specs = Snapshot(request.files, request.tags), None
    with attempt():
        specs = saved_output_specs(model, request.signature)
    description = choose_description(model, request, specs)
    if contract.decision is not None and specs:
        problems += _decision_problems(specs, contract.decision)
    elif contract.decision is not None and not problems:
        problems.append(
            f"there is no {OUTPUT_SPEC_FILE}, whose first entry must be {contract.decision.name!r}"
        )
    with noted():
        matched = match_specs(description, request, specs, attempt)
        sizes: dict[str, tuple[int, str]] = {}
        for rule in contract.inputs:
            problems += _rule_problems(rule, "input", matched.description.inputs, sizes)
        for rule in contract.outputs:
            problems += _rule_problems(rule, "output", matched.description.outputs, sizes)
        if contract.features is not None:
            problems += _feature_problems(matched, [*contract.extra_features, *contract.features])
    with noted():
        model.start_session().close()
    return problems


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


def _feature_problems(matched: MatchedModel, features: Sequence[TensorSpec]) -> Iterator[str]:
    sent = {spec.name: spec for spec in features}
    shapes = {info.tensor_name: info.shape for info in matched.description.inputs}
    for port, name in Inputs(matched.interface.inputs).names_among(sent):
        if name is None:
            if port.is_needed:
                hint = suggest(port.name, sent).partition("There is:")[0]
                yield f"it needs input {port.name!r}, which is not sent. {hint}".rstrip(". ")
            continue
        spec, shape, subject = sent[name], shapes[port.tensor_name], f"input {port.name!r}"
        if port.dtype != spec.dtype:
            yield f"{subject} has type {port.type_name}, but is sent as {spec.type_name}"
        if fit(spec.shape, shape) is None:
            yield f"{subject} has shape {shape_text(shape)}, but is sent as {shape_text(spec.shape)}"
