"""Everything that a caller said about which model to evaluate, and how to see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfutils.errors import SpecError
from tfutils.specs import LoggedFeatureSpec, TensorSpec

Specs = Iterable[TensorSpec | LoggedFeatureSpec]


@dataclass(frozen=True)
class Request:
    folder: Path
    input_specs: tuple[LoggedFeatureSpec, ...] | None
    output_specs: tuple[LoggedFeatureSpec, ...] | None
    tags: str | tuple[str, ...] | None
    signature: str | None
    featurizer: Any

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folder"}

    @property
    def template(self) -> Any:
        """The inputs of the featurizer's numerical stage for one event; None if it has no such stage."""
        batch_template = getattr(self.featurizer, "batch_template", None)
        return batch_template(1) if batch_template else None


def as_logged_specs(specs: Specs | None, argument: str) -> tuple[LoggedFeatureSpec, ...] | None:
    if specs is None:
        return None
    if isinstance(specs, str) or not isinstance(specs, Iterable):
        raise SpecError(f"{argument} is a list of specs (load_specs reads a file of them), not {specs!r:.80}")
    return tuple(map(LoggedFeatureSpec.of, specs))
