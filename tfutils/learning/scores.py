"""`score`: how far a model's decisions are from those that a log recorded, and what that would earn."""

import heapq
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError, UnknownNameError, suggest
from tfutils.learning.score_report import EpisodeScore, Error, Reward, Score
from tfutils.llvm.hosting.advisors import ADVISORS
from tfutils.logging import Episode
from tfutils.logging.reading import Log, episodes_of, specs_by_name
from tfutils.model import ModelEvaluator
from tfutils.specs import checked_elements

REWARD_KINDS = ("auto", "own", "shared")
WORST = 5

_IS_CHOICE = {advisor.decision: advisor.reply_limit is None for advisor in ADVISORS.values()}
_FEW_CHOICES = 64
_LLVM_SIZE_CHANGE = "delta_size"  # a cost, and not measured against the opposite decision


def score(
    model: ModelEvaluator | str | os.PathLike[str],
    log_or_episodes: Log,
    *,
    recorded: str | None = None,
    rewards: str = "auto",
    worst: int = WORST,
) -> Score:
    """Compares the model's decision with the column `recorded`, by default the one of the decision's name.

    `rewards` says whether they are the events' "own", or "shared" by an episode. `worst` episodes are listed.
    """
    if not isinstance(model, ModelEvaluator):
        with ModelEvaluator(model) as opened:
            return score(opened, log_or_episodes, recorded=recorded, rewards=rewards, worst=worst)
    scorer = Scorer(model, recorded, rewards, worst)
    specs = specs_by_name(model.inputs.specs_by_spelling())
    for number, episode in enumerate(episodes_of(log_or_episodes, specs.values())):
        try:
            scorer.add(episode, model.evaluate_batch(episode) if scorer.wants(episode) else {})
        except DataError as error:
            raise DataError(f"episode {number}: {error}") from None
    return scorer.result()


@dataclass
class _Tally:
    """Sums over some events."""

    events: int = 0
    disagreements: int = 0
    confusion: Counter[tuple[int, int]] = field(default_factory=Counter)
    finite: int = 0
    absolute: float = 0.0
    squared: float = 0.0
    largest: float = 0.0

    def add(self, recorded: NDArray[Any], decided: NDArray[Any], is_choice: bool) -> tuple[float, ...] | None:
        """Returns how bad these events are; None if they all agree."""
        if recorded.dtype == np.float64 and decided.dtype == np.float32:
            with np.errstate(all="ignore"):  # text formats give a float's shortest digits as a double
                recorded = recorded.astype(np.float32)
        differing = int(np.count_nonzero(recorded != decided))
        self.events += len(recorded)
        self.disagreements += differing
        if is_choice:
            self.confusion.update(_pairs(recorded, decided))
            return (differing,) if differing else None
        with np.errstate(all="ignore"):
            errors = abs(np.subtract(decided, recorded, dtype=np.float64))
            errors = errors[np.isfinite(errors)]
            absolute = float(errors.sum())
            self.squared += float(np.square(errors).sum())
        self.finite += len(errors)
        self.absolute += absolute
        self.largest = max(self.largest, float(errors.max(initial=0)))
        return (len(recorded) - len(errors), absolute) if differing else None


class _Ranked(NamedTuple):
    badness: tuple[float, ...]  # unique, so nothing else is compared
    number: int
    context: str
    tally: _Tally
    source: object
    reward: Reward | None


