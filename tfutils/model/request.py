"""Everything that a caller said about which model to evaluate, and how to see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfutils.errors import SpecError
from tfutils.specs import LoggedFeatureSpec, TensorSpec

if TYPE_CHECKING:
    from tfutils.pipeline import Featurizer

Specs = Iterable[TensorSpec | LoggedFeatureSpec]


@dataclass(frozen=True)
class Request:
    folder: Path
    input_specs: tuple[LoggedFeatureSpec, ...] | None
    output_specs: tuple[LoggedFeatureSpec, ...] | None
    tags: str | tuple[str, ...] | None
    signature: str | None
    featurizer: "Featurizer | None"

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "folder"}

    @property
    def template(self) -> Any:
        """The inputs of the featurizer's numerical stage for one event; None if it has no such stage."""
        return None if self.featurizer is None else self.featurizer.batch_template(1)


def as_featurizer(featurizer: object) -> "Featurizer | None":
    if featurizer is None:
        return None
    from tfutils.pipeline import Featurizer

    if not isinstance(featurizer, Featurizer):
        raise SpecError(
            f"featurizer is a tfutils.pipeline.Featurizer (load_featurizer reads one), not {featurizer!r:.80}"
        )
    return featurizer


def as_logged_specs(specs: Specs | None, argument: str) -> tuple[LoggedFeatureSpec, ...] | None:
    if specs is None:
        return None
    if isinstance(specs, str) or not isinstance(specs, Iterable):
        raise SpecError(f"{argument} is a list of specs (load_specs reads a file of them), not {specs!r:.80}")
    return tuple(map(LoggedFeatureSpec.of, specs))
