"""Whatever can answer a compiler, behind one interface: a model, a function, or the heuristic."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import CompilerError, DataError, SpecError, UnknownNameError, suggest, suggest_for_missing
from tfutils.llvm.hosting.advisors import DEFAULT_FEATURE, GROWTH_LIMIT, Advisor, checked_growth_limit
from tfutils.llvm.hosting.python.policy import PythonPolicy, names_python
from tfutils.llvm.hosting.serving import Decide as Decide
from tfutils.llvm.hosting.serving import Decider as Decider
from tfutils.logging.formats.training_log.header import Header
from tfutils.notices import say_once
from tfutils.specs.files import OUTPUT_SPEC_FILE
from tfutils.specs.tensor_spec import parse_json

if TYPE_CHECKING:
    from tfutils.model import ModelEvaluator

type Policy = ModelEvaluator | str | os.PathLike[str] | Callable[[Observation], Any] | Decider | None


class Observation(Mapping[str, NDArray[Any]]):
    """The features of one question, as read-only arrays in the compiler's shapes."""

    __slots__ = ("_names", "record")

    def __init__(self, record: NDArray[np.void], names: Sequence[str]) -> None:
        self.record = record  # 0-d and structured
        self._names = names

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in (self.record.dtype.fields or ()):
            hint = (
                "Only the inliner of LLVM 21 or later can" if name == DEFAULT_FEATURE else suggest(name, self)
            )
            raise UnknownNameError(f"the compiler sends no feature {name!r}. {hint}")
        return self.record[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def loaded(policy: Policy) -> ModelEvaluator | Callable[[Observation], Any] | Decider | None:
    if isinstance(policy, str | os.PathLike):
        if names_python(policy):
            return PythonPolicy(policy)
        from tfutils.model import ModelEvaluator

        policy = ModelEvaluator(policy)
    if getattr(policy, "engine", None) == "tensorflow":
        model: Any = policy
        say_once(f"{model.path} runs on TensorFlow, which is much slower, because: {model.engine_reason}")
    return policy


def as_decider(policy: Any, seed: int | None = None, lists_default: bool = False) -> Decider:
    """Of a policy that is `loaded`."""
    if policy is None:
        return Heuristic()
    if seed is not None and hasattr(policy, "reseed"):
        policy.reseed(seed)
    if isinstance(policy, Decider):
        return policy
    if hasattr(policy, "output_specs"):
        return _Model(policy)
    if callable(policy):
        return _Function(policy, lists_default)
    raise SpecError(f"a policy is a ModelEvaluator, a model's folder, a function or None, not {policy!r:.80}")


class Heuristic(Decider):
    """Echoes the inliner's own decision, which arrives in `feature`."""

    needs_default = True

    def __init__(self, feature: str = DEFAULT_FEATURE) -> None:
        self._feature = feature

    def advisor(self, requested: str | None) -> Advisor:
        if not (advisor := super().advisor(requested)).tells_default:
            raise SpecError(
                f"the {advisor.name} advisor needs a policy: only the inliner tells its own decision"
            )
        return advisor

    def bind(self, header: Header, recording: bool) -> Decide:
        fields: Any = header.record_dtype.fields
        if self._feature not in fields:
            raise CompilerError(f"the compiler sends no {self._feature!r}")
        dtype, offset = fields[self._feature][:2]
        return lambda record: np.frombuffer(record, dtype.base, 1, offset).item()


class _Model(Decider):
    def __init__(self, model: ModelEvaluator) -> None:
        self._model = model
        self._results: list[Any] = []
        self.decision = model.output_specs[0].name
        self.needs_default = DEFAULT_FEATURE in model.needed_inputs
        self._logged: dict[str, int] = {}
        entry = _decision_entry(model)
        if (limit := entry.get(GROWTH_LIMIT)) is not None:
            self.growth_limit = checked_growth_limit(limit, OUTPUT_SPEC_FILE)
        if (language := entry.get("language")) not in (None, "c++"):
            raise SpecError(
                f"{OUTPUT_SPEC_FILE}: language is {language!r:.80}; allowed: 'c++', or no such key"
            )
        self.is_only_for_cxx = language is not None

    def bind(self, header: Header, recording: bool) -> Decide:
        model, asked = self._model, header.advice and header.advice.name
        names = [spec.name for spec in model.output_specs]
        if asked in names[1:]:
            raise SpecError(
                f"the model's first output must be the decision, {asked!r}, but is {names[0]!r}. "
                "Put the decision first in output_spec.json"
            )
        model.reset()
        try:
            decide = model.decider(header.record_dtype)
        except DataError as error:
            raise DataError(f"the compiler's features do not fit the model: {error}") from None
        self._logged = {
            name: index for index, name in enumerate(names) if recording and (index or name != asked)
        }
        if not self._logged:
            return decide
        load, evaluate, results = model.inputs.bind(header.record_dtype), model.evaluate, self._results

        def decide_and_keep(record: bytes) -> Any:
            load(record)
            results.append(result := evaluate())
            return result[0].item()

        return decide_and_keep

    def take_outputs(self) -> dict[str, Any]:
        columns = {name: [result[index] for result in self._results] for name, index in self._logged.items()}
        self._results.clear()
        return columns


def _decision_entry(model: ModelEvaluator) -> dict[str, Any]:
    """LLVM ignores the keys that it does not know, so a policy can say there how it is to be run."""
    with contextlib.suppress(SpecError, LookupError, TypeError, ValueError):  # the caller gave other specs
        return dict(parse_json(model.files[OUTPUT_SPEC_FILE])[0])
    return {}


class _Function(Decider):
    """The function returns the decision, or a mapping that holds it and more to log."""

    may_read_default = True

    def __init__(self, function: Callable[[Observation], Any], lists_default: bool) -> None:
        self._function = function
        # A function that goes through all the features must not meet one that it did not ask for.
        self._unlisted = None if lists_default else DEFAULT_FEATURE
        self._outputs: dict[str, list[NDArray[Any]]] = {}

    def bind(self, header: Header, recording: bool) -> Decide:
        layout, asked = header.record_dtype, header.advice.name if header.advice else ""
        names = [name for name in layout.names or () if name != self._unlisted]

        def decide(record: bytes) -> Any:
            answer = self._function(Observation(np.ndarray((), layout, record), names))
            if not isinstance(answer, Mapping):
                return answer
            if asked not in answer:
                raise DataError(
                    f"the policy's answer lacks {asked!r}. {suggest_for_missing(asked, answer, ())}"
                )
            for name, value in answer.items():
                if recording and name != asked:
                    self._outputs.setdefault(name, []).append(np.array(value))
            return answer[asked]

        return decide

    def take_outputs(self) -> dict[str, Any]:
        outputs, self._outputs = self._outputs, {}
        return outputs
