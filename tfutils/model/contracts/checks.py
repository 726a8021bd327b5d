"""Finds every way in which a model breaks a contract."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from tfutils.errors import DataError, EvaluationError, ModelError, SpecError, suggest, suggest_for_missing
from tfutils.model.contracts.contract import Contract, TensorRule
from tfutils.model.contracts.inside_llvm import loader_obstacles
from tfutils.model.contracts.twins import twin_of, twin_problems
from tfutils.model.engines.choice import choose_engine
from tfutils.model.folder import ModelFiles
from tfutils.model.inputs import Inputs
from tfutils.model.interface import Port
from tfutils.model.matching.ports import Attempt, bare_problem
from tfutils.model.matching.signatures import TIME_STEP_FIELDS, Matched, TensorInfo
from tfutils.model.recall import describe, match_specs, may_pass, remembered
from tfutils.model.request import Request
from tfutils.model.shapes import fit, shape_text
from tfutils.notices import say_once
from tfutils.specs import LoggedFeatureSpec, TensorSpec, record_dtype, same_but_for_ones, type_name
from tfutils.specs.files import OUTPUT_SPEC_FILE


def findings(request: Request, contract: Contract) -> tuple[list[str], list[str]]:
    """The problems, which break the contract, and what would matter only if LLVM loaded the model itself."""
    twin = twin_of(request)

    def work() -> tuple[list[list[str]], bool]:
        found = _Findings(request, contract, twin)
        return [found.problems, found.llvm_obstacles, found.notes], found.are_lasting

    question = ["validation", ascii(contract), twin.digest if twin else ""]
    problems, llvm_obstacles, notes = remembered(request, question, work)
    for note in notes:
        say_once(note)
    return problems, llvm_obstacles


class _Findings:
    def __init__(self, request: Request, contract: Contract, twin: ModelFiles | None) -> None:
        self._request, self._contract = request, contract
        self.problems: list[str] = []
        self.llvm_obstacles: list[str] = []
        self.notes: list[str] = []
        # What `run` makes up for, and another caller might not.
        self._inexact = self.llvm_obstacles if contract.for_llvm else self.problems

        # Rules about the signature alone do not ask that an evaluator can load the model.
        only_rules = contract.decision is None and contract.features is None
        attempt: Attempt = self._ignored if only_rules else self._noted
        description, specs = describe(request), None
        self.are_lasting = not description.needs_op_library()
        with attempt():
            specs = description.saved_output_specs(request)
        description.choose_signature(request, specs)
        if contract.decision is not None and specs:
            self._check_decision(specs, contract.decision, f"entry of {OUTPUT_SPEC_FILE}")
        lacks_specs = not specs and not self.problems
        with self._noted():
            self._check_model(match_specs(description, request, specs, attempt), lacks_specs)
        with self._noted():
            description.check_weights()
        try:
            self.problems += twin_problems(request, twin) if twin else []
        except (ModelError, SpecError, EvaluationError) as error:
            self.are_lasting &= not may_pass(error)
            cause = str(error).partition("\n")[0]
            self.notes.append(f"{twin and twin.path} was not compared with the SavedModel: {cause}")

    @contextmanager
    def _ignored(self) -> Iterator[None]:
        try:
            yield
        except (ModelError, SpecError) as error:
            self.are_lasting &= not may_pass(error)

    @contextmanager
    def _noted(self) -> Iterator[None]:
        try:
            yield
        except (ModelError, SpecError, DataError) as error:
            self.are_lasting &= not may_pass(error)
            if (problem := bare_problem(error, self._request)) not in self.problems:
                self.problems.append(problem)

    def _check_model(self, matched: Matched, lacks_specs: bool) -> None:
        contract, decision = self._contract, self._contract.decision
        if decision is not None and lacks_specs:
            self._inexact.append(
                f"there is no {OUTPUT_SPEC_FILE}, whose first entry must be {decision.name!r}"
            )
            if contract.for_llvm:
                with self._noted():
                    self._check_decision(self._output_specs(matched), decision, "output")
        sizes: dict[str, tuple[int, str]] = {}
        for rule in contract.inputs:
            self.problems += _rule_problems(rule, "input", matched.description.inputs, sizes)
        for rule in contract.outputs:
            self.problems += _rule_problems(rule, "output", matched.description.outputs, sizes)
        if contract.features is not None:
            self._check_features(matched, [*contract.extra_features, *contract.features])
        if contract.for_llvm:
            self.llvm_obstacles += loader_obstacles(matched, self._request, contract)

    def _output_specs(self, matched: Matched) -> list[LoggedFeatureSpec]:
        ports = matched.interface.outputs
        if not all(port.is_static for port in ports):  # compiling can settle what TensorFlow leaves open
            ports = choose_engine(self._request, "auto").interface.outputs
        return [port.logged_spec for port in ports]

    def _check_decision(self, outputs: Sequence[LoggedFeatureSpec], decision: TensorSpec, noun: str) -> None:
        given = next((entry for entry in outputs if entry.name == decision.name), outputs[0])
        if outputs[0].name != decision.name:
            self.problems.append(f"the first {noun} is {outputs[0].name!r}, not {decision.name!r}")
        subject = f"the decision, {given.name!r}, has"
        if given.spec.dtype != decision.dtype:
            listed = self.problems if given.spec.dtype.hasobject else self._inexact
            listed.append(f"{subject} type {given.spec.type_name}, not {decision.type_name}")
        if not same_but_for_ones(given.spec.shape, decision.shape):
            self.problems.append(
                f"{subject} shape {shape_text(given.spec.shape)}, not {shape_text(decision.shape)}"
            )

    def _check_features(self, matched: Matched, features: Sequence[TensorSpec]) -> None:
        sent, for_llvm = {spec.name: spec for spec in features}, self._contract.for_llvm
        shapes = {info.tensor_name: info.shape for info in matched.description.inputs}
        inputs = Inputs(matched.interface.inputs)
        for port, name in inputs.names_among(sent):
            subject = f"input {port.name!r}"
            if name is None:
                if port.is_needed and not port.is_reserved:
                    hint = suggest(port.name, sent).partition("There is:")[0]
                    self.problems.append(f"it needs {subject}, which is not sent. {hint}".rstrip(". "))
                continue
            spec, shape = sent[name], shapes[port.tensor_name]
            is_filled = not (for_llvm and name in TIME_STEP_FIELDS)
            if not is_filled and port.name in inputs.needed:
                self.problems.append(
                    f"it needs {subject}, which stays zero only in a model that has all of "
                    + ", ".join(sorted(TIME_STEP_FIELDS))
                )
            if port.dtype != spec.dtype:
                listed = self.problems if is_filled and _loses_values(spec, port) else self._inexact
                listed.append(f"{subject} has type {port.type_name}, but is sent as {spec.type_name}")
            if not (_takes_shape(port, spec) if for_llvm else fit(spec.shape, shape) is not None):
                listed = self.problems if is_filled else self._inexact
                listed.append(
                    f"{subject} has shape {shape_text(shape)}, but is sent as {shape_text(spec.shape)}"
                )
        if for_llvm and not self.problems:
            inputs.bind(record_dtype(spec for spec in sent.values() if spec.name not in TIME_STEP_FIELDS))


def _loses_values(sent: TensorSpec, port: Port) -> bool:
    """LLVM's float features have fractions, which an integer input would refuse."""
    return port.dtype.hasobject or (sent.dtype.kind == "f" and port.dtype.kind != "f")


def _takes_shape(port: Port, sent: TensorSpec) -> bool:
    with suppress(DataError, ModelError):
        Inputs([port])[0] = np.zeros(sent.shape, port.dtype)
        return True
    return False


def _rule_problems(
    rule: TensorRule, side: str, tensors: Sequence[TensorInfo], sizes: dict[str, tuple[int, str]]
) -> Iterator[str]:
    """`sizes` holds each named size that is known so far, and the tensor that gave it."""
    subject, by_key = f"{side} {rule.name!r}", {info.key: info for info in tensors if info.key}
    if (info := by_key.get(rule.name)) is None:
        yield f"there is no {subject}. {suggest_for_missing(rule.name, by_key, ())}"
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
