"""From raw data to model input: featurizers, preprocessing steps and batching."""

from tfutils.pipeline.featurizer import Featurizer

__all__ = ["Featurizer"]
