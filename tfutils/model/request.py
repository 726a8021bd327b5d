"""Everything that a caller said about which model to evaluate, and how to see it."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tfutils.errors import SpecError, checked_iterable
from tfutils.model.folder import ModelFiles, load_files
from tfutils.specs import LoggedFeatureSpec, TensorSpec

if TYPE_CHECKING:
    from tfutils.pipeline import Featurizer

Specs = Iterable[TensorSpec | LoggedFeatureSpec]


class Request:
    """The arguments, checked, and the model's files as they were at that moment."""

    def __init__(
        self,
        model: str | os.PathLike[str] | ModelFiles,
        input_specs: Specs | None = None,
        output_specs: Specs | None = None,
        tags: str | Iterable[str] | None = None,
        signature: str | None = None,
        featurizer: Featurizer | None = None,
    ) -> None:
        if not isinstance(signature, str | None):
            raise SpecError(f"signature is {signature!r:.80}; allowed: a signature's name, or None")
        self.input_specs = _checked_specs(input_specs, "input_specs")
        self.output_specs = _checked_specs(output_specs, "output_specs")
        self.tags = _checked_tags(tags)
        self.signature = signature
        self.featurizer = _checked_featurizer(featurizer)
        self.files = model if isinstance(model, ModelFiles) else load_files(model)

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "files"}

    @property
    def template(self) -> Any:
        """The inputs of the featurizer's numerical stage for one event; None if it has no such stage."""
        return None if self.featurizer is None else self.featurizer.batch_template(1)


def _checked_tags(tags: object) -> str | tuple[str, ...] | None:
    if tags is None or isinstance(tags, str):
        return tags
    words: list[Any] = list(tags) if isinstance(tags, Iterable) else [tags]
    if not all(isinstance(word, str) for word in words):
        raise SpecError(f"tags is {tags!r:.80}; allowed: a list of strings, or one string with commas")
    return tuple(sorted(words))


def _checked_featurizer(featurizer: object) -> Featurizer | None:
    if featurizer is None:
        return None
    from tfutils.pipeline import Featurizer

    if not isinstance(featurizer, Featurizer):
        raise SpecError(
            f"featurizer is a tfutils.pipeline.Featurizer (load_featurizer reads one), not {featurizer!r:.80}"
        )
    return featurizer


def _checked_specs(specs: Specs | None, argument: str) -> tuple[LoggedFeatureSpec, ...] | None:
    if specs is None:
        return None
    items = checked_iterable(specs, f"specs as {argument} (load_specs reads a file of them)")
    return tuple(map(LoggedFeatureSpec.of, items))
