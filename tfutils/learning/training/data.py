"""What the trials measured, as a log with a reward for each decision."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tfutils.learning.training.credit import Credit
from tfutils.learning.training.snapshots import Unit
from tfutils.llvm.hosting.advisors import GROWTH_LIMIT, INLINER
from tfutils.logging import Episode

TOGETHER = "flipped_together"


def measured_episodes(measured: Sequence[Credit], round_number: int) -> Iterator[Episode]:
    """One for each module. Calls that were flipped together share their bytes evenly."""
    events: dict[Unit, list[tuple[int, bool, int, float]]] = defaultdict(list)
    for credit in measured:
        count = len(credit.calls)
        for index, site in enumerate(credit.calls):
            share = (round(credit.bytes) + index) // count  # whole bytes, which add up
            events[site.unit].append((site.row, credit.move.inlines, count, share))
    # Each trial has a unit of its own for a module.
    parts: dict[tuple[str, str], list[Episode]] = defaultdict(list)
    for unit, some in events.items():
        rows, decisions, counts, rewards = (np.array(column) for column in zip(*sorted(some), strict=True))
        asked = Episode.concatenate(unit.outcome.episodes, "")[rows]
        columns = {name: column for name, column in asked.items() if name != GROWTH_LIMIT}
        columns |= {INLINER.decision: decisions.astype(np.int64)[:, None], TOGETHER: counts[:, None]}
        parts[unit.prefix, unit.name].append(
            asked.replace(columns=columns, rewards=rewards.astype(np.float32)[:, None])
        )
    for (_, name), episodes in sorted(parts.items(), key=lambda item: item[0]):
        yield Episode.concatenate(episodes, f"{name}#{round_number}")
