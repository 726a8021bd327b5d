"""What each feature of LLVM means. specs/ and docs/features.md repeat meanings.json, as a test checks."""

import json
from functools import cache
from pathlib import Path


@cache
def meanings() -> dict[str, dict[str, dict[str, str]]]:
    """By advisor and feature, its "meaning" and "unit"."""
    return dict(json.loads(Path(__file__).with_name("meanings.json").read_bytes()))


def meaning_of(advisor: str, feature: str) -> tuple[str | None, str | None]:
    """With its unit. Both are None for a feature that LLVM does not send."""
    entry = meanings()[advisor].get(feature, {})
    return entry.get("meaning"), entry.get("unit")
