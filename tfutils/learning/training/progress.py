"""A run's rounds: their limit, their record, and the checkpoint from which a killed run goes on."""

import math
import pickle
import sys
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from tqdm import tqdm

from tfutils.jit import cache
from tfutils.learning.training.data import measured_episodes
from tfutils.learning.training.search import BUILDS_A_ROUND, Search
from tfutils.learning.training.snapshots import Snapshot
from tfutils.learning.training.workshop import Workshop
from tfutils.logging import Episode

_FEWEST_ROUNDS = 5  # if whole builds leave time for fewer, each round works on a sample of the modules
_EXPORT_SECONDS = 10


class Point(NamedTuple):
    """On the learning curve. `percent` is the best size so far against the plain build's."""

    round: int
    seconds: float
    percent: float


@dataclass
class Progress:
    start: str  # its name
    search: Search
    policy: bytes = b""
    curve: list[Point] = field(default_factory=list)
    data: list[Episode] | None = None
    moves: int = 0  # that were measured
    is_interrupted: bool = False


def saved_progress(key: str) -> Progress | None:
    # The cache gives only whole files that nobody else could have written.
    saved: Progress | None = pickle.loads(content) if (content := cache.load(key)) else None
    return saved


def forget_progress(key: str) -> None:
    cache.store(key, b"")


@dataclass
class Rounds:
    """`began` is when the run would have begun, had it never been stopped."""

    workshop: Workshop
    progress: Progress
    key: str
    began: float
    shows_progress: bool

    def run(self, best: Snapshot, rounds: int | None, minutes: float) -> Snapshot:
        """Ctrl-C ends it early."""
        progress, search = self.progress, self.progress.search
        modules = whole = sum(len(program.modules) for program in best.programs)
        end, longest = math.inf, 0.0
        if rounds is None:
            build_seconds = self.workshop.whole_build_seconds
            left = 60 * minutes - self._seconds() - _EXPORT_SECONDS - build_seconds
            # The first builds of a large corpus may take all the time; the search still gets its share.
            left = left if search.rounds else max(left, 20 * minutes)
            end, longest = self._seconds() + left, max(left, 20 * minutes) / _FEWEST_ROUNDS
            modules = min(whole, math.ceil(whole * longest / (BUILDS_A_ROUND * build_seconds)))
        try:
            self._record(best, f"starting from {progress.start}" if not search.rounds else "resuming")
            taken = 0.0
            while search.rounds != rounds and self._seconds() + taken < end:
                before = self._seconds()
                best, measured = search.round(self.workshop, best, modules)
                if search.is_exhausted:
                    break
                taken, progress.moves = self._seconds() - before, progress.moves + len(measured)
                if progress.data is not None:
                    progress.data += measured_episodes(measured, search.rounds)
                sample = f" in up to {modules} of {whole} modules" if modules < whole else ""
                if sample:
                    modules = min(whole, math.ceil(modules * min(longest / taken, 2)))
                self._record(best, f"round {search.rounds} measured {len(measured):,} moves{sample}")
                self.workshop.tidy(best)
        except KeyboardInterrupt:
            progress.is_interrupted = True
            self._say("interrupted; writing the best policy so far. Ctrl-C again gives up")
        return best

    def _seconds(self) -> float:
        return time.monotonic() - self.began

    def _record(self, best: Snapshot, event: str) -> None:
        progress = self.progress
        point = Point(progress.search.rounds, self._seconds(), 100 * (best.size - 1))
        progress.curve[point.round :] = [point]
        progress.policy = best.policy.to_bytes()
        cache.store(self.key, pickle.dumps(progress))
        builds = [program.build for program in best.programs]
        size = f" ({builds[0].value:,.0f})" if len(builds) == 1 else " on average"
        self._say(f"{event}; the best so far is {point.percent:+.2f}%{size}")

    def _say(self, text: str) -> None:
        if self.shows_progress:
            tqdm.write(f"[{tqdm.format_interval(self._seconds())}] {text}", file=sys.stderr)
