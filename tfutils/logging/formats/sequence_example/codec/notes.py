"""What we keep in a SequenceExample's context, because its lists cannot say it. Each is one bytes value."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from tfutils.errors import LogFormatError, SpecError
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.formats.sequence_example.codec.wire import BYTES_LIST, FLOAT_LIST, INT64_LIST
from tfutils.specs import TensorSpec
from tfutils.specs.tensor_spec import parse_json

CONTEXT_KEY = "tfutils.context"  # the episode's name
SPECS_KEY = "tfutils.specs"  # a `Description`
DOUBLES_PREFIX = "tfutils.double/"  # then a list's name: its values as little-endian doubles

PLAIN_TYPES = {INT64_LIST: "int64_t", FLOAT_LIST: "float", BYTES_LIST: "string"}


def reward_role(features: Collection[str], reward: TensorSpec | None) -> str | None:
    """Which list a reader should take for the reward, if it is there."""
    return reward.name if reward else None if REWARD in features else REWARD


class Description(NamedTuple):
    """Where an episode differs from a plain reading: flat int64, float or bytes, with a list named reward."""

    specs: tuple[TensorSpec, ...] = ()
    reward: str | None = REWARD
    advice: TensorSpec | None = None

    @classmethod
    def of(
        cls, specs: tuple[TensorSpec, ...], reward: TensorSpec | None, advice: TensorSpec | None
    ) -> Description:
        unusual = tuple(
            spec
            for spec in (*specs, *filter(None, [reward]))
            if spec.type_name not in PLAIN_TYPES.values() or len(spec.shape) != 1 or spec.port
        )
        return cls(unusual, reward_role([spec.name for spec in specs], reward), advice)

    def to_json(self) -> bytes:
        fields: dict[str, Any] = {"specs": [spec.to_dict() for spec in self.specs], "reward": self.reward}
        if self.advice:
            fields["advice"] = self.advice.to_dict()
        return json.dumps(fields, separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Description:
        try:
            match fields := parse_json(text):
                case {"specs": list(specs), "reward": str() | None as reward}:
                    advice = TensorSpec.from_json(fields["advice"]) if "advice" in fields else None
                    return cls(tuple(map(TensorSpec.from_json, specs)), reward, advice)
            raise SpecError('expected an object with "specs" and "reward"')
        except SpecError as error:
            raise LogFormatError(f"the context feature {SPECS_KEY!r}: {error}") from None
