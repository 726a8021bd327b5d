"""Run and log machine-learned compiler heuristics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfutils import quiet_tensorflow  # noqa: F401  It must see forks that come before the first evaluator.

if TYPE_CHECKING:
    from tfutils.errors import TFUtilsError
    from tfutils.learning import export_policy
    from tfutils.logging import Episode, Logger, LogWriter, as_dataset, read_log, write_log
    from tfutils.model import ModelEvaluator
    from tfutils.specs import LoggedFeatureSpec, TensorSpec, load_output_specs, load_specs

__all__ = [
    "Episode",
    "LogWriter",
    "LoggedFeatureSpec",
    "Logger",
    "ModelEvaluator",
    "TFUtilsError",
    "TensorSpec",
    "as_dataset",
    "export_policy",
    "load_output_specs",
    "load_specs",
    "read_log",
    "write_log",
]

_PACKAGE_EXPORTS = {
    "errors": ("TFUtilsError",),
    "learning": ("export_policy",),
    "logging": ("Episode", "Logger", "LogWriter", "as_dataset", "read_log", "write_log"),
    "model": ("ModelEvaluator",),
    "specs": ("LoggedFeatureSpec", "TensorSpec", "load_output_specs", "load_specs"),
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that a short command pays only for what it needs.
    for package, names in _PACKAGE_EXPORTS.items():
        if name in names:
            globals()[name] = getattr(import_module(f"tfutils.{package}"), name)
            return globals()[name]
    raise AttributeError(f"module 'tfutils' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
