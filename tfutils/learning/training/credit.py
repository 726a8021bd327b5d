"""Shares out the difference between two builds among the moves that made it.

A flip has sequels, and each is traced to its cause: the caller gets another shape, so the calls to it may be
decided otherwise; callees gain or lose users, which tips decisions elsewhere; and functions appear or go.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfutils.learning.training.moves import Move
from tfutils.learning.training.snapshots import Site, Snapshot, Unit

Causes = dict[str, set[int]]  # for each function, the positions of the moves that changed it


@dataclass
class Credit:
    move: Move
    calls: list[Site]  # the flipped decisions, from the build in which they were not inlined
    saved: dict[str, float] = field(default_factory=dict)  # bytes, in each function that it changed
    shared: float = 0  # how many of them, saved or lost, were split with other moves

    @property
    def bytes(self) -> float:
        return sum(self.saved.values())


def credits(base: Snapshot, trial: Snapshot, moves: Sequence[Move]) -> list[Credit]:
    """`trial` is `base` with these moves made. A function's change goes to its causes in equal parts."""
    found = [Credit(move, move.sites if move.inlines else _kept_calls(base, trial, move)) for move in moves]
    for function, causes in sorted(_causes_of_sizes(base, trial, moves).items()):
        if saved := base.costs.get(function, 0) - trial.costs.get(function, 0):
            for index in causes:
                found[index].saved[function] = saved / len(causes)
                found[index].shared += abs(saved) / len(causes) * (len(causes) > 1)
    return found


def _kept_calls(base: Snapshot, trial: Snapshot, move: Move) -> list[Site]:
    sites = (site for key in move.keys for site in trial.sites_by_key.get(key, ()))
    return [site for site in sites if not site.inlined and site.unit.decision(site.row, base.policy)]


def _causes_of_sizes(base: Snapshot, trial: Snapshot, moves: Sequence[Move]) -> Causes:
    move_of = {key: index for index, move in enumerate(moves) for key in move.keys}
    causes: Causes = defaultdict(set)
    for old, new in zip(base.programs, trial.programs, strict=True):
        for_link: Causes = defaultdict(set)
        for name, unit in old.modules.items():
            if unit is not (other := new.modules[name]):
                kept = old.kept[unit] | new.kept[other]
                for function, some in _causes_of_bodies(unit, other, base, trial, move_of, {}).items():
                    if function in kept:
                        (for_link if old.link.keys else causes)[function] |= some
        causes |= _causes_of_bodies(old.link, new.link, base, trial, move_of, for_link)
    _add_comings_and_goings(causes, base, trial)
    for cost in (*base.functions, *trial.functions):  # folded functions share their bytes
        if len(cost.names) > 1:
            causes |= dict.fromkeys(cost.names, set().union(*(causes[name] for name in cost.names)))
    return causes


def _causes_of_bodies(
    old: Unit, new: Unit, base: Snapshot, trial: Snapshot, move_of: dict[int, int], known: Causes
) -> Causes:
    """The inliner goes from callees to callers, and so does this."""
    causes: Causes = defaultdict(set, known)
    flipped = set()
    for unit, other in ((old, trial.policy), (new, base.policy)):
        for row, keys in enumerate(unit.keys):
            if not move_of.keys().isdisjoint(keys) and unit.decision(row, other) != unit.inlined[row]:
                causes[unit.callers[row]].add(next(move_of[key] for key in keys[::-1] if key in move_of))
                flipped.add((unit.callers[row], unit.callees[row]))
    users_changed: Causes = defaultdict(set)
    nothing: Counter[tuple[str, bool]] = Counter()
    for caller in {**new.calls, **old.calls}:
        before, after = old.calls.get(caller, nothing), new.calls.get(caller, nothing)
        differing = {callee for (callee, _), _ in before.items() ^ after.items()}
        for callee, inlined in before | after:
            if inlined or callee in differing:
                causes[caller] |= causes[callee]
            is_reversed = (callee, inlined) not in before and (callee, not inlined) in before
            if is_reversed and (caller, callee) not in flipped and not causes[callee]:
                causes[caller] |= users_changed[callee]
        if not causes[caller]:
            causes[caller].update(*(users_changed[callee] for callee in differing))
        for callee in differing:
            users_changed[callee] |= causes[caller]
    return causes


def _add_comings_and_goings(causes: Causes, base: Snapshot, trial: Snapshot) -> None:
    """A function that is live in one build alone is there because of its callers in that build."""
    for one, other in ((base, trial), (trial, base)):
        callees = defaultdict(set)
        for site in one.sites:
            if not site.inlined and site.callee in one.costs and site.callee not in other.costs:
                for function in site.ends:
                    callees[function].add(site.callee)
        pending = list(callees)
        while pending:
            for callee in callees.get(caller := pending.pop(), ()):
                if not causes[caller] <= causes[callee]:
                    causes[callee] = causes[callee] | causes[caller]
                    pending.append(callee)
