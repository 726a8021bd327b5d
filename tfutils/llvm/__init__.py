"""Drives a stock clang, opt or llc with a policy: one command, a corpus, or a Gymnasium environment."""

from typing import TYPE_CHECKING

from tfutils.lazy import lazy_names

if TYPE_CHECKING:
    from tfutils.llvm.corpus.building.executors import dask_executor as dask_executor
    from tfutils.llvm.corpus.collection import Collection as Collection
    from tfutils.llvm.corpus.collection import collect as collect
    from tfutils.llvm.corpus.comparison import compare as compare
    from tfutils.llvm.corpus.environment import CompilerEnv as CompilerEnv
    from tfutils.llvm.corpus.loading import Module as Module
    from tfutils.llvm.corpus.loading import load_corpus as load_corpus
    from tfutils.llvm.corpus.verdicts import Comparison as Comparison
    from tfutils.llvm.hosting.host import run as run
    from tfutils.llvm.hosting.policies import Observation as Observation
    from tfutils.llvm.hosting.probe import advisor_features as advisor_features
    from tfutils.llvm.hosting.protocol import IllegalReplyError as IllegalReplyError
    from tfutils.llvm.hosting.replay import Replay as Replay
    from tfutils.llvm.process.supervisor import CommandFailedError as CommandFailedError

_HOMES = {
    "IllegalReplyError": "hosting.protocol",
    "Collection": "corpus.collection",
    "collect": "corpus.collection",
    "Comparison": "corpus.verdicts",
    "compare": "corpus.comparison",
    "Module": "corpus.loading",
    "load_corpus": "corpus.loading",
    "CompilerEnv": "corpus.environment",
    "run": "hosting.host",
    "Observation": "hosting.policies",
    "Replay": "hosting.replay",
    "advisor_features": "hosting.probe",
    "CommandFailedError": "process.supervisor",
    "dask_executor": "corpus.building.executors",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
