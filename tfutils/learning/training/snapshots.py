"""One build under a policy: every decision, where it ended up, and what each function costs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfutils.learning.training.network import FEATURES, logits
from tfutils.learning.training.policy import Keys, TrainedPolicy, keys_of
from tfutils.llvm.corpus.building.builds import Outcome
from tfutils.llvm.corpus.building.links import LINK
from tfutils.llvm.corpus.judging import Build, function_values
from tfutils.llvm.hosting.advisors import INLINER
from tfutils.llvm.linking.costs import Cost
from tfutils.llvm.linking.formats.binary import UNWIND
from tfutils.logging import Episode

_CLUES = ("cost_estimate", "last_call_to_static_bonus", "call_penalty", "sroa_savings")
_LAST_CALL_BONUS = 15_000  # which LLVM takes off the cost


def stem(symbol: str) -> str:
    """Without what passes add, as in `f.llvm.123` or `f.cold`."""
    return symbol.partition(".")[0] or symbol


def feature_rows(episodes: Sequence[Episode]) -> NDArray[np.int64]:
    blocks = [np.hstack([episode[name] for name in FEATURES]) for episode in episodes]
    return np.concatenate([np.empty((0, len(FEATURES)), np.int64), *blocks])


class Unit:
    """The decisions of one compile, or of one link. A function's name begins with its program's `prefix`."""

    def __init__(self, prefix: str, name: str, outcome: Outcome, policy: TrainedPolicy) -> None:
        self.prefix, self.name, self.outcome = prefix, name, outcome
        self.is_link = name == LINK
        self.features = feature_rows(outcome.episodes)
        self.keys: list[Keys] = list(map(tuple, keys_of(self.features).tolist()))
        self.by_network: list[bool] = (logits(policy.layers, self.features) > 0).tolist()
        self.inlined = self._column(INLINER.decision)
        callers, callees = self._column("caller"), self._column("callee")
        names = {raw: prefix + stem(raw.decode(errors="replace")) for raw in {*callers, *callees}}
        self.callers, self.callees = [names[raw] for raw in callers], [names[raw] for raw in callees]
        self.names = set(names.values())

    @cached_property
    def clues(self) -> list[list[int]]:
        """To the bytes that inlining each call adds."""
        cost, is_last, *others = (self.features[:, FEATURES.index(name)] for name in _CLUES)
        return list(np.stack([np.maximum(cost + is_last * _LAST_CALL_BONUS, -100), *others], 1).tolist())

    @cached_property
    def calls(self) -> dict[str, Counter[tuple[str, bool]]]:
        """For each caller in its turn, how often each callee was and was not inlined."""
        calls: dict[str, Counter[tuple[str, bool]]] = defaultdict(Counter)
        for caller, callee, inlined in zip(self.callers, self.callees, self.inlined, strict=True):
            calls[caller][callee, inlined] += 1
        return dict(calls)

    def decision(self, row: int, policy: TrainedPolicy) -> bool:
        return policy.inlines(self.keys[row], self.by_network[row])

    def would_change(self, policy: TrainedPolicy) -> bool:
        """For a policy with the same network. If not, the compile would take the same course."""
        return list(map(policy.inlines, self.keys, self.by_network, strict=True)) != self.inlined

    def _column(self, name: str) -> list[Any]:
        return [value for episode in self.outcome.episodes for value in episode[name].ravel().tolist()]


class Site(NamedTuple):
    """A decision that reached the linked program."""

    unit: Unit
    row: int
    keys: Keys
    inlined: bool
    caller: str
    callee: str
    ends: set[str]  # the live functions that hold it
    copies: int


@dataclass
class Program:
    """`link` has the decisions of LTO, and is empty otherwise."""

    build: Build
    modules: dict[str, Unit]
    link: Unit

    @cached_property
    def functions(self) -> list[Cost]:
        """Each live body, under those of its names that decisions use."""
        whole, prefix = self.link.outcome, self.link.prefix
        known = self.link.names.union(*(unit.names for unit in self.modules.values()))
        found = []
        for cost in whole.costs or _plain_costs(self.build):
            names = [prefix + stem(name) for name in cost.names]
            plain = (prefix + stem(name.removeprefix("_")) for name in cost.names)  # Mach-O adds one
            used = known.intersection(names) or known.intersection(plain) or names[:1]
            found.append(cost._replace(names=tuple(sorted(used))))
        return found

    def sites(self) -> Iterator[Site]:
        linked = _Flow({name: {name} for cost in self.functions for name in cost.names})
        yield from linked.follow(self.link)
        for unit, kept in self.kept.items():
            yield from _Flow({name: set(linked.ends[name]) for name in kept & linked.ends.keys()}).follow(
                unit
            )

    @cached_property
    def kept(self) -> dict[Unit, set[str]]:
        """The functions that the link takes from each module.

        It takes the first copy of an inline function, which its size shows; of bitcode, any copy.
        """
        prefix, whole = self.link.prefix, self.link.outcome.size
        kept = {unit: set() if unit.outcome.size else unit.names for unit in self.modules.values()}
        holders = defaultdict(list)
        for unit in kept:
            for symbol, size in unit.outcome.size.functions.items() if unit.outcome.size else ():
                holders[symbol].append((unit, size))
        for symbol, copies in holders.items():
            names = {prefix + stem(symbol), prefix + stem(symbol.removeprefix("_"))}
            names |= {name.replace("C1E", "C2E").replace("D1E", "D2E") for name in names}
            matching = [unit for unit, size in copies if whole and whole.functions.get(symbol) == size]
            for unit in matching[:1] or [unit for unit, _ in copies]:
                kept[unit] |= names
        return kept


def _plain_costs(build: Build) -> list[Cost]:
    """From a measure, or from an estimate, which has no unwind bytes for single functions."""
    assert build.whole is not None
    size = build.whole.size
    outcomes = [build.whole] if size else build.modules.values()
    values = [item for outcome in outcomes for item in function_values(outcome).items()]
    unwind = size.parts[UNWIND] if size and not isinstance(build.whole.measurement, dict) else 0
    return [Cost((name,), value + unwind / len(values)) for name, value in values]


@dataclass
class _Flow:
    """For each function of a unit, the live functions that its code ends up in."""

    ends: dict[str, set[str]]
    copies: Counter[str] = field(default_factory=Counter)

    def follow(self, unit: Unit) -> Iterator[Site]:
        ends, copies = self.ends, self.copies
        copies.update({name: len(found) for name, found in ends.items()})
        # Backwards, since a body goes wherever it is inlined later.
        for row in reversed(range(len(unit.keys))):
            if (found := ends.get(caller := unit.callers[row])) is not None:
                callee, inlined = unit.callees[row], unit.inlined[row]
                yield Site(unit, row, unit.keys[row], inlined, caller, callee, found, copies[caller])
                if inlined:
                    ends.setdefault(callee, set()).update(found)
                    copies[callee] += copies[caller]


@dataclass
class Snapshot:
    """`size` is the mean over the programs, with each plain build as 1."""

    policy: TrainedPolicy
    programs: list[Program]
    size: float

    @cached_property
    def functions(self) -> list[Cost]:
        return [cost for program in self.programs for cost in program.functions]

    @cached_property
    def costs(self) -> dict[str, float]:
        costs: dict[str, float] = defaultdict(float)
        for cost in self.functions:
            for name in cost.names:
                costs[name] += cost.bytes / len(cost.names)
        return dict(costs)

    @cached_property
    def droppable(self) -> set[str]:
        """The live functions that may go when their last call does."""
        return {name for cost in self.functions if not cost.is_exported for name in cost.names}

    @cached_property
    def sites(self) -> list[Site]:
        return [site for program in self.programs for site in program.sites()]

    @cached_property
    def sites_by_key(self) -> dict[int, list[Site]]:
        found = defaultdict(list)
        for site in self.sites:
            for key in site.keys:
                found[key].append(site)
        return dict(found)

    @property
    def units(self) -> list[Unit]:
        return [unit for program in self.programs for unit in (*program.modules.values(), program.link)]

    @property
    def hosts_links(self) -> bool:
        return any(program.link.keys for program in self.programs)

    def lean_policy(self) -> TrainedPolicy:
        """Without the exceptions that this build does not need."""
        exceptions, needed = self.policy.exceptions, set[int]()
        calls = {call for unit in self.units for call in zip(unit.keys, unit.by_network, strict=True)}
        for keys, decision in calls:
            for key in keys:
                if exceptions.get(key, decision) != decision:
                    needed.add(key)
                    decision = not decision
        return self.policy.only(sorted(needed))

    def flipped_by(self, keys: Sequence[int], inlines: bool) -> list[Site]:
        """The live decisions that these new exceptions would change."""
        exceptions = self.policy.exceptions
        found = {
            id(site): site
            for key in keys
            for site in self.sites_by_key.get(key, ())
            if site.inlined != inlines
            and not any(finer in exceptions and finer not in keys for finer in site.keys[key % 3 + 1 :])
        }
        return list(found.values())
