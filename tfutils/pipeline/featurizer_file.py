"""The built-in featurizer's JSON:

    {"features": [{"name": "size", "type": "int64_t", "shape": [1], "output": "x",
                   "steps": [{"step": "normalize", "mean": [40], "std": [12]}]}]}

An unknown key is an error: a misspelt "steps" would otherwise send raw numbers to the model.
"""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from tfutils.errors import SpecError, checked_path, suggest
from tfutils.files import write_files
from tfutils.pipeline.json_fields import checked_fields, inside, parsed_list
from tfutils.pipeline.quantiles import Quantiles
from tfutils.pipeline.step_featurizer import STEP_TYPES, Feature, StepFeaturizer
from tfutils.pipeline.steps import Cast, Normalize, Reshape, Step
from tfutils.specs import TensorSpec, read_json, type_name

_STEP_NAMES = {step_type: name for name, step_type in STEP_TYPES.items()}
_MAX_BOUNDARIES = 2_000_000  # a short file can name a long .buckets file any number of times


def load_featurizer(path: str | os.PathLike[str]) -> StepFeaturizer:
    """The featurizer in a JSON file. The paths of `.buckets` files start from that file's folder."""
    path = checked_path(path)
    content, parser = read_json(path), _Parser(Path(path).parent)
    with inside(str(path)):
        features = parsed_list(checked_fields(content, ["features"]), "features", "feature", parser.feature)
        if not features:
            raise SpecError('"features" is empty; allowed: a list of one feature or more')
        return StepFeaturizer(features)


def save_featurizer(path: str | os.PathLike[str], featurizer: StepFeaturizer) -> None:
    """Writes a file that stands alone: the boundaries of `Quantiles` go in it too."""
    if not isinstance(featurizer, StepFeaturizer) or featurizer.cache_key() is None:
        raise SpecError(f"JSON holds features and their steps, not the code of {type(featurizer).__name__}")
    lines = ",\n".join(f"  {json.dumps(_feature_fields(feature))}" for feature in featurizer.features)
    write_files({checked_path(path): f'{{"features": [\n{lines}\n]}}\n'})


class _Parser:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._boundary_count = 0

    def feature(self, entry: object) -> Feature:
        fields = checked_fields(entry, ["name", "type", "shape"], ["port", "steps", "output"])
        steps = parsed_list(fields, "steps", "step", self._step)
        return Feature(TensorSpec.from_json(fields), steps, fields.get("output"))

    def _step(self, entry: object) -> Step:
        match entry:
            case {"step": "cast"}:
                return Cast(checked_fields(entry, ["step", "type"])["type"])
            case {"step": "normalize"}:
                fields = checked_fields(entry, ["step", "mean", "std"])
                return Normalize(fields["mean"], fields["std"])
            case {"step": "reshape"}:
                return Reshape(checked_fields(entry, ["step", "shape"])["shape"])
            case {"step": "quantiles"}:
                step = self._quantiles(entry)
                self._boundary_count += len(step.boundaries)
                if self._boundary_count > _MAX_BOUNDARIES:
                    raise SpecError(f"too many boundaries; the limit is {_MAX_BOUNDARIES:,} in all steps")
                return step
            case {"step": unknown}:
                raise SpecError(f'"step" is {unknown!r:.80}. {suggest(unknown, STEP_TYPES)}')
        raise SpecError(
            f'a step is an object whose "step" is one of {", ".join(STEP_TYPES)}, not {entry!r:.80}'
        )

    def _quantiles(self, entry: object) -> Quantiles:
        switches = ["sqrt", "z_score", "log"]
        fields = checked_fields(entry, ["step"], ["file", "boundaries", *switches])
        options = {key: fields[key] for key in switches if key in fields}
        if ("file" in fields) == ("boundaries" in fields):
            raise SpecError('quantiles need either "file" or "boundaries"')
        if "boundaries" in fields:
            return Quantiles(fields["boundaries"], **options)
        if not isinstance(fields["file"], str):
            raise SpecError(f'"file" is {fields["file"]!r:.80}; allowed: the path of a .buckets file')
        return Quantiles.load(self._folder / fields["file"], **options)


def _feature_fields(feature: Feature) -> dict[str, Any]:
    spec = feature.spec
    return {
        "name": spec.name,
        "type": spec.type_name,
        "shape": spec.shape,
        "output": feature.result.name,
        "steps": [{"step": _STEP_NAMES[type(step)], **_step_fields(step)} for step in feature.steps],
    }


def _step_fields(step: Any) -> dict[str, Any]:
    if isinstance(step, Cast):
        return {"type": type_name(step.dtype)}
    return {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}
