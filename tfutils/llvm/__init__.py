"""Drives a stock clang, opt or llc with a policy: one command, a corpus, or a Gymnasium environment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfutils.llvm.channel import IllegalReplyError
    from tfutils.llvm.host import run
    from tfutils.llvm.policies import Observation, Replay
    from tfutils.llvm.probe import advisor_features
    from tfutils.llvm.supervisor import CommandFailedError

_HOMES = {
    "CommandFailedError": "supervisor",
    "IllegalReplyError": "channel",
    "Observation": "policies",
    "Replay": "policies",
    "advisor_features": "probe",
    "run": "host",
}
__all__ = ["CommandFailedError", "IllegalReplyError", "Observation", "Replay", "advisor_features", "run"]


def __getattr__(name: str) -> Any:
    # Names load on first use: a launcher that has nothing to ask must not pay for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'tfutils.llvm' has no attribute {name!r}")
    return getattr(import_module(f"tfutils.llvm.{_HOMES[name]}"), name)
