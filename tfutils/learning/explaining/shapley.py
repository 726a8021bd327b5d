"""Shapley values of one decision, against the log's own events.

A set of features is worth the mean decision when they have the event's values, and the rest those of a
logged event. A library would rebuild each mixed row in Python; here each step is one batch of columns.
"""

from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from tfutils.learning.explaining.outcomes import Array
from tfutils.learning.explaining.subject import Columns, Subject, spread

SAMPLES = 2**18
_PAIRS_AT_ONCE = 8192
_FEWEST_PAIRS = 8  # with fewer, the standard error means nothing


@dataclass(frozen=True)
class Shapley:
    base: float  # the mean level over the background. With the values, it adds up to the event's own
    values: dict[str, float]
    errors: dict[str, float]
    evaluations: int
    is_exact: bool


def shapley(subject: Subject, event: int, choice: Any, samples: int, random: np.random.Generator) -> Shapley:
    """Exact if that takes at most `samples` evaluations, and otherwise estimated with about so many."""
    total = len(subject.events)
    players = [
        name for name in subject.features if (subject.columns[name] != subject.columns[name][event]).any()
    ]
    is_exact = total << len(players) <= samples and not subject.is_sampling
    game = _Game(subject, event, choice, players, random)
    if is_exact or not players:
        base, values, errors = game.enumerated()
    else:
        base, values, errors = game.sampled(max(samples // (2 * len(players) + 2), _FEWEST_PAIRS))
    idle = dict.fromkeys(subject.features, 0.0)
    by_name = [idle | dict(zip(players, each.tolist(), strict=True)) for each in (values, errors)]
    return Shapley(base, by_name[0], by_name[1], game.evaluations, is_exact)


class _Game:
    def __init__(
        self, subject: Subject, event: int, choice: Any, players: list[str], random: np.random.Generator
    ) -> None:
        self._subject, self._event, self._choice = subject, event, choice
        self._players, self._random = players, random
        self.evaluations = 0

    def _background(self, donors: Array) -> Columns:
        borrowed = self._subject.borrower(np.full(len(donors), self._event), donors, self._random)
        return {name: borrowed(name) for name in self._players}

    def _levels(self, own: Columns, borrowed: Columns) -> Array:
        levels = self._subject.outcome.level(self._subject.decide(own | borrowed), self._choice)
        self.evaluations += len(levels)
        return levels

    def enumerated(self) -> tuple[float, Array, Array]:
        total, size = len(self._subject.events), len(self._players)
        # Each player's values: those of the log's events, and then the event's own.
        tables = [
            np.concatenate([column, self._subject.columns[name][[self._event]]])
            for name, column in self._background(np.arange(total)).items()
        ]
        sets = np.arange(1 << size)
        members = (sets[:, None] >> np.arange(size) & 1).astype(bool)

        def worths(some: Array) -> Array:
            mixed = {
                name: table[np.where(is_in[:, None], total, np.arange(total)).ravel()]
                for name, table, is_in in zip(self._players, tables, some.T, strict=True)
            }
            levels = self._levels(self._subject.copies(self._event, len(some) * total), mixed)
            return np.asarray(levels.reshape(len(some), total).mean(axis=1))

        step = max(_PAIRS_AT_ONCE // total, 1)  # a short log would else make many tiny batches
        worth = np.concatenate([worths(members[at : at + step]) for at in range(0, len(sets), step)])
        weights = np.array([1 / (size * comb(size - 1, others)) for others in range(size)])
        values = np.zeros(size)
        for player in range(size):
            without = sets[~members[:, player]]
            gains = worth[without | 1 << player] - worth[without]
            values[player] = weights[members[without].sum(axis=1)] @ gains
        return float(worth[0]), values, np.zeros(size)

    def sampled(self, pairs: int) -> tuple[float, Array, Array]:
        donors = spread(len(self._subject.events), pairs, self._random)
        parts = [self._walk(part) for part in np.array_split(donors, -(-pairs // _PAIRS_AT_ONCE))]
        starts, gains = (np.concatenate(each) for each in zip(*parts, strict=True))
        base = float(starts.mean())
        if self._subject.mask is None and not self._subject.is_sampling and np.ptp(starts):
            # The whole log's mean is known, so the donors' chance distance from it can be taken out.
            slopes = (starts - base) @ (gains - gains.mean(axis=0)) / (pairs * starts.var())
            base = float(self._subject.outcome.level(self._subject.decisions).mean())
            gains = gains - np.outer(starts - base, slopes)
        return base, gains.mean(axis=0), gains.std(axis=0, ddof=1) / np.sqrt(pairs)

    def _walk(self, donors: Array) -> tuple[Array, Array]:
        """From each donor to the event, a feature at a time, in a random order and in its reverse.

        Returns each donor's level, and each player's mean gain on its two walks.
        """
        count, size = len(donors), len(self._players)
        turns = self._random.random((size, count)).argsort(axis=0).astype(np.min_scalar_type(size))
        turns = np.hstack([turns, size - 1 - turns])
        own = self._subject.copies(self._event, 2 * count)
        mixed = {name: np.concatenate([each, each]) for name, each in self._background(donors).items()}
        levels = np.empty((size + 1, 2 * count))
        levels[0] = self._levels(own, mixed)
        for step in range(size):
            for name, is_due in zip(self._players, turns == step, strict=True):
                mixed[name][is_due.nonzero()] = own[name][0]
            levels[step + 1] = self._levels(own, mixed)
        gains = np.take_along_axis(np.diff(levels, axis=0), turns, axis=0)
        return levels[0].reshape(2, count).mean(axis=0), gains.reshape(size, 2, count).mean(axis=1).T
