"""The policy to be explained, with the logged features that it reads, and ways to mix events' features."""

import copy
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from tfutils.errors import DataError, SpecError
from tfutils.learning.explaining.events import Events, joined
from tfutils.learning.explaining.outcomes import OUTCOMES, Array, Flags
from tfutils.llvm.hosting.advisors import Advisor
from tfutils.llvm.hosting.policies import as_decider
from tfutils.logging import Episode
from tfutils.logging.formats.training_log.header import Header
from tfutils.model import ModelEvaluator
from tfutils.model.columns import input_columns
from tfutils.specs import TensorSpec

Columns = dict[str, Array]
DRAWS = 101  # for a sampling policy's usual decision


class Subject:
    def __init__(self, policy: Any, events: Events, advisor: Advisor, seed: int) -> None:
        self.events, self.advisor, self.outcome = events, advisor, OUTCOMES[advisor.name]
        self.is_sampling = self.is_stateful = False
        self.unread: list[str] = []  # inputs that the decision does not depend on
        self._run: Callable[[Mapping[str, Array]], Array]
        if isinstance(policy, ModelEvaluator):
            names = self._take_model(policy, seed)
        else:
            names = self._take_function(policy, seed)
        self.mask: Flags | None = None
        if self.outcome.has_mask:
            self.mask = events.column("mask").reshape(len(events), -1) == 1
        self.features = [name for name in names if self.mask is None or name != "mask"]
        outputs = self._run(self.columns)
        self.decisions = self.outcome.cleaned(outputs)
        self.illegal = int(np.count_nonzero(~self.outcome.is_legal(outputs, self.mask)))

    def _take_model(self, model: ModelEvaluator, seed: int) -> list[str]:
        decision = model.output_specs[0]
        if decision.spec.element_count != 1 or decision.spec.dtype == object:
            raise SpecError(
                f"the model's first output must be the decision, one number, but is {decision.name!r}: "
                f"{decision.spec.type_name}{list(decision.spec.shape)}"
            )
        if not model.needed_inputs:
            raise SpecError(f"{model.path} reads no feature, so there is nothing to explain")
        self.is_sampling, self.is_stateful = model.is_sampling, model.is_stateful
        if self.is_sampling or self.is_stateful:
            model = copy.copy(model)  # the caller's own draws and state go on undisturbed

        def from_saved_state(columns: Mapping[str, Array]) -> Array:
            model.reset()
            return model.evaluate_batch(columns)[decision.name].reshape(-1)

        def run(columns: Mapping[str, Array]) -> Array:
            model.reseed(seed)  # row N always gets the same draws, so only features change its decision
            if not self.is_stateful:
                return from_saved_state(columns)
            # With state, the rows are always the log's first events, in their order.
            count = len(next(iter(columns.values())))
            spans = pairwise(np.unique(self.events.starts.clip(max=count)))
            episodes = ({name: each[start:end] for name, each in columns.items()} for start, end in spans)
            return np.concatenate(list(map(from_saved_state, episodes)))

        self._run = run
        parts = [input_columns(model.inputs, episode)[0] for episode in self.events.episodes]
        self.columns: Columns = {name: joined(name, [part[name] for part in parts]) for name in parts[0]}
        self.unread = [spec.name for spec in model.feature_specs if spec.name not in model.needed_inputs]
        return list(model.needed_inputs)

    def _take_function(self, function: Any, seed: int) -> list[str]:
        episodes, decision = self.events.episodes, self.advisor.decision
        self.columns = {
            name: self.events.column(name)
            for name, column in episodes[0].items()
            if name != decision and column.dtype.kind in "iuf" and all(name in each for each in episodes)
        }
        header = Header(
            Episode(self.columns).specs, advice=TensorSpec(decision, self.advisor.reply_type, [1])
        )
        decide = as_decider(function).bind(header, recording=False)

        reseed = getattr(function, "reseed", None)

        def run(columns: Mapping[str, Array], seed: int = seed) -> Array:
            answers = []
            for row, record in enumerate(Episode(columns).to_records()):
                if reseed:  # for each row, since how many draws a row takes may depend on its features
                    reseed((seed * 1_000_003 + row) % 2**31)
                answers.append(np.ravel(decide(record.tobytes())))
            if (outputs := np.concatenate(answers)).size != len(answers) or outputs.dtype.kind not in "biuf":
                raise DataError(f"the function must give one number for an event, not {answers[0]!r:.80}")
            return outputs

        self._run = run
        first = run(self.columns)
        if not np.array_equal(first, run(self.columns), equal_nan=True):
            raise SpecError(
                "the function gave two answers for one event, so its features cannot explain it. "
                "One that draws at random needs a `reseed`"
            )
        self.is_sampling = bool(reseed) and not np.array_equal(first, run(self.columns, seed + 1), True)
        return list(self.columns)

    def decide(self, columns: Mapping[str, Array]) -> Array:
        return self.outcome.cleaned(self._run(columns))

    def usual_decisions(self, event: int, changed: Columns, count: int) -> Array:
        """For `count` copies of an event, with some columns `changed`. Of draws, the commonest."""
        if not self.is_sampling:
            return self.decide(self.copies(event, count) | changed)
        repeated = {name: column.repeat(DRAWS, axis=0) for name, column in changed.items()}
        draws = self.decide(self.copies(event, count * DRAWS) | repeated).reshape(count, DRAWS)
        if not self.outcome.is_choice:
            return np.asarray(draws.mean(axis=1))
        choices = np.unique(draws)
        return np.asarray(choices[np.argmax([(draws == each).sum(axis=1) for each in choices], axis=0)])

    def rows(self, events: Array) -> Columns:
        return {name: column[events] for name, column in self.columns.items()}

    def copies(self, event: int, count: int) -> Columns:
        """Read-only, and taking no memory."""
        return {
            name: np.broadcast_to(column[event], (count, *column.shape[1:]))
            for name, column in self.columns.items()
        }

    def is_per_candidate(self, name: str) -> bool:
        return self.mask is not None and self.columns[name][0].size == self.mask.shape[1]

    def real_values(self, name: str) -> Array:
        """A feature's finite values in order, without the zeros that fill masked columns."""
        values = self.columns[name].reshape(len(self.events), -1)
        values = values[self.mask] if self.is_per_candidate(name) else values.ravel()
        return np.sort(values[np.isfinite(values)])

    def borrower(self, events: Array, donors: Array, random: np.random.Generator) -> Callable[[str], Array]:
        """From a feature's name to its column for `events`, each with the value of its donor.

        Under a mask, each legal candidate takes the value of one of the donor's, and the others stay as they
        are. The last column is the range in need of a register, and borrows only from its like.
        """
        if self.mask is None:
            return lambda name: self.columns[name][donors]
        width, lending = self.mask.shape[1], self.mask[donors]
        positions = np.arange(width)
        sources = np.where(lending, positions, random_candidates(lending, random, width))
        sources[:, -1] = width - 1
        is_lent = self.mask[events] & np.take_along_axis(lending, sources, axis=1)
        cells = np.where(is_lent, donors[:, None] * width + sources, events[:, None] * width + positions)

        def borrowed(name: str) -> Array:
            column = self.columns[name]
            if not self.is_per_candidate(name):
                return np.asarray(column[donors])
            return np.asarray(column.reshape(-1)[cells].reshape(len(events), *column.shape[1:]))

        return borrowed


