"""The method. One link measures hundreds of flipped decisions, if they fall in different functions.

A round:
1. lists the moves, which flip one call or all those of a callee, and ranks them by the gain to be hoped for;
2. deals the best into a few trials, so that no two moves of a trial should change one function;
3. builds the trials, and credits each move with the bytes of the functions that it changed;
4. builds the winners together, which measures them again, and then once more without those that lost;
5. keeps the smallest of these programs, so the size never rises.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tfutils.learning.training.credit import Credit, credits
from tfutils.learning.training.forecast import Forecast
from tfutils.learning.training.moves import Change, Move, all_changes, exceptions_of, possible_moves
from tfutils.learning.training.snapshots import Snapshot, Unit
from tfutils.learning.training.workshop import Workshop

_TRIALS = 3  # more would find more winners that are in each other's way
BUILDS_A_ROUND = _TRIALS + 2
_DOUBT = 0.5  # of a forecast, as a share of the move's spread
_DOUBT_ONCE_MEASURED = 0.2
_STALLED, _WORTH_A_RETRY = 0.001, 0.005  # gains, as shares of the plain size
_JITTER = 0.1  # of the ranking, by the seed


@dataclass
class Search:
    """What the rounds so far have taught."""

    seed: int
    changes: Callable[[Snapshot], Iterator[Change]] = all_changes
    rounds: int = 0
    is_exhausted: bool = False
    _forecast: Forecast = field(default_factory=Forecast)
    _tried: set[tuple[Change, int]] = field(default_factory=set)  # each with its number of calls
    _gain: float = 0  # since `_tried` was last emptied
    _waiting: dict[Change, float] = field(default_factory=dict)  # winners that made way, with their gains
    _footprints: dict[Change, list[str]] = field(default_factory=dict)  # as measured

    def round(self, workshop: Workshop, base: Snapshot, most_modules: int) -> tuple[Snapshot, list[Credit]]:
        """Gives the best build so far, and what the trials measured. They change at most so many modules."""
        moves = self._untried(base)
        if not moves:
            self.is_exhausted = True
            return base, []
        random = np.random.default_rng([self.seed, self.rounds])
        trials = deal(
            moves,
            self._hopes(moves, workshop) * random.lognormal(0, _JITTER, len(moves)),
            _TRIALS,
            most_modules,
        )
        self._tried.update((move.change, len(move.sites)) for trial in trials for move in trial)
        results = measure(workshop, base, trials)
        measured = [credit for some in results for credit in some]
        self._learn(measured)
        best = combine(workshop, base, self._winners(results, workshop))
        self._gain += base.size - best.size
        if base.size - best.size < _STALLED and self._gain > _WORTH_A_RETRY:
            self._forget()
        self.rounds += 1
        return best, measured

    def _untried(self, base: Snapshot) -> list[Move]:
        moves = possible_moves(base, self.changes(base))
        for move in moves:
            move.footprint.update(self._footprints.get(move.change, ()))
        untried = [move for move in moves if (move.change, len(move.sites)) not in self._tried]
        if untried or not self._gain:
            return untried
        self._forget()
        return moves

    def _forget(self) -> None:
        """The functions have changed since the moves were measured, so a loser may now win."""
        self._tried, self._footprints, self._gain = set(), {}, 0

    def _hopes(self, moves: Sequence[Move], workshop: Workshop) -> NDArray[np.float64]:
        """The expected gain, given that a loser is dropped, for the room that the move takes in a trial."""
        means = self._forecast.savings(moves)
        doubts = np.array([move.spread for move in moves]) * _DOUBT
        for index, move in enumerate(moves):
            if move.change in self._waiting:
                means[index], doubts[index] = self._waiting[move.change], move.spread * _DOUBT_ONCE_MEASURED
        worth = [workshop.weight(move.sites[0].caller) / len(move.footprint) ** 0.5 for move in moves]
        hopes: NDArray[np.float64] = doubts * np.logaddexp(0, 1.7 * means / doubts) * worth
        return hopes

    def _learn(self, measured: Sequence[Credit]) -> None:
        self._forecast.learn([credit.move for credit in measured], [credit.bytes for credit in measured])
        for credit in measured:
            move = credit.move
            self._waiting.pop(move.change, None)
            # Its true footprint keeps a second trial clear of the moves that blurred this one.
            if credit.shared > abs(credit.bytes) and move.change not in self._footprints:
                self._tried.discard((move.change, len(move.sites)))
            self._footprints[move.change] = list(credit.saved)

    def _winners(self, results: Sequence[Sequence[Credit]], workshop: Workshop) -> list[Move]:
        """Gains add up only in different functions. A winner that has to make way is tried again."""
        found = [(credit, trial) for trial, some in enumerate(results) for credit in some]
        winners, trial_of = [], dict[str, int]()
        for credit, trial in sorted(found, key=lambda pair: -workshop.worth(pair[0].saved)):
            move, gain = credit.move, workshop.worth(credit.saved)
            functions = move.footprint.union(credit.saved)
            if gain > 0 and all(trial_of.get(function, trial) == trial for function in functions):
                winners.append(move)
                trial_of |= dict.fromkeys(functions, trial)
            elif gain > 0:
                self._tried.discard((move.change, len(move.sites)))
                self._waiting[move.change] = credit.bytes
        return winners


def deal(moves: Sequence[Move], ranks: Iterable[float], count: int, most_modules: int) -> list[list[Move]]:
    """Into `count` trials, the highest ranks first."""
    trials: list[tuple[list[Move], set[str]]] = [([], set()) for _ in range(count)]
    flipped: set[int] = set()
    sample: set[Unit] = set()
    for _, move in sorted(zip(ranks, moves, strict=True), key=lambda pair: -pair[0]):
        room = next((trial for trial in trials if trial[1].isdisjoint(move.footprint)), None)
        if room is None or not flipped.isdisjoint(map(id, move.sites)):
            continue
        units = {site.unit for site in move.sites if not site.unit.is_link} - sample
        if not sample or not units or len(sample) + len(units) <= most_modules:
            room[0].append(move)
            room[1].update(move.footprint)
            flipped.update(map(id, move.sites))
            sample |= units
    return [some for some, _ in trials if some]


def measure(workshop: Workshop, base: Snapshot, trials: Sequence[list[Move]]) -> list[list[Credit]]:
    """A trial that fails, as when a compile blows up, has no winners."""
    builds = workshop.build([base.policy.excepting(exceptions_of(moves)) for moves in trials], base)
    return [credits(base, build, moves) for build, moves in zip(builds, trials, strict=True) if build]


def combine(workshop: Workshop, base: Snapshot, winners: list[Move]) -> Snapshot:
    best = latest = base
    for _ in range(BUILDS_A_ROUND - _TRIALS):
        [built] = (
            workshop.build([base.policy.excepting(exceptions_of(winners))], latest) if winners else [None]
        )
        if built is None:
            break
        best, latest = min(best, built, key=lambda snapshot: snapshot.size), built
        confirmed = [
            credit.move for credit in credits(base, built, winners) if workshop.worth(credit.saved) > 0
        ]
        winners = confirmed if len(confirmed) < len(winners) else []
    return best
