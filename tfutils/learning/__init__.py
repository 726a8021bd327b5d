"""Making policies and understanding them: training, export, scores and explanations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfutils.learning.explaining.explanation import explain as explain
    from tfutils.learning.export import export_policy as export_policy
    from tfutils.learning.scores import score as score
    from tfutils.learning.training.job import train as train

_HOMES = {
    "explain": "explaining.explanation",
    "export_policy": "export",
    "score": "scores",
    "train": "training.job",
}


def __getattr__(name: str) -> Any:
    # Names load on first use: scoring a log must not pay for training's imports.
    if name not in _HOMES:
        raise AttributeError(f"module 'tfutils.learning' has no attribute {name!r}")
    return getattr(import_module(f"tfutils.learning.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
