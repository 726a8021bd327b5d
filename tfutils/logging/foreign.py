"""The parts of somebody else's SequenceExample that are not columns."""

from collections.abc import Collection, Mapping
from typing import NamedTuple


class Foreign(NamedTuple):
    """Kept as they came, so that they convert whole. `tf.train.Feature.FromString` reads one, for example."""

    context_features: Mapping[str, bytes]  # each a serialized Feature
    feature_lists: Mapping[str, bytes]  # each a serialized FeatureList that is ragged, mixed or short

    @property
    def names(self) -> list[str]:
        return [*self.context_features, *self.feature_lists]

    def select(self, names: Collection[str]) -> Foreign | None:
        kept = Foreign(*({name: part[name] for name in names if name in part} for part in self))
        return kept if kept.names else None

    def describe(self) -> str:
        parts = [f"the context feature {name!r}" for name in self.context_features]
        parts += [f"the list {name!r}, of unequal lengths or kinds" for name in self.feature_lists]
        return " or ".join(parts[:5]) + (f" or {len(parts) - 5} more" if len(parts) > 5 else "")
