"""The changes to a policy that are worth a trial, and what each is expected to save."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfutils.learning.training.network import FEATURES
from tfutils.learning.training.policy import LEVELS
from tfutils.learning.training.snapshots import Site, Snapshot



@dataclass(frozen=True, eq=False)
class Move:
    """New exceptions, all of which decide one way."""

    keys: tuple[int, ...]
    inlines: bool
    sites: list[Site]  # what they flip
    footprint: set[str]  # the functions that would change
    clues: tuple[float, ...]  # to what it saves
    spread: float  # of what it saves, roughly, in bytes
    kind: str = ""

    @property
    def exceptions(self) -> dict[int, bool]:
        return dict.fromkeys(self.keys, self.inlines)

    @property
    def identity(self) -> int:
        """The same while the move would do the same."""
        return hash((self.keys, self.inlines, len(self.sites)))


def possible_moves(base: Snapshot) -> list[Move]:
    remaining = Counter(site.callee for site in base.sites if not site.inlined and site.caller in base.costs)
    exported = {name for cost in base.functions if cost.is_exported for name in cost.names}
    moves: dict[frozenset[int], Move] = {}
    for keys, inlines, kind in dict.fromkeys(_groups(base)):
        sites = base.flipped_by(keys, inlines)
        if sites and (flipped := frozenset(map(id, sites))) not in moves:
            moves[flipped] = _move(base, keys, inlines, sites, remaining, exported, kind)
    return list(moves.values())


def _groups(base: Snapshot) -> Iterator[tuple[tuple[int, ...], bool, str]]:
    """A gain often comes only when a callee's last call goes, so all its calls also flip together."""
    exceptions = base.policy.exceptions
    for level in LEVELS:
        by_callee = defaultdict(set)
        for site in base.sites:
            # A finer exception would overrule this one.
            key = next((key for key in site.keys[:level:-1] if key in exceptions), site.keys[level])
            by_callee[site.callee, not site.inlined].add(key)
        for (_, inlines), keys in by_callee.items():
            if level < LEVELS[-1]:
                yield tuple(sorted(keys)), inlines, f"callee{level}"
            yield from (((key,), inlines, f"key{level}") for key in sorted(keys))


def _move(
    base: Snapshot,
    keys: tuple[int, ...],
    inlines: bool,
    sites: list[Site],
    remaining: Counter[str],
    exported: set[str],
    kind: str,
) -> Move:
    footprint: set[str] = set()
    copies = costs = penalties = savings = branchy = variance = 0.0
    calls: dict[str, int] = {}
    bodies = {}
    for site in sites:
        cost, penalty, saving, blocks = site.unit.clues[site.row]
        footprint |= site.ends
        copies += site.copies
        costs += site.copies * cost
        penalties += site.copies * penalty
        savings += site.copies * saving
        branchy += site.copies * (blocks > 1)
        variance += site.copies * (8 + abs(cost) / 8) ** 2
        calls[site.callee] = calls.get(site.callee, 0) + (site.caller in base.costs)
        bodies[site.callee] = cost
    if inlines:
        ending = [name for name, count in calls.items() if count >= remaining[name] and name not in exported and name in base.costs]
    else:
        ending = [name for name in calls if name not in base.costs]
    dropped = sum(base.costs.get(name, 0) for name in ending)
    body = sum(bodies[name] for name in ending)
    sign = 1 if inlines else -1
    signed = (copies, costs / 10, penalties / 25, savings / 10, branchy, len(ending), body / 10)
    clues = (*(sign * value for value in signed), dropped, copies)
    spread = (variance + (dropped / 4) ** 2 + 200 * len(ending)) ** 0.5
    return Move(keys, inlines, sites, footprint.union(ending), clues, spread, kind)
