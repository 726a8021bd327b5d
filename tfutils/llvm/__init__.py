"""Drives a stock clang, opt or llc with a policy: one command, a corpus, or a Gymnasium environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfutils.llvm.collection import Collection as Collection
    from tfutils.llvm.collection import collect as collect
    from tfutils.llvm.comparison import Comparison as Comparison
    from tfutils.llvm.comparison import compare as compare
    from tfutils.llvm.corpus import Module as Module
    from tfutils.llvm.corpus import load_corpus as load_corpus
    from tfutils.llvm.environment import CompilerEnv as CompilerEnv
    from tfutils.llvm.executors import dask_executor as dask_executor
    from tfutils.llvm.host import run as run
    from tfutils.llvm.policies import Observation as Observation
    from tfutils.llvm.probe import advisor_features as advisor_features
    from tfutils.llvm.protocol import IllegalReplyError as IllegalReplyError
    from tfutils.llvm.replay import Replay as Replay
    from tfutils.llvm.supervisor import CommandFailedError as CommandFailedError

_HOMES = {
    "IllegalReplyError": "protocol",
    "Collection": "collection",
    "collect": "collection",
    "Comparison": "comparison",
    "compare": "comparison",
    "Module": "corpus",
    "load_corpus": "corpus",
    "CompilerEnv": "environment",
    "run": "host",
    "Observation": "policies",
    "Replay": "replay",
    "advisor_features": "probe",
    "CommandFailedError": "supervisor",
    "dask_executor": "executors",
}


def __getattr__(name: str) -> Any:
    # Names load on first use: a launcher that has nothing to ask must not pay for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'tfutils.llvm' has no attribute {name!r}")
    return getattr(import_module(f"tfutils.llvm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
