"""Run and log machine-learned compiler heuristics."""

from typing import TYPE_CHECKING

from tfutils import quiet_tensorflow  # noqa: F401  It must see forks that come before the first evaluator.
from tfutils.lazy import lazy_names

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

_HOMES = {
    "TFUtilsError": "errors",
    "export_policy": "learning",
    "ModelEvaluator": "model",
    **dict.fromkeys(("Episode", "Logger", "LogWriter", "as_dataset", "read_log", "write_log"), "logging"),
    **dict.fromkeys(("LoggedFeatureSpec", "TensorSpec", "load_output_specs", "load_specs"), "specs"),
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
