"""Making policies and understanding them: training, export, scores and explanations."""

from typing import TYPE_CHECKING

from tfutils.lazy import lazy_names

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
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
