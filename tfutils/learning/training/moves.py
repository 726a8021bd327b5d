"""The changes to a policy that a trial could measure, with clues to what each would save."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tfutils.learning.training.policy import LEVELS
from tfutils.learning.training.snapshots import Site, Snapshot

type Change = tuple[tuple[int, ...], bool]  # some keys, and whether their calls are to be inlined


@dataclass(frozen=True, eq=False)
class Move:
    """New exceptions, all of which decide one way."""

    keys: tuple[int, ...]
    inlines: bool
    sites: list[Site]  # what they flip
    footprint: set[str]  # the functions that should change
    clues: tuple[float, ...]  # as `forecast.py` lists them
    spread: float  # of what it saves, roughly, in bytes

    @property
    def change(self) -> Change:
        return self.keys, self.inlines


def exceptions_of(moves: list[Move]) -> dict[int, bool]:
    return {key: move.inlines for move in moves for key in move.keys}


def possible_moves(base: Snapshot, changes: Iterator[Change]) -> list[Move]:
    """Of changes that flip the same calls, the first."""
    remaining = Counter(site.callee for site in base.sites if not site.inlined and site.caller in base.costs)
    moves: dict[frozenset[int], Move] = {}
    for keys, inlines in dict.fromkeys(changes):
        sites = base.flipped_by(keys, inlines)
        if sites and (flipped := frozenset(map(id, sites))) not in moves:
            moves[flipped] = _move(base, keys, inlines, sites, remaining)
    return list(moves.values())


def callee_changes(base: Snapshot, level: int) -> Iterator[Change]:
    """A gain often comes only when a callee's last call goes, so all its calls flip together."""
    exceptions, by_callee = base.policy.exceptions, defaultdict(set)
    for site in base.sites:
        # A finer exception would overrule this one.
        key = next((key for key in site.keys[:level:-1] if key in exceptions), site.keys[level])
        by_callee[site.callee, not site.inlined].add(key)
    return ((tuple(sorted(keys)), inlines) for (_, inlines), keys in by_callee.items())


def all_changes(base: Snapshot) -> Iterator[Change]:
    """The coarsest first, since fewer edits of the source undo it."""
    for level in LEVELS:
        for keys, inlines in callee_changes(base, level):
            if level < LEVELS[-1]:
                yield keys, inlines
            yield from (((key,), inlines) for key in keys)


def _move(
    base: Snapshot, keys: tuple[int, ...], inlines: bool, sites: list[Site], remaining: Counter[str]
) -> Move:
    footprint: set[str] = set()
    copies = costs = penalties = savings = variance = 0.0
    calls: Counter[str] = Counter()
    bodies = {}
    for site in sites:
        cost, penalty, saving = site.unit.clues[site.row]
        footprint |= site.ends
        copies += site.copies
        costs += site.copies * cost
        penalties += site.copies * penalty
        savings += site.copies * saving
        variance += site.copies * (8 + abs(cost) / 8) ** 2
        calls[site.callee] += site.caller in base.costs
        bodies[site.callee] = cost
    # The callees that would go, or appear.
    if inlines:
        ending = [name for name in calls if calls[name] >= remaining[name] and name in base.droppable]
    else:
        ending = [name for name in calls if name not in base.costs]
    dropped = sum(base.costs.get(name, 0) for name in ending)
    spread = (variance + (dropped / 4) ** 2 + 200 * len(ending)) ** 0.5
    signed = (
        copies,
        costs / 10,
        penalties / 25,
        savings / 10,
        len(ending),
        sum(map(bodies.__getitem__, ending)) / 10,
    )
    clues = (
        *(value if inlines else -value for value in signed),
        dropped,
        copies,
        spread / 10,
        spread / 10 * inlines,
    )
    return Move(keys, inlines, sites, footprint.union(ending), clues, spread)
