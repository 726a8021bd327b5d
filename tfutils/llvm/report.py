"""A comparison for people: as text, and as a page with plots."""

import os
import textwrap
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from tfutils.llvm.corpus.comparison import Change, Comparison, PolicyResult
from tfutils.pages import Block, Heading, Table, plot, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEXT_MODULES, _TEXT_FUNCTIONS, _TEXT_NAME_LENGTH = 20, 10, 110
_PLOTTED_MODULES, _PLOTTED_NAME_LENGTH = 20, 30
_WORSE, _BETTER, _SAME = "#c2410c", "#1d6fb8", "#8a94a3"


def as_text(comparison: Comparison) -> str:
    from tabulate import tabulate

    lines = []
    for block in _blocks(comparison, is_page=False):
        if isinstance(block, Table):
            sides = ["left" if at in block.text_columns else "right" for at in range(len(block.headers))]
            rows = [[_head(str(cell)) for cell in row] for row in block.rows]
            lines.append(tabulate(rows, block.headers, colalign=sides, disable_numparse=True))
        elif isinstance(block, Heading):
            lines.append(f"== {block.text}")
        else:
            lines.append(textwrap.fill(str(block), 110))
    return "\n\n".join(lines)


def write_html(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    title = f"{comparison.measure.capitalize()} against the plain build"
    write_page(path, title, list(_blocks(comparison, is_page=True)))


def _blocks(comparison: Comparison, is_page: bool) -> Iterator[Block]:
    results = [result for result in comparison.policies if result.modules]
    if results:
        headers = ["Policy", "Plain", "With policy", "Difference", "%", "Median %", "Worse", "Better", "Same"]
        yield Table(headers, list(map(_summary, results)))
    if comparison.failures:
        yield f"{len(comparison.failures)} module(s) failed, and are left out of every total."
    for result in results:
        yield Heading(result.name)
        yield _verdict(result, comparison.measure)
        if is_page:
            for caption, draw in (("The largest differences", _draw_bars), ("Every module", _draw_points)):
                yield plot(caption, partial(draw, result, comparison.measure), inches=(6, 4))
        modules = result.modules if is_page else result.modules[:_TEXT_MODULES]
        rest = "" if len(modules) == len(result.modules) else f" ({len(modules)}; --json and --html have all)"
        yield f"Modules, the worst regressions first{rest}:"
        columns = ["Plain", "With policy", "Difference", "%"]
        yield Table(["Module", *columns], [[item.module, *_cells(item)] for item in modules])
        if functions := result.functions if is_page else result.functions[:_TEXT_FUNCTIONS]:
            yield "The functions that changed most (0: the object has no such function):"
            rows = [[*_cells(item), f"{item.module}: {item.function}"] for item in functions]
            yield Table([*columns, "Function"], rows, text_columns=(4,))
    if comparison.failures and is_page:
        yield Heading("Failures")
        yield Table(
            ["Module", "Error"], [[item.module, item.message] for item in comparison.failures], (0, 1)
        )


def _summary(result: PolicyResult) -> list[object]:
    counts = [result.worse, result.better, result.unchanged]
    return [result.name, *_cells(result.total), _percent(result.median_percent), *counts]


def _verdict(result: PolicyResult, measure: str) -> str:
    text = (
        f"The {measure} changed by {_percent(result.total.percent)} in all, over {result.decisions:,} "
        f"{result.advisor} decisions. Of {len(result.modules)} module(s), {result.worse} got worse and "
        f"{result.better} better."
    )
    total, best = result.total, result.modules[-1]
    rest = Change(total.plain - best.plain, total.policy - best.policy)
    if total.difference < 0 < rest.difference:
        text += f" The gain rests on {best.module}: without it, the change is {_percent(rest.percent)}."
    return text


def _cells(change: Change) -> list[str]:
    return [
        _number(change.plain),
        _number(change.policy),
        _number(change.difference, "+"),
        _percent(change.percent),
    ]


def _number(value: float, sign: str = "") -> str:
    return f"{value:{sign if value else ''},{'.0f' if float(value).is_integer() else '.6g'}}"


def _percent(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.2f}%" if value else "0%"


def _head(name: str) -> str:
    return name if len(name) <= _TEXT_NAME_LENGTH else f"{name[: _TEXT_NAME_LENGTH - 3]}..."


def _tail(path: str) -> str:
    return path if len(path) <= _PLOTTED_NAME_LENGTH else f"...{path[3 - _PLOTTED_NAME_LENGTH :]}"


def _colour(change: Change) -> str:
    return _WORSE if change.difference > 0 else _BETTER if change.difference < 0 else _SAME


def _draw_bars(result: PolicyResult, measure: str, axes: "Axes") -> None:
    largest = sorted(result.modules, key=lambda item: -abs(item.difference))[:_PLOTTED_MODULES]
    shown = sorted(largest, key=lambda item: item.difference)
    axes.barh(range(len(shown)), [item.difference for item in shown], color=list(map(_colour, shown)))
    axes.set_yticks(range(len(shown)), [_tail(str(item.module)) for item in shown])
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"difference in {measure} (left is better)")


def _draw_points(result: PolicyResult, measure: str, axes: "Axes") -> None:
    from matplotlib.ticker import EngFormatter, NullFormatter

    shown = [item for item in result.modules if item.plain]
    sizes = [item.plain for item in shown]
    axes.scatter(sizes, [item.percent or 0 for item in shown], c=list(map(_colour, shown)), s=22, alpha=0.8)
    axes.axhline(0, color="black", linewidth=0.8)
    if sizes and max(sizes) > 30 * min(sizes):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(f"{measure} of the plain build")
    axes.set_ylabel("change in % (down is better)")
