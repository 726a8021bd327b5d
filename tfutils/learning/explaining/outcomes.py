"""What each advisor's decisions mean: when two differ, and which number of one is worth averaging."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Flags = NDArray[np.bool_]


class Outcome:
    quantity: str  # what the mean of `level` is
    summary: str  # of the whole log, from that mean
    towards: str  # what a positive Shapley value favours
    is_choice = True
    has_mask = False

    def cleaned(self, outputs: Array) -> Array:
        """A policy's outputs as decisions."""
        return outputs

    def is_legal(self, outputs: Array, mask: Flags | None) -> Flags:
        return np.ones(len(outputs), bool)

    def differ(self, one: Array, other: Array) -> Flags:
        return np.asarray(one != other)

    def level(self, decisions: Array, choice: Any = None) -> Array:
        """A number for each decision. Where there are many choices, whether it is `choice`."""
        return decisions

    def words(self, decision: Any, width: int | None) -> str:
        raise NotImplementedError

    def disagreements(self, first: Array, second: Array, starts: Array, last: int) -> Mapping[str, Flags]:
        """Each way to disagree, with its events. Episodes begin at `starts`; a mask ends at `last`."""
        raise NotImplementedError


class _Inlining(Outcome):
    quantity = "share inlined"
    summary = "inlines {:.1%} of them"
    towards = "inlining"

    def cleaned(self, outputs: Array) -> Array:
        return np.asarray(outputs != 0, np.int64)

    def words(self, decision: Any, width: int | None) -> str:
        return "inline" if decision else "do not inline"

    def disagreements(self, first: Array, second: Array, starts: Array, last: int) -> Mapping[str, Flags]:
        return {"only the first inlines": first > second, "only the second inlines": first < second}


class _Eviction(Outcome):
    quantity = "share with this choice"
    summary = "evicts nothing in {:.1%} of them"
    towards = "this choice"
    has_mask = True

    def is_legal(self, outputs: Array, mask: Flags | None) -> Flags:
        assert mask is not None
        return np.asarray((mask & (outputs[:, None] == np.arange(mask.shape[1]))).any(axis=1))

    def level(self, decisions: Array, choice: Any = None) -> Array:
        return np.asarray(decisions == choice, np.int64)

    def words(self, decision: Any, width: int | None) -> str:
        return "evict nothing" if decision + 1 == width else f"evict column {decision}"

    def disagreements(self, first: Array, second: Array, starts: Array, last: int) -> Mapping[str, Flags]:
        return {
            "only the first evicts": (first != last) & (second == last),
            "only the second evicts": (first == last) & (second != last),
            "they evict different columns": (first != last) & (second != last) & (first != second),
        }


class _Priority(Outcome):
    quantity = "mean priority"
    summary = "gives a mean priority of {:,.6g}"
    towards = "a higher priority"
    is_choice = False
    _LIMIT = 2.0**32
    _QUEUE_GAP = 0.1

    def cleaned(self, outputs: Array) -> Array:
        return np.asarray(np.nan_to_num(outputs.astype(float), posinf=self._LIMIT, neginf=0))

    def is_legal(self, outputs: Array, mask: Flags | None) -> Flags:
        return np.asarray((outputs >= 0) & (outputs < self._LIMIT))

    def differ(self, one: Array, other: Array) -> Flags:
        return np.asarray(np.trunc(one) != np.trunc(other))  # LLVM casts a priority to `unsigned`

    def words(self, decision: Any, width: int | None) -> str:
        return f"priority {decision:,.7g}"

    def disagreements(self, first: Array, second: Array, starts: Array, last: int) -> Mapping[str, Flags]:
        # Only the order within a function counts, so policies on different scales can agree.
        def places(priorities: Array) -> Array:
            functions = (np.trunc(priorities[start:end]) for start, end in pairwise(starts))
            return np.concatenate([share_below(np.sort(each), each) for each in functions])

        lead = places(first) - places(second)
        return {
            "the first ranks it higher": lead > self._QUEUE_GAP,
            "the second ranks it higher": lead < -self._QUEUE_GAP,
        }


OUTCOMES = {"inliner": _Inlining(), "eviction": _Eviction(), "priority": _Priority()}


def share_below(ordered: Array, values: Any) -> Any:
    """Of the `ordered`, for each of the `values`. An equal one counts as half."""
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / (2 * len(ordered))