def random_candidates(mask: Flags, random: np.random.Generator, count: int) -> Array:
    """For each row, `count` draws among its legal columns but the last; column 0 if it has none."""
    legal_first = np.argsort(~mask[:, :-1], axis=1, kind="stable")
    picks = random.random((len(mask), count)) * mask[:, :-1].sum(axis=1, keepdims=True)
    return np.take_along_axis(legal_first, picks.astype(np.intp), axis=1)


def spread(total: int, count: int, random: np.random.Generator) -> Array:
    """`count` numbers below `total`, in random order, none twice before all have come once."""
    return np.concatenate([random.permutation(total) for _ in range(-(-count // total))])[:count]


def evenly(ordered: Array, count: int) -> Array:
    """All the distinct values if they are at most `count`; else some, spaced by rank, quantile and size."""
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])  # `unique` would hash them
    if len(distinct) <= count:
        return distinct
    picks = [each[np.linspace(0, len(each) - 1, count // 3).astype(int)] for each in (ordered, distinct)]
    sizes = np.linspace(float(distinct[0]), float(distinct[-1]), count // 3)
    picks.append(distinct.take(distinct.searchsorted(sizes), mode="clip"))
    return np.unique(np.concatenate(picks))


def plain(number: np.generic) -> Any:
    """As a Python number. A float keeps only the digits that its own type needs."""
    return float(str(number)) if number.dtype.kind == "f" else number.item()
