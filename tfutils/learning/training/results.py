"""What `train` finds, as data, as text and as a page."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfutils.learning.training.progress import Point
from tfutils.llvm.corpus.target import Target
from tfutils.llvm.corpus.verdicts import Comparison
from tfutils.llvm.report import blocks_as_text, report_blocks, summary_blocks
from tfutils.pages import Block, Heading, Table, plot, write_page

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PAGE = "report.html"


@dataclass(frozen=True)
class Training:
    """`comparisons` has the exported model's verdict on each program. With no gain, `policy` is None."""

    policy: Path | None
    comparisons: list[Comparison]
    start: str
    curve: list[Point]
    moves: int
    seconds: float
    interrupted: bool
    usage: dict[str, str]  # the words to add, for each build system

    @property
    def percent(self) -> float:
        """The mean change over the programs."""
        totals = [comparison.policies[0].total for comparison in self.comparisons]
        return sum(total.percent or 0 for total in totals if total) / len(totals)

    def to_dict(self) -> dict[str, Any]:
        return {
            "policy": self.policy and str(self.policy),
            "percent": self.percent,
            **{key: getattr(self, key) for key in ("start", "moves", "seconds", "interrupted", "usage")},
            "curve": [point._asdict() for point in self.curve],
            "programs": [comparison.to_dict() for comparison in self.comparisons],
        }

    def __str__(self) -> str:
        summaries = (block for comparison in self.comparisons for block in summary_blocks(comparison))
        text = blocks_as_text([self._story(), *summaries])
        if self.policy is None:
            return f"{text}\n\nNothing beat the plain build, so no policy was written."
        lines = "".join(f"\n  {system}: {words}" for system, words in self.usage.items())
        advice = "To use the policy, rebuild from clean with the same flags, and"
        return f"{text}\n\nThe report is {self.policy / PAGE}. {advice}:{lines}"

    def write_html(self, path: str | os.PathLike[str]) -> None:
        write_page(path, f"A trained inlining policy: {self.percent:+.2f}%", list(self._page()))

    def _page(self) -> Iterator[Block]:
        yield self._story()
        yield plot("The best size so far", self._draw_curve)
        yield Table(
            ["Build system", "Rebuild from clean with the same flags, and"], list(self.usage.items()), (0, 1)
        )
        for comparison in self.comparisons:
            yield Heading(comparison.setup.program or "The program")
            yield from report_blocks(comparison, is_page=True)

    def _story(self) -> str:
        first, last = self.curve[0], self.curve[-1]
        return (
            f"Training started from {self.start}, at {first.percent:+.2f}%, and measured {self.moves:,} "
            f"moves in {last.round} round(s). It took {self.seconds:,.0f} s. "
            "The figures below are from building the exported model."
        )

    def _draw_curve(self, axes: Axes) -> None:
        _, seconds, percents = zip(*self.curve, strict=True)
        axes.plot(seconds, percents, marker="o", markersize=4, drawstyle="steps-post", label="the policy")
        axes.axhline(0, color="black", linewidth=0.8, label="the plain build")
        free = [
            min((item.total.percent or 0 for item in each.baselines if item.total), default=0)
            for each in self.comparisons
        ]
        if best := sum(free) / len(free):
            axes.axhline(best, color="grey", linestyle="--", label="the best free flag")
        axes.set(xlabel="seconds", ylabel="change in % (down is better)", xlim=(0, None))
        axes.legend(frameon=False)


def usage(folder: Path, targets: list[Target], hosts_links: bool) -> dict[str, str]:
    launcher = ["tfutils", "run", "--model", os.path.abspath(folder), "--"]
    compilers = {
        "C" if module.source.endswith(".c") else "CXX": module.command.program
        for target in targets
        for module in target.modules
    }
    steps = ["COMPILER", "LINKER"] if hosts_links else ["COMPILER"]
    cmake = (
        f"-DCMAKE_{name}_{step}_LAUNCHER={shlex.quote(';'.join(launcher))}"
        for name in sorted(compilers)
        for step in steps
    )
    make = (
        f"{'CC' if name == 'C' else name}={shlex.quote(shlex.join([*launcher, *program]).replace('$', '$$'))}"
        for name, program in sorted(compilers.items())
    )
    return {"CMake": " ".join(cmake), "Make": " ".join(make)}
