"""A summary of logs as JSON, a table, a page of histograms, and ml-compiler-opt's vocabulary."""

import math
import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tfutils import pages
from tfutils.errors import DataError
from tfutils.files import write_files
from tfutils.logging.stats import LogSummary, Summary
from tfutils.specs import type_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
HEADERS = ("feature", "type", "min", "25%", "median", "75%", "max", "mean", "std", "notes")
TEXT_COLUMNS = (0, 1, 9)
MAX_PLOTS = 200
_BINS = 40
_PLOT_MARGINS = {"left": 0.16, "right": 0.94, "top": 0.95, "bottom": 0.2}
_LARGEST_PLOTTED = 1e150  # matplotlib overflows near the end of a double's range


def as_json(log: LogSummary) -> dict[str, Any]:
    """A figure that does not exist, such as the mean of NaNs alone, is null."""
    return {
        "episodes": log.episodes,
        "events": log.events,
        "events_per_episode": _figures(log.episode_lengths),
        "features": {name: _feature_json(summary) for name, summary in log.features.items()},
        "reward": {"name": log.reward_name, **_feature_json(log.rewards)} if log.rewards.count else None,
        "not_summarised": sorted(log.passed_over),
    }


def overview(log: LogSummary) -> list[str]:
    """Sentences to go above the table."""
    lengths = log.episode_lengths
    lines = [f"{log.events:,} event(s) in {log.episodes:,} episode(s)."]
    if log.episodes > 1:
        lines[0] += (
            f" An episode has {lengths.minimum:,} to {lengths.maximum:,}, and {lengths.mean:,.1f} on average."
        )
    if log.passed_over:
        lines.append(
            f"Left out where strings, ragged or context features: {', '.join(sorted(log.passed_over))}."
        )
    return lines


def table_rows(log: LogSummary) -> list[list[str]]:
    rows = []
    for name, summary in _labelled(log):
        figures = [
            summary.minimum,
            *summary.quantiles([0.25, 0.5, 0.75]),
            summary.maximum,
            summary.mean,
            summary.std,
        ]
        notes = ["constant"] if summary.is_constant else []
        notes += [f"{count:,} {kind}" for kind, count in summary.non_finite.items() if count]
        notes += [] if summary.is_exact else ["estimated quantiles"]
        forms = [f"{type_name(dtype)}{list(shape)}" for dtype, shape in summary.forms]
        kind = forms[0] + (f" and {len(forms) - 1} more" if len(forms) > 1 else "")
        rows.append([name, kind, *map(_short, figures), ", ".join(notes)])
    return rows


def write_html(path: str | os.PathLike[str], log: LogSummary, title: str) -> None:
    blocks: list[pages.Block] = [*overview(log), pages.Table(HEADERS, table_rows(log), TEXT_COLUMNS)]
    varying = [(name, summary) for name, summary in _labelled(log) if len(summary.tally()[0]) > 1]
    if varying:
        blocks += [
            pages.Heading("Histograms"),
            "Of the finite values, with all of a tensor's elements pooled. Counts are on a log scale.",
        ]
    for name, summary in varying[:MAX_PLOTS]:
        blocks.append(pages.plot(name, partial(_draw_histogram, summary), (3, 1.8), _PLOT_MARGINS))
    if len(varying) > MAX_PLOTS:
        blocks.append(f"{len(varying) - MAX_PLOTS:,} more are not drawn.")
    pages.write_page(path, title, blocks)


def write_vocabulary(folder: str | os.PathLike[str], log: LogSummary) -> list[str]:
    """Writes `NAME.buckets` for each feature and the reward. Returns the names that have no finite value."""
    summaries = ({log.reward_name: log.rewards} if log.rewards.count else {}) | log.features
    if not summaries:
        raise DataError("there are no features to make a vocabulary of")
    for name in summaries:
        if "/" in name or "\0" in name:
            raise DataError(f"{name!r} cannot be the name of a .buckets file; select the other features")
    texts = {
        os.path.join(folder, f"{name}.buckets"): "".join(f"{edge}\n" for edge in summary.buckets().tolist())
        for name, summary in summaries.items()
        if summary.finite_count
    }
    os.makedirs(folder, exist_ok=True)
    write_files(texts)
    return [name for name, summary in summaries.items() if not summary.finite_count]


def _labelled(log: LogSummary) -> list[tuple[str, Summary]]:
    return [*log.features.items(), *([(f"({log.reward_name})", log.rewards)] if log.rewards.count else [])]


def _feature_json(summary: Summary) -> dict[str, Any]:
    return {
        "specs": [{"type": type_name(dtype), "shape": list(shape)} for dtype, shape in summary.forms],
        "values": summary.count,
        "constant": summary.is_constant,
        "non_finite": summary.non_finite,
        **_figures(summary),
    }


def _figures(summary: Summary) -> dict[str, Any]:
    def existing(names: Sequence[object], values: Sequence[float]) -> dict[str, float | None]:
        return {
            str(name): None if math.isnan(value) else value for name, value in zip(names, values, strict=True)
        }

    return {
        **existing(
            ("min", "max", "mean", "std"), (summary.minimum, summary.maximum, summary.mean, summary.std)
        ),
        "quantiles": existing(QUANTILES, summary.quantiles(QUANTILES).tolist()),
        "quantiles_are_exact": summary.is_exact,
    }


def _short(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return "" if math.isnan(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def _draw_histogram(summary: Summary, axes: Axes) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    values, counts = summary.tally()
    values = values.clip(-_LARGEST_PLOTTED, _LARGEST_PLOTTED)
    low, high = values[0], values[-1]
    are_integers = bool((values % 1 == 0).all())
    tenth, ninetieth = summary.quantiles([0.1, 0.9]).clip(low, high)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=are_integers))
    if are_integers and high - low < _BINS and abs(high) < 2**52:
        edges = np.arange(low - 0.5, high + 1)
    elif ninetieth - tenth < (high - low) / 10 and min(abs(low), abs(high)) < high - low:
        # A long tail would leave nearly everything in one bin, so the axis is logarithmic away from zero.
        sizes = np.abs(values[values != 0])
        unit = 10 ** np.floor(np.log10(max(sizes.min(), sizes.max() / 1e9, 1 / _LARGEST_PLOTTED)))
        edges = unit * np.sinh(np.linspace(np.arcsinh(low / unit), np.arcsinh(high / unit), _BINS + 1))
        edges[[0, -1]] = low, high
        axes.set_xscale("symlog", linthresh=unit)
        axes.xaxis.get_major_locator().set_params(numticks=4)  # type: ignore[call-arg]
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        edges = np.linspace(low, high, _BINS + 1)
    axes.stairs(np.histogram(values, np.sort(edges), weights=counts)[0], edges, fill=True)
    axes.set_yscale("log")  # most features are nearly always 0, which would hide the other bars
    axes.set_ylim(0.5, max(10, float(counts.sum())))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