class Scorer:
    """Takes episodes one at a time, in memory that does not grow with the log."""

    def __init__(self, model: ModelEvaluator, recorded: str | None, rewards: str, worst: int) -> None:
        if rewards not in REWARD_KINDS:
            raise SpecError(f"rewards is {rewards!r:.80}; allowed: {', '.join(REWARD_KINDS)}")
        if not isinstance(worst, int | np.integer) or worst < 0:
            raise SpecError(f"worst is {worst!r:.80}; allowed: an integer from 0 up")
        outputs = {logged.name: logged.spec for logged in model.output_specs}
        self._decision = next(name for name in (recorded, *_IS_CHOICE, *outputs) if name in outputs) or ""
        self._recorded = recorded or self._decision
        self._is_choice = _IS_CHOICE.get(self._decision, outputs[self._decision].dtype.kind != "f")
        self._is_sampling, self._reward_kind, self._worst_count = model.is_sampling, rewards, worst
        self._total, self._worst = _Tally(), list[_Ranked]()
        self._seen = self.episodes = self._unscored = 0
        self._other_names: list[str] = []
        # Episodes with the same columns have one source. A short one cannot show what its rewards are.
        self._rewards: defaultdict[object, Reward] = defaultdict(Reward)
        self._own_sources: set[object] = set()

    def wants(self, episode: Episode) -> bool:
        return len(episode) > 0 and self._recorded in episode

    def add(self, episode: Episode, outputs: Mapping[str, NDArray[Any]]) -> None:
        number, self._seen = self._seen, self._seen + 1
        if not self.wants(episode):
            self._unscored += len(episode)
            self._other_names = self._other_names or list(episode)
            return
        recorded = self._flat(episode[self._recorded], "the recorded", self._recorded)
        decided = self._flat(outputs[self._decision], "the model's", self._decision)
        source, reward = None, None
        if episode.rewards is not None and self._is_choice:
            source = tuple(episode)
            reward = self._reward(episode, source, recorded != decided)
        self.episodes += 1
        if size := self._total.add(recorded, decided, self._is_choice):
            badness, is_full = (*size, -len(recorded), -number), len(self._worst) == self._worst_count
            if not is_full or (self._worst and badness > self._worst[0].badness):
                (tally := _Tally()).add(recorded, decided, self._is_choice)
                push = heapq.heappushpop if is_full else heapq.heappush
                push(self._worst, _Ranked(badness, number, episode.context, tally, source, reward))

    def _flat(self, column: NDArray[Any], whose: str, name: str) -> NDArray[Any]:
        """One number an event, so that nothing can broadcast."""
        if column.size != len(column) or column.dtype.hasobject:
            given = "text" if column.dtype.hasobject else f"of shape {list(column.shape[1:])}"
            raise DataError(f"{whose} {name!r} is {given}, and a decision is one number")
        flat = column.ravel()
        if not self._is_choice or flat.dtype == np.int64:
            return flat
        try:
            return checked_elements(flat, np.dtype(np.int64), "a decision")
        except DataError as error:
            raise DataError(f"{whose} {name!r}: {error}") from None

    def _reward(self, episode: Episode, source: object, differs: NDArray[np.bool_]) -> Reward | None:
        given: Any = episode.rewards
        if self._reward_kind == "shared" or given.size != len(given) or given.dtype.hasobject:
            return None
        rewards = given.ravel().astype(np.float64)
        if not (known := np.isfinite(rewards)).all():
            rewards, differs = rewards[known], differs[known]
        are_own = self._reward_kind == "own" or (
            episode.reward_name != _LLVM_SIZE_CHANGE and _look_own(rewards)
        )
        if are_own is False:
            return None
        if are_own:
            self._own_sources.add(source)
        kept, missed, lost, won = np.bincount(2 * differs + (rewards < 0), abs(rewards), 4).tolist()
        reward = Reward(len(rewards), won, lost, kept, missed)
        self._rewards[source] += reward
        return reward

    def result(self) -> Score:
        if not self.episodes:
            if not self._unscored:
                raise DataError("the log has no events to score")
            hint = suggest(self._recorded, self._other_names)
            raise UnknownNameError(
                f"the log has no recorded decisions in a column {self._recorded!r}. {hint}"
            )
        if not _is_yes_or_no(self._decision, self._total):
            self._own_sources.clear()
        own = [reward for source, reward in self._rewards.items() if source in self._own_sources]
        if self._reward_kind == "own" and not own:
            raise DataError("reward won and lost needs yes-or-no decisions, and one reward for each")
        worst = [
            EpisodeScore(
                **self._figures(item.tally),
                reward=item.reward if item.source in self._own_sources else None,
                episode=item.number,
                context=item.context,
            )
            for item in sorted(self._worst, reverse=True)
        ]
        return Score(
            **self._figures(self._total),
            reward=sum(own, Reward()) if own else None,
            decision=self._decision,
            recorded=self._recorded,
            episodes=self.episodes,
            unscored_events=self._unscored,
            is_sampling=self._is_sampling,
            worst_episodes=worst,
        )

    def _figures(self, tally: _Tally) -> dict[str, Any]:
        count = tally.finite or math.nan
        largest = tally.largest if tally.finite else math.nan
        error = Error(
            tally.absolute / count, (tally.squared / count) ** 0.5, largest, tally.events - tally.finite
        )
        return {
            "events": tally.events,
            "disagreements": tally.disagreements,
            "confusion": dict(sorted(tally.confusion.items())) if self._is_choice else None,
            "error": None if self._is_choice else error,
        }


def _pairs(recorded: NDArray[np.int64], decided: NDArray[np.int64]) -> Iterable[tuple[int, int]]:
    """For a Counter: each event's pair, or how many events have each."""
    if len(recorded) > 1000 and (recorded | decided).view(np.uint64).max() < _FEW_CHOICES:
        counts = np.bincount(recorded * _FEW_CHOICES + decided)
        return {divmod(code, _FEW_CHOICES): int(counts[code]) for code in counts.nonzero()[0].tolist()}
    return zip(recorded.tolist(), decided.tolist(), strict=True)


def _is_yes_or_no(decision: str, tally: _Tally) -> bool:
    """Only then does the reward of one decision tell that of the other."""
    return decision != ADVISORS["eviction"].decision and set().union(*tally.confusion) <= {0, 1}


def _look_own(rewards: NDArray[np.float64]) -> bool | None:
    """Whether these are rewards of single events; None if they could be either."""
    if not rewards[:-1].any() or (rewards == rewards[0]).all():
        # A share of a module's size is a fraction, but many calls alike can save the same bytes.
        return False if (rewards[-1:] % 1).any() else None
    # Episodes of `collect` that were joined: a few shares of a module's size, each on many events.
    return not (rewards.max() < 1 and (rewards % 1).any() and 2 * len(np.unique(rewards)) <= len(rewards))
