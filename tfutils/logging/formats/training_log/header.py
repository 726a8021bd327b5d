"""The lines of JSON in LLVM's training log. The first is the header, which gives the layout of the rest."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfutils.errors import LogFormatError, SpecError
from tfutils.json_lines import parse_line as parse_line
from tfutils.logging.columns.keys import REWARD
from tfutils.logging.formats.interface import MAX_FEATURES
from tfutils.specs import TensorSpec, record_dtype


@dataclass(frozen=True)
class Header:
    features: tuple[TensorSpec, ...]
    score: TensorSpec | None = None
    advice: TensorSpec | None = None

    def __post_init__(self) -> None:
        if len(self.features) > MAX_FEATURES:
            raise LogFormatError(f"there are {len(self.features)} features; the limit is {MAX_FEATURES}")
        for spec in (*self.features, self.score):
            if spec is not None and spec.dtype.kind not in "iuf":
                raise LogFormatError(f"an LLVM log cannot hold {spec.name!r}, of type {spec.type_name}")

    @classmethod
    def parse(cls, line: bytes | bytearray) -> Header:
        fields = parse_line(line)
        if not isinstance(fields.get("features"), list):
            raise LogFormatError(f'expected a header with a list of "features", not {bytes(line[:40])!r}')
        try:
            score, advice = (
                TensorSpec.from_json(fields[key]) if key in fields else None for key in ("score", "advice")
            )
            header = cls(tuple(map(TensorSpec.from_json, fields["features"])), score, advice)
            _ = header.record_dtype
        except SpecError as error:
            raise LogFormatError(f"in the header, {error}") from None
        return header

    @cached_property
    def record_dtype(self) -> np.dtype[np.void]:
        """The layout of an observation's raw bytes."""
        return record_dtype(self.features)

    @cached_property
    def episode_keywords(self) -> dict[str, Any]:
        """What an `Episode` needs, beside its records, to give this header again."""
        specs = (*filter(None, [self.score]), *self.features)
        return {
            "reward_name": self.score.name if self.score else REWARD,
            "ports": {spec.name: spec.port for spec in specs if spec.port},
            "advice_spec": self.advice,
        }

    def to_line(self) -> bytes:
        fields: dict[str, Any] = {"features": [spec.to_dict() for spec in self.features]}
        fields |= {
            key: spec.to_dict() for key, spec in (("score", self.score), ("advice", self.advice)) if spec
        }
        return format_line(fields)


def format_line(fields: dict[str, Any]) -> bytes:
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace") + b"\n"  # a lone surrogate becomes JSON's own escape
