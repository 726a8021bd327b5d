"""`explain`: why a policy decides as it does on logged events."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from tfutils.errors import DataError, SpecError
from tfutils.learning.explaining.disagreement import Disagreement, disagreement
from tfutils.learning.explaining.events import Events
from tfutils.learning.explaining.importance import Importance, importances
from tfutils.learning.explaining.one_event import EventExplanation, explain_event
from tfutils.learning.explaining.report import report_blocks
from tfutils.learning.explaining.shapley import SAMPLES
from tfutils.learning.explaining.subject import Subject
from tfutils.llvm.hosting.advisors import ADVISORS, Advisor, choose_advisor
from tfutils.llvm.hosting.policies import Policy, loaded
from tfutils.llvm.report import blocks_as_text
from tfutils.logging import Episode
from tfutils.logging.reading import Log, Specs, episodes_of, specs_by_name
from tfutils.model import ModelEvaluator
from tfutils.pages import write_page


@dataclass(frozen=True, repr=False)
class Explanation:
    """`str` gives it as text."""

    advisor: str
    events: int
    is_sampling: bool
    is_stateful: bool
    mean: float  # the share inlined, the share that evict nothing, or the mean priority
    illegal: int  # decisions that LLVM must not be given
    features: list[Importance]  # the most important first
    event: EventExplanation | None
    against: Disagreement | None

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it. A number that JSON lacks is "inf", "-inf" or "nan"."""
        return dict(_for_json(asdict(self)))

    def write_html(
        self, path: str | os.PathLike[str], title: str = "Why the policy decides as it does"
    ) -> None:
        write_page(path, title, list(report_blocks(self, is_page=True)))

    def __str__(self) -> str:
        return blocks_as_text(report_blocks(self, is_page=False))

    def __repr__(self) -> str:
        return f"<Explanation of {self.events:,} {self.advisor} event(s) by {len(self.features)} feature(s)>"


def explain(
    model: Policy,
    logs: Log | Mapping[str, Any],
    *,
    event: int | None = None,
    call: str | None = None,
    against: Policy = None,
    advisor: str | None = None,
    specs: Specs | None = None,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Explanation:
    """Which features matter to a policy on the events of `logs`: paths, episodes, or a mapping of columns.

    An `event`, counted from 0 through all the logs, or a `call` ("CALLER:CALLEE") adds that decision's
    Shapley values, from about `samples` evaluations, and its flips. `against` adds where another policy
    disagrees. The same `seed` gives the same explanation.
    """
    if model is None:
        raise SpecError("there is no policy to explain")
    if event is not None and call is not None:
        raise SpecError("give an event or a call, not both")
    numbers = {"event": (0 if event is None else event, 0), "samples": (samples, 1), "seed": (seed, 0)}
    for name, (number, least) in numbers.items():
        if isinstance(number, bool) or not isinstance(number, int | np.integer) or number < least:
            raise SpecError(f"{name} is {number!r:.80}; allowed: an integer from {least} up")
    policies = [loaded(policy) for policy in (model, against) if policy is not None]
    models = [policy for policy in policies if isinstance(policy, ModelEvaluator)]
    known = {spec.name: spec for each in reversed(models) for spec in each.inputs.specs_by_spelling()}
    source: Any = logs
    if hasattr(source, "keys") and not isinstance(source, Episode):
        source = Episode(source)
    events = Events(episodes_of(source, (known | specs_by_name(specs)).values()))
    if event is not None and event >= len(events):
        raise DataError(f"there is no event {event}: the logs hold {len(events):,}, numbered from 0")
    wanted = events.calls(call).tolist() if call is not None else [] if event is None else [int(event)]
    if wanted and isinstance(policies[0], ModelEvaluator) and policies[0].is_stateful:
        raise SpecError(
            f"{policies[0].path} keeps state from one event to the next, so one event's features do not "
            "settle its decision. Leave out the event or call, and its features can still be ranked"
        )
    chosen = _advisor(models, events, advisor)
    first, *second = (Subject(policy, events, chosen, int(seed)) for policy in policies)
    last = None if first.mask is None else first.mask.shape[1] - 1
    return Explanation(
        chosen.name,
        len(events),
        first.is_sampling,
        first.is_stateful,
        float(first.outcome.level(first.decisions, last).mean()),
        first.illegal,
        importances(first, np.random.default_rng(seed)),
        explain_event(first, wanted, int(samples), np.random.default_rng(seed)) if wanted else None,
        disagreement(first, *second) if second else None,
    )


def _advisor(models: list[ModelEvaluator], events: Events, requested: str | None) -> Advisor:
    """By the models' decisions, which must agree; for a function alone, by the log's."""
    for model in models:
        requested = choose_advisor(model.output_specs[0].name, requested).name
    episode = events.episodes[0]
    asked = episode.advice_spec and episode.advice_spec.name
    logged = (each.name for each in ADVISORS.values() if each.decision == asked or each.decision in episode)
    return choose_advisor(None, requested or next(logged, None))


def _for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
