"""A comparison for people: as text, as Markdown, and as a page with plots."""

import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from tabulate import tabulate

from tfutils.llvm.corpus.verdicts import MEASURE, Change, Comparison, PolicyResult, Verdict
from tfutils.pages import Block, Heading, Table, plot, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEXT_MODULES, _TEXT_FUNCTIONS, _TEXT_NAME_LENGTH = 20, 10, 110
_PLOTTED_MODULES, _PLOTTED_NAME_LENGTH = 20, 30
_WORSE, _BETTER, _SAME = "#c2410c", "#1d6fb8", "#8a94a3"
_PARTS = {"code": "Code", "constants": "Constants", "unwind": "Unwind tables", "other": "Other"}
_COLUMNS = ["Plain", "With it", "Difference", "%"]


def as_text(comparison: Comparison) -> str:
    return blocks_as_text(report_blocks(comparison, is_page=False))


def as_markdown(comparison: Comparison) -> str:
    return blocks_as_text(report_blocks(comparison, is_page=False), is_markdown=True)


def write_html(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    title = f"{comparison.measure.capitalize()} against the plain build"
    write_page(path, title, list(report_blocks(comparison, is_page=True)))


def blocks_as_text(blocks: Iterable[Block], is_markdown: bool = False) -> str:
    def shown(text: str) -> str:
        # An entity, since GitHub still makes mentions and links of text that a backslash escapes.
        escaped = re.sub(r"[\\`*_\[\]<>|&~$@#!\n]|:(?=//)", lambda found: f"&#{ord(found[0])};", text)
        return escaped if is_markdown else text

    lines = []
    for block in blocks:
        if isinstance(block, Table):
            sides = ["left" if at in block.text_columns else "right" for at in range(len(block.headers))]
            rows = [[shown(_head(str(cell))) for cell in row] for row in block.rows]
            style = "pipe" if is_markdown else "simple"
            lines.append(tabulate(rows, block.headers, style, colalign=sides, disable_numparse=True))
        elif isinstance(block, Heading):
            lines.append(f"{'###' if is_markdown else '=='} {shown(block.text)}")
        else:
            lines.append(
                shown(str(block)) if is_markdown else textwrap.fill(str(block), 110, break_on_hyphens=False)
            )
    return "\n\n".join(lines)


def summary_blocks(comparison: Comparison) -> Iterator[Block]:
    setup = comparison.setup
    subject = f" of {setup.program}" if setup.program else ""
    yield f"The {comparison.measure}{subject}, against the plain build:"
    if verdicts := [*comparison.policies, *comparison.baselines]:
        parts = [part for part in _PARTS if any(part in item.parts for item in verdicts)]
        yield Table(
            ["Build", *_COLUMNS, *(_PARTS[part] for part in parts)],
            [_summary(item, parts) for item in verdicts],
        )
    if comparison.is_estimate:
        yield (
            "This is an estimate: no link is known, so each function counts once, and what nothing uses is "
            "dropped. For the exact size, give --link or --program."
        )
    if broken := sum(failure.policy is None for failure in comparison.failures):
        yield f"The plain build had {broken} failure(s). " + (
            "So there is no program to measure."
            if setup.link
            else "Those modules are left out of every total."
        )


def report_blocks(comparison: Comparison, is_page: bool) -> Iterator[Block]:
    setup = comparison.setup
    yield from summary_blocks(comparison)
    for result in comparison.policies:
        yield Heading(result.name)
        yield from _details(result, comparison, is_page)
    yield Heading("What was built")
    yield f"Compiler: {'; '.join(setup.compilers)}"
    yield f"Flags of every module: {setup.flags}"
    yield f"Link: {setup.link or 'none is known'}"
    yield from (f"Model {item.name}: SHA-256 {item.digest}" for item in comparison.policies if item.digest)
    yield from (f"Note: {note}." for note in setup.notes)
    if comparison.failures and is_page:
        yield Heading("Failures")
        yield Table(
            ["Module", "Error"], [[item.module, item.message] for item in comparison.failures], (0, 1)
        )


def _details(result: PolicyResult, comparison: Comparison, is_page: bool) -> Iterator[Block]:
    if failures := [failure for failure in comparison.failures if failure.policy == result.name]:
        yield f"It has no verdict, as it failed {len(failures)} time(s). The first was {failures[0]}"
    elif result.total:
        yield _verdict(result, result.total, comparison.measure)
    unit = MEASURE if comparison.measure == MEASURE and not comparison.setup.link else "object size"
    if is_page and result.modules:
        for caption, draw in (("The largest differences", _draw_bars), ("Every module", _draw_points)):
            yield plot(caption, partial(draw, result, unit), inches=(6, 4))
    if modules := result.modules if is_page else result.modules[:_TEXT_MODULES]:
        rest = "" if len(modules) == len(result.modules) else f" ({len(modules)}; --json and --html have all)"
        yield f"Modules by {unit}, the worst regressions first{rest}:"
        yield Table(["Module", *_COLUMNS], [[item.module, *_cells(item)] for item in modules])
    if functions := result.functions if is_page else result.functions[:_TEXT_FUNCTIONS]:
        yield "The functions that changed most (0: there is no such function):"
        rows = [[*_cells(item), ": ".join(filter(None, [item.module, item.function]))] for item in functions]
        yield Table([*_COLUMNS, "Function"], rows, text_columns=(4,))


def _summary(verdict: Verdict, parts: list[str]) -> list[object]:
    if verdict.total is None:
        return [verdict.name, "", "failed", "", "", *[""] * len(parts)]
    changes = [_percent(verdict.parts[part].percent) if part in verdict.parts else "" for part in parts]
    return [verdict.name, *_cells(verdict.total), *changes]


def _verdict(result: PolicyResult, total: Change, measure: str) -> str:
    decisions = f"{result.decisions:,} {result.advisor} decisions"
    text = f"The {measure} changed by {_percent(total.percent)}, over {decisions}."
    if not result.modules:
        return text
    text += (
        f" Of {len(result.modules)} module(s), {result.worse} got worse and {result.better} better; "
        f"the median changed by {_percent(result.median_percent)}."
    )
    *others, best = result.modules
    rest = Change(sum(item.plain for item in others), sum(item.policy for item in others))
    if total.difference < 0 < rest.difference < -best.difference:
        text += f" The gain rests on {best.module}: the other modules change by {_percent(rest.percent)}."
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


def _draw_bars(result: PolicyResult, measure: str, axes: Axes) -> None:
    largest = sorted(result.modules, key=lambda item: -abs(item.difference))[:_PLOTTED_MODULES]
    shown = sorted(largest, key=lambda item: item.difference)
    axes.barh(range(len(shown)), [item.difference for item in shown], color=list(map(_colour, shown)))
    axes.set_yticks(range(len(shown)), [_tail(str(item.module)) for item in shown])
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"difference in {measure} (left is better)")


def _draw_points(result: PolicyResult, measure: str, axes: Axes) -> None:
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
