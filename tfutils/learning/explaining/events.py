"""The events of some logs, numbered from 0 as one run, and the calls that they are about."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.llvm.hosting.call_sites import CALL_SITE_COLUMNS
from tfutils.llvm.linking.demangling import demangled
from tfutils.logging import Episode

_ANGLED_OPERATOR = re.compile(r"\boperator(<=>|<<|>>|->|[<>]) ?")
_HIDE_ANGLES, _SHOW_ANGLES = str.maketrans("<>", "\1\2"), str.maketrans("\1\2", "<>")


class Events:
    def __init__(self, episodes: Iterable[Episode]) -> None:
        self.episodes = [episode for episode in episodes if len(episode)]
        if not self.episodes:
            raise DataError("the logs hold no event")
        self.starts = np.cumsum([0, *map(len, self.episodes)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def place(self, event: int) -> tuple[Episode, int]:
        """An event's episode, and its position there."""
        number = int(self.starts.searchsorted(event, "right")) - 1
        return self.episodes[number], event - int(self.starts[number])

    def column(self, name: str) -> NDArray[Any]:
        return joined(name, [episode[name] for episode in self.episodes])

    @cached_property
    def sites(self) -> dict[str, NDArray[Any]]:
        """The callers, callees and locations, as bytes that are empty where an episode has none."""

        def texts(episode: Episode, name: str) -> NDArray[Any]:
            is_there = name in episode and episode[name].dtype == object
            return (
                episode[name].reshape(len(episode), -1)[:, 0]
                if is_there
                else np.full(len(episode), b"", object)
            )

        return {
            name: np.concatenate([texts(episode, name) for episode in self.episodes])
            for name in CALL_SITE_COLUMNS
        }

    def calls(self, call: object) -> NDArray[np.intp]:
        """The events about "CALLER:CALLEE". There is at least one."""
        # Every colon that is not half of a `::` may be the divide, since `[abi:cxx11]` holds one too.
        divides = list(re.finditer("(?<!:):(?!:)", call)) if isinstance(call, str) else []
        if not divides:
            raise SpecError(f"a call is CALLER:CALLEE, as in 'main:ns::helper', not {call!r:.80}")
        if not self.sites["callee"].any():
            raise DataError(
                "the logs name no calls; record them with --call-sites, or give an event's number"
            )
        callers, callees = (_by_spelling(self.sites[name]) for name in ("caller", "callee"))
        problem = f"no function in the logs is the caller in {call!r}"
        for divide in divides:
            caller, callee = divide.string[: divide.start()], divide.string[divide.end() :]
            if _squeezed(caller) in callers:
                made = np.flatnonzero(self._among("caller", callers[_squeezed(caller)]))
                found = made[self._among("callee", callees.get(_squeezed(callee), set()))[made]]
                if len(found):
                    return found
                commonest = Counter(self.sites["callee"][made]).most_common(10)
                listing = "; ".join(dict.fromkeys(brief(readable(name)) for name, _ in commonest))
                problem = f"no event is about a call from {caller!r} to {callee!r}. It calls: {listing}"
        raise DataError(problem)

    def _among(self, column: str, names: set[bytes]) -> NDArray[np.bool_]:
        return np.fromiter(map(names.__contains__, self.sites[column]), bool)


def joined(name: str, parts: list[NDArray[Any]]) -> NDArray[Any]:
    """One column of several episodes', whose shapes may differ in 1s."""
    if len(sizes := {part[:1].size for part in parts}) > 1:
        raise DataError(f"{name!r} has {min(sizes)} element(s) in one episode, and {max(sizes)} in another")
    shape = parts[0].shape[1:]
    return np.ascontiguousarray(np.concatenate([part.reshape(len(part), *shape) for part in parts]))


def readable(name: bytes) -> str:
    return demangled(os.fsdecode(name))


def brief(function: str) -> str:
    """Whole, unless templates would bury its own name."""
    return function if len(function) <= 80 else shortened(function)


def shortened(function: str) -> str:
    """A demangled name without its return type, template arguments, parameters and tags."""
    name = re.sub(r"\[abi:\w+\]|\(anonymous namespace\)::| const(?=::)", "", _without_signature(function))
    name = _ANGLED_OPERATOR.sub(lambda found: found[0].rstrip().translate(_HIDE_ANGLES), name)
    count = 1
    while count:
        name, count = re.subn(r"<[^<>]*>|(?<=\()[^()]+(?=\))", "", name)
    scope, keyword, operator = name.partition("operator ")
    return (scope.rpartition(" ")[2] + keyword + operator).translate(_SHOW_ANGLES)


def _by_spelling(names: Iterable[bytes]) -> dict[str, set[bytes]]:
    """The functions that each spelling may mean: mangled, demangled, or with parts of that left out."""
    meant: dict[str, set[bytes]] = {}
    for name in set(names) - {b""}:
        whole = readable(name)
        for spelling in (os.fsdecode(name), whole, _without_signature(whole), shortened(whole)):
            meant.setdefault(_squeezed(spelling), set()).add(name)
    return meant


def _without_signature(function: str) -> str:
    depth = 0
    for at in range(function.rfind(")"), 0, -1):
        depth += (function[at] == ")") - (function[at] == "(")
        if depth == 0:
            return function[:at]
    return function


def _squeezed(text: str) -> str:
    return "".join(text.split())
