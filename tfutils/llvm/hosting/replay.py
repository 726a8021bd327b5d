"""A policy that answers from a log."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.llvm.hosting.advisors import ADVISORS, GROWTH_LIMIT, checked_growth_limit
from tfutils.llvm.hosting.policies import Decide, Decider
from tfutils.logging import Episode, read_log
from tfutils.logging.formats.training_log.header import Header
from tfutils.specs import byte_gather, checked_column


class Replay(Decider):
    """Repeats the decisions of a log, or of episodes, once.

    A decision is only right for the question that it answered, so any features in the log must recur.
    """

    def __init__(self, log: str | os.PathLike[str] | Episode | Iterable[Episode]) -> None:
        if isinstance(log, str | os.PathLike):
            log = read_log(log)
        self._episodes = filter(len, [log] if isinstance(log, Episode) else log)
        self._episode = next(self._episodes, None)
        self._row = 0
        if self._episode is not None:
            names = [advisor.decision for advisor in ADVISORS.values()]
            self.decision = next((name for name in names if name in self._episode), None)
            if self.decision is None:
                raise DataError(f"the log to replay has no decisions: none of the columns {', '.join(names)}")
            if GROWTH_LIMIT in self._episode:
                self.growth_limit = checked_growth_limit(
                    self._episode[GROWTH_LIMIT].item(0), "the log to replay"
                )

    def bind(self, header: Header, recording: bool) -> Decide:
        self._header = header
        self._prepare()
        return self._decide

    def finish(self) -> None:
        if self._episode is not None:
            left = len(self._episode) - self._row + sum(map(len, self._episodes))
            raise DataError(
                f"the log is of another compilation: {left} of its decisions were never asked for"
            )

    def _prepare(self) -> None:
        episode, layout = self._episode, self._header.record_dtype
        if episode is None:
            return
        assert self._header.advice is not None
        specs = [spec for spec in self._header.features if spec.name in episode]
        self._recorded = np.zeros(len(episode), [(spec.name, spec.dtype, spec.shape) for spec in specs])
        for spec in specs:
            self._recorded[spec.name] = checked_column(episode[spec.name], spec)
        self._gather = byte_gather(layout, (spec.name for spec in specs))
        advice = self._header.advice
        self._decisions = checked_column(episode[advice.name], advice).ravel().tolist()

    def _decide(self, record: bytes) -> Any:
        if self._episode is None:
            hint = "" if self.decision else "; it is empty, so it does not tell the advisor either"
            raise DataError(f"the log to replay has no more decisions{hint}")
        row = self._row
        if np.frombuffer(record, np.uint8)[self._gather].tobytes() != self._recorded[row : row + 1].tobytes():
            self._compare(np.ndarray((), self._header.record_dtype, record), self._recorded[row])
        decision = self._decisions[row]
        self._row += 1
        if self._row == len(self._episode):
            self._episode, self._row = next(self._episodes, None), 0
            self._prepare()
        return decision

    @staticmethod
    def _compare(sent: NDArray[np.void], recorded: np.void) -> None:
        for name in recorded.dtype.names or ():
            if not np.array_equal(sent[name], recorded[name], equal_nan=True):  # text keeps no NaN's payload
                raise DataError(
                    f"the log is of another compilation: {name!r} is {sent[name].tolist()}, but was "
                    f"{recorded[name].tolist()}. Replay needs the same source, flags and compiler"
                )
