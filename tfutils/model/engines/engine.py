"""What ModelEvaluator asks of an engine."""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn, Protocol

from numpy.typing import NDArray

from tfutils.errors import EvaluationError
from tfutils.model.result import Result


class Validity:
    """Whether an evaluator may still run, and if not, why."""

    def __init__(self) -> None:
        self.problem: str | None = None

    def check(self) -> None:
        if self.problem:
            raise EvaluationError(f"this evaluator cannot run: {self.problem}")

    def fail(self, cause: str) -> NoReturn:
        self.check()
        self.problem = f"the model failed earlier ({cause})"
        raise EvaluationError(f"the model failed while running: {cause}") from None


class Engine(Protocol):
    @property
    def evaluate(self) -> Callable[[], Result]:
        """Evaluates the record of inputs that the engine was made with."""

    @property
    def is_stateful(self) -> bool: ...

    @property
    def has_changed_state(self) -> bool:
        """Whether the model may now answer differently from one that is newly loaded."""

    def evaluate_rows(self, columns: Mapping[str, NDArray[Any]], count: int) -> list[NDArray[Any]]:
        """A column for each output, from a checked column for each needed input."""

    def reseed(self, seed: int | None) -> None: ...

    def reset(self) -> None: ...

    def close(self) -> None: ...
