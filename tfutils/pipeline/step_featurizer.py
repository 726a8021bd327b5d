"""The built-in featurizer: a list of features, each with the steps that lead to a model's input."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfutils.errors import DataError, SpecError, checked_iterable
from tfutils.jit.cache import cache_key
from tfutils.pipeline.arrays import namespace_of
from tfutils.pipeline.checks import check_known
from tfutils.pipeline.featurizer import Featurizer
from tfutils.pipeline.packed_rows import RowPacker
from tfutils.pipeline.quantiles import Quantiles
from tfutils.pipeline.rows import read_chunks
from tfutils.pipeline.stacking import stack
from tfutils.pipeline.steps import Cast, Normalize, Reshape, Step
from tfutils.specs import TensorSpec, checked_column, record_dtype
from tfutils.specs.tensor_spec import MAX_RANK

STEP_TYPES: dict[str, type[Step]] = {
    "cast": Cast,
    "normalize": Normalize,
    "quantiles": Quantiles,
    "reshape": Reshape,
}


@dataclass(frozen=True, init=False)
class Feature:
    """One event's raw tensor, the steps that it goes through, and the model input that it then feeds."""

    spec: TensorSpec
    steps: tuple[Step, ...]
    result: TensorSpec

    def __init__(self, spec: TensorSpec, steps: Iterable[Step] = (), output: str | None = None) -> None:
        if not isinstance(spec, TensorSpec):
            raise SpecError(f"expected a TensorSpec, not {spec!r:.80}")
        if len(spec.shape) >= MAX_RANK:  # the template adds the batch's
            raise SpecError(f'"shape" has {len(spec.shape)} sizes; the limit is {MAX_RANK - 1}')
        if output is not None and not (isinstance(output, str) and output):
            raise SpecError(f'"output" is {output!r:.80}; allowed: the name of a model input')
        steps = tuple(checked_iterable(steps, "steps"))
        result = TensorSpec(output or spec.name, spec.dtype, spec.shape)
        for index, step in enumerate(steps):
            if type(step) not in STEP_TYPES.values():
                raise SpecError(f"step {index} is {step!r:.80}; for a step of your own, subclass Featurizer")
            try:
                # A batch of no rows has a type and a shape, and costs nothing.
                empty = step(np.empty((0, *result.shape), result.dtype), batched=True)
                result = TensorSpec(result.name, empty.dtype, empty.shape[1:])
            except (DataError, SpecError) as error:
                raise SpecError(f"step {index}: {error}") from None
        self.__dict__.update(spec=spec, steps=steps, result=result)


class StepFeaturizer(Featurizer):
    """Features with the same output are joined along their last axis, in the order given."""

    def __init__(self, features: Iterable[Feature]) -> None:
        self._features = tuple(checked_iterable(features, "features"))
        if not self._features or not all(isinstance(feature, Feature) for feature in self._features):
            raise SpecError(f"the features are {self._features!r:.80}; allowed: one Feature or more")
        self._specs: dict[str, TensorSpec] = {}
        self._sources: dict[str, list[Feature]] = {}
        if len(counts := Counter(self._features)) < len(self._features):
            raise SpecError(f"{counts.most_common(1)[0][0].spec.name!r} is listed twice, with the same steps")
        for feature in self._features:
            spec = feature.spec
            first = self._specs.setdefault(spec.name, spec)
            if (first.dtype, first.shape) != (spec.dtype, spec.shape):
                raise SpecError(f"{spec.name!r} is listed both as {_layout(first)} and as {_layout(spec)}")
            sources = self._sources.setdefault(feature.result.name, [])
            sources.append(feature)
            _check_joinable(sources[0], feature)
        record_dtype(self._specs.values())  # refuses an event that is too large

    @property
    def features(self) -> tuple[Feature, ...]:
        return self._features

    def process_input(self, raw: Any) -> dict[str, Any]:
        """Checks a mapping of columns, a log or a list of rows. Columns without a feature pass through."""
        if hasattr(raw, "keys"):
            columns = dict(raw)
        else:
            chunk = next(read_chunks(raw, lambda: sys.maxsize, None), None)
            columns = dict.fromkeys(self._specs, ()) if chunk is None else stack(chunk, None)
        check_known(self._specs, columns)
        return columns | {name: checked_column(columns[name], spec) for name, spec in self._specs.items()}

    def input_stage(self, needed: Sequence[TensorSpec]) -> Callable[[Any], Any]:
        specs = list(({spec.name: spec for spec in needed} | self._specs).values())
        is_ours = getattr(self.process_input, "__func__", None) is StepFeaturizer.process_input
        if not is_ours or any(spec.dtype.hasobject or len(spec.shape) == MAX_RANK for spec in specs):
            return self.process_input
        pack = RowPacker(specs).records
        return lambda raw: self.process_input(raw) if (records := pack(raw)) is None else records

    def process_batch(self, batch: Any) -> dict[str, Any]:
        """Takes NumPy arrays or TensorFlow tensors. Columns without a feature pass through."""
        if not hasattr(batch, "keys"):
            raise DataError(f"expected a mapping of columns, as process_input gives, not {batch!r:.80}")
        check_known(self._specs, batch)
        columns = {name: batch[name] for name in batch if name not in self._specs}
        for output, features in self._sources.items():
            parts = [_processed(feature, batch[feature.spec.name]) for feature in features]
            if len(parts) > 1:
                xp = namespace_of(parts[0])
                parts = [xp.concat([xp.expand_dims(p, -1) if len(p.shape) == 1 else p for p in parts], -1)]
            columns[output] = parts[0]
        return columns

    def batch_template(self, batch_size: int) -> dict[str, TensorSpec]:
        return {
            name: TensorSpec(name, spec.dtype, (batch_size, *spec.shape))
            for name, spec in self._specs.items()
        }

    def cache_key(self) -> str | None:
        if not self._uses(StepFeaturizer.process_batch):
            return None  # the features do not describe other code
        return cache_key(map(ascii, self._features))


def _processed(feature: Feature, column: Any) -> Any:
    if not namespace_of(column).is_tensorflow:
        column = checked_column(column, feature.spec)
    for step in feature.steps:
        column = step(column, batched=True)
    return column


def _check_joinable(first: Feature, other: Feature) -> None:
    ours, theirs = first.result, other.result
    if (ours.dtype, ours.shape[:-1]) != (theirs.dtype, theirs.shape[:-1]):
        raise SpecError(
            f"{first.spec.name!r} gives {_layout(ours)} and {other.spec.name!r} gives {_layout(theirs)}; "
            f"to be joined as {ours.name!r}, they may differ only in their last size"
        )


def _layout(spec: TensorSpec) -> str:
    return f"{spec.type_name} {list(spec.shape)}"
