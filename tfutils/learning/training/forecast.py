"""Guesses what a move will save, from what the link shows and no policy can see. It orders the trials."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfutils.learning.training.moves import Move

# Bytes saved for each unit of a clue, as on x86-64 with unwind tables. The trials correct them.
_FIRST_GUESS = {
    "copies inlined": -5,
    "their cost, in tens": -3.6,
    "the calls in them": 3.5,
    "their savings from SROA, in tens": 1,
    "callees that go": 40,
    "the cost of those, in tens": 3,
    "their bytes": 0.1,
    "copies flipped": -3,
    "spread, in tens": -2,
    "the same, if it inlines": 0,
}
_TRUST_IN_FIRST_GUESS = 0.2


class Forecast:
    """A ridge regression, in which a result far from its guess counts for less."""

    def __init__(self) -> None:
        self._products = np.eye(len(_FIRST_GUESS)) * _TRUST_IN_FIRST_GUESS
        self._sums = self._products @ list(_FIRST_GUESS.values())

    def savings(self, moves: Sequence[Move]) -> NDArray[np.float64]:
        return _clues(moves) @ np.linalg.solve(self._products, self._sums)

    def learn(self, moves: Sequence[Move], saved: Sequence[float]) -> None:
        clues, spreads = _clues(moves), np.array([move.spread for move in moves])
        weights = 1 / spreads / np.maximum(spreads, abs(saved - self.savings(moves)))
        self._products += clues.T * weights @ clues
        self._sums += clues.T * weights @ saved


def _clues(moves: Sequence[Move]) -> NDArray[np.float64]:
    return np.array([move.clues for move in moves], float).reshape(-1, len(_FIRST_GUESS))
