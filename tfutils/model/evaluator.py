"""ModelEvaluator: a model behind arrays that you fill and a call that answers."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, EvaluationError, SpecError
from tfutils.model.columns import input_columns, records_of
from tfutils.model.engines.choice import ENGINES, choose_engine
from tfutils.model.engines.engine import Validity
from tfutils.model.engines.native_engine import NativeEngine
from tfutils.model.folder import ModelFiles
from tfutils.model.inputs import Inputs
from tfutils.model.request import Request, Specs
from tfutils.model.result import Result
from tfutils.native.abi import Program
from tfutils.specs import LoggedFeatureSpec

if TYPE_CHECKING:
    from tfutils.pipeline import Featurizer


class ModelEvaluator:
    """Evaluates a SavedModel or a TFLite file, an event or a batch at a time. Use one in each thread."""

    inputs: Inputs  # not a property, which would slow every `model.inputs[name]`

    def __init__(
        self,
        path: str | os.PathLike[str] | ModelFiles,
        input_specs: Specs | None = None,
        output_specs: Specs | None = None,
        *,
        tags: str | Iterable[str] | None = None,
        signature: str | None = None,
        engine: str = "auto",
        seed: int | None = None,
        featurizer: Featurizer | None = None,
    ) -> None:
        if engine not in ENGINES:
            raise SpecError(f"engine is {engine!r}; allowed: {', '.join(ENGINES)}")
        request = Request(path, input_specs, output_specs, tags, signature, featurizer)
        self._open(request, engine, _checked_seed(seed))

    def _open(self, request: Request, engine: str, seed: int | None) -> None:
        self._request, self._wanted_engine, self._seed = request, engine, seed
        choice = choose_engine(request, engine)
        self._interface = choice.interface
        self._validity = Validity()
        self._engine_name, self._engine_reason = choice.name, choice.reason
        super().__setattr__("inputs", Inputs(choice.interface.inputs))
        self._engine = choice.start(self.inputs, self._validity, seed)
        if type(self).evaluate is ModelEvaluator.evaluate:
            # Saves a Python frame, which is a tenth of a small native model's time.
            self.evaluate = self._engine.evaluate  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuses whatever the engine would never see."""
        is_of_subclass = type(self) is not ModelEvaluator and not hasattr(ModelEvaluator, name)
        if name == "inputs":
            self.inputs.assign(value)
        elif name.startswith("_") or is_of_subclass or callable(getattr(type(self), name, None)):
            super().__setattr__(name, value)
        else:
            raise AttributeError(
                f"setting {name!r} would change no answer: only `inputs` can be set. "
                "reseed() takes a seed, and other options need a new ModelEvaluator"
            )

    @property
    def engine(self) -> str:
        return self._engine_name

    @property
    def engine_reason(self) -> str:
        return self._engine_reason

    @property
    def program(self) -> Program | None:
        """The machine code and its constants, on the native engine."""
        return self._engine.program if isinstance(self._engine, NativeEngine) else None

    @property
    def path(self) -> Path:
        """The folder that the files came from. The evaluator never reads them there again."""
        return self._request.files.folder

    @property
    def files(self) -> Mapping[str, bytes]:
        """What was loaded, by relative name."""
        return self._request.files

    @property
    def digest(self) -> str:
        """A hash of `files`."""
        return self._request.files.digest

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments but the path: `ModelEvaluator(copy_of_folder, **model.options)`."""
        return self._request.options() | {"engine": self._wanted_engine, "seed": self._seed}

    @property
    def is_valid(self) -> bool:
        """False once the model has failed while running, or has been closed."""
        return self._validity.problem is None

    @property
    def is_sampling(self) -> bool:
        """Whether the outputs involve random draws."""
        return self._interface.is_sampling

    @property
    def is_stateful(self) -> bool:
        """Whether an evaluation can change what the next one gives, draws aside."""
        return self._engine.is_stateful

    @cached_property
    def input_specs(self) -> tuple[LoggedFeatureSpec, ...]:
        return tuple(port.logged_spec for port in self._interface.inputs)

    @cached_property
    def output_specs(self) -> tuple[LoggedFeatureSpec, ...]:
        return tuple(port.logged_spec for port in self._interface.outputs)

    @cached_property
    def feature_specs(self) -> tuple[LoggedFeatureSpec, ...]:
        """The inputs, without a TF-Agents policy's discount, reward and step_type."""
        return tuple(port.logged_spec for port in self._interface.inputs if not port.is_reserved)

    @cached_property
    def logged_specs(self) -> tuple[LoggedFeatureSpec, ...]:
        """The specs for a Logger of this model's evaluations."""
        return self.feature_specs + self.output_specs

    @property
    def needed_inputs(self) -> tuple[str, ...]:
        """The names of the features that the outputs depend on."""
        return self.inputs.needed

    def get_input(self, index: int) -> NDArray[Any]:
        return self.inputs[index]

    def evaluate(self) -> Result:
        """The outputs for the current `inputs`."""
        return self._engine.evaluate()

    def decider(self, source: np.dtype[Any]) -> Callable[[Any], Any]:
        """A function from the bytes of one record of the `source` dtype to the decision, as a Python number.

        The decision is the first output. The function fills `inputs`, as that of `inputs.bind` does.
        """
        first = self.output_specs[0]
        if first.spec.element_count != 1:
            raise SpecError(
                f"the model's first output must be the decision, one number, but is {first.name!r} of shape "
                f"{list(first.spec.shape)}. Put the decision first in output_spec.json"
            )
        load, evaluate, engine = self.inputs.bind(source), self.evaluate, self._engine

        def decide(record: Any) -> Any:
            load(record)
            return evaluate()[0].item()

        offsets = self.inputs.offsets_in(source)
        if offsets is not None and isinstance(engine, NativeEngine) and evaluate is engine.evaluate:
            return engine.decider(source.itemsize, offsets, decide)
        return decide

    def evaluate_batch(self, columns: Any) -> dict[str, NDArray[Any]]:
        """Each output as `[events, *shape]`, for a mapping of name to `[events, ...]`."""
        self._validity.check()
        engine, records, results = self._engine, records_of(columns), None
        if records is not None and isinstance(engine, NativeEngine):
            results = engine.evaluate_records(records)
        if results is None:
            results = engine.evaluate_rows(*input_columns(self.inputs, columns))
        return {port.name: result for port, result in zip(self._interface.outputs, results, strict=True)}

    def predict(self, raw: object) -> dict[str, NDArray[Any]]:
        """`evaluate_batch` of what the featurizer makes of raw data."""
        batch = self._input_stage(raw)
        if not hasattr(batch, "keys") and records_of(batch) is None:
            if len(self.needed_inputs) > 1:
                raise DataError(
                    f"the batch is one tensor, but the model needs {', '.join(self.needed_inputs)}"
                )
            batch = {next(iter(self.needed_inputs), "batch"): batch}
        return self.evaluate_batch(batch)

    @cached_property
    def _input_stage(self) -> Callable[[Any], Any]:
        if (featurizer := self._request.featurizer) is None:
            return lambda raw: raw
        needed = [port for port in self._interface.inputs if port.is_needed]
        if not all(port.is_static for port in needed):
            return featurizer.process_input
        return featurizer.input_stage([port.logged_spec.spec.renamed(port.name) for port in needed])

    def reseed(self, seed: int | None) -> None:
        """Makes the next draws those of a new evaluator with this seed."""
        self._validity.check()
        self._seed = _checked_seed(seed)
        if self.is_sampling:
            self._engine.reseed(self._seed)

    def reset(self) -> None:
        """Returns a stateful model to its saved state. The inputs stay, and draws do not repeat."""
        self._engine.reset()

    def close(self) -> None:
        self._validity.problem = "it is closed"
        self._engine.close()

    def __enter__(self) -> ModelEvaluator:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def __getstate__(self) -> tuple[Any, ...]:
        self._validity.check()
        if self._engine.has_changed_state:
            raise EvaluationError(f"{self.path} has changed its state, which a copy would lose; reset() it")
        return self._request, self._wanted_engine, self._seed, self.inputs.record

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        request, engine, seed, record = state
        self._open(request, engine, seed)
        self.inputs.record[...] = record

    def __repr__(self) -> str:
        return f"<ModelEvaluator of {self._request.files.path} on the {self.engine} engine>"


def _checked_seed(seed: object) -> int | None:
    if seed is None:
        return None
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise SpecError(f"seed is {seed!r}; allowed: an integer from 0 up, or None")
    return int(seed)
