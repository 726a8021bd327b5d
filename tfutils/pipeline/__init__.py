"""From raw data to model input: featurizers, preprocessing steps and batching."""

from tfutils.pipeline.batching import BatchInfo, batch
from tfutils.pipeline.featurizer import Featurizer
from tfutils.pipeline.featurizer_file import load_featurizer, save_featurizer
from tfutils.pipeline.quantiles import Quantiles
from tfutils.pipeline.stacking import Pad
from tfutils.pipeline.step_featurizer import Feature, StepFeaturizer
from tfutils.pipeline.steps import Cast, Normalize, Reshape

__all__ = [
    "BatchInfo",
    "Cast",
    "Feature",
    "Featurizer",
    "Normalize",
    "Pad",
    "Quantiles",
    "Reshape",
    "StepFeaturizer",
    "batch",
    "load_featurizer",
    "save_featurizer",
]
