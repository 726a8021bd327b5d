"""Self-contained HTML reports: no script, and nothing to fetch. Every string given here stays text."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tfutils.errors import checked_path
from tfutils.files import write_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TEMPLATE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 80rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h2 { margin-top: 2rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #dde2e8; text-align: right; white-space: nowrap; }
th.text, td.text { text-align: left; white-space: normal; min-width: 5rem; }
tbody tr:hover { background: #f3f6f9; }
figure { display: inline-block; vertical-align: top; margin: .5rem 1rem .5rem 0; max-width: 100%; }
figcaption { font-size: 13px; font-weight: 600; width: 0; min-width: 100%; }
svg { max-width: 100%; height: auto; }
</style>
</head>
<body>
<h1>{{ title }}</h1>
{% for block in blocks %}
{% if block is string %}
<p>{{ block }}</p>
{% elif block.svg is defined %}
<figure><figcaption>{{ block.caption }}</figcaption>{{ block.svg | safe }}</figure>
{% elif block.rows is defined %}
{% macro cells(tag, row) %}
<tr>{% for cell in row %}
<{{ tag }}{% if loop.index0 in block.text_columns %} class="text"{% endif %}>{{ cell }}</{{ tag }}>
{%- endfor %}</tr>
{% endmacro %}
<div class="scroll"><table>
<thead>{{ cells("th", block.headers) }}</thead>
<tbody>{% for row in block.rows %}{{ cells("td", row) }}{% endfor %}</tbody>
</table></div>
{% else %}
<h2>{{ block.text }}</h2>
{% endif %}
{% endfor %}
</body>
</html>
"""

_PLOT_STYLE = {
    "text.parse_math": False,  # a `$` in a name is not a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "tfutils",  # the same data gives the same page
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Table:
    """Columns are set to the right, as numbers are, except those whose positions are in `text_columns`."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: Sequence[int] = (0,)


@dataclass(frozen=True)
class Plot:
    """Made by `plot`. Neighbouring plots flow side by side."""

    caption: str
    svg: str


Block = str | Heading | Table | Plot


def plot(
    caption: str,
    draw: Callable[[Axes], object],
    inches: tuple[float, float] = (7, 3.5),
    margins: dict[str, float] | None = None,
) -> Plot:
    """What `draw` puts on a new pair of axes. Fixed `margins` (of `subplots_adjust`) halve the time.

    Formulas are off, so a logarithmic axis needs a plain formatter.
    """
    import matplotlib.style
    from matplotlib.figure import Figure

    text = io.StringIO()
    with matplotlib.style.context(["default", _PLOT_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(inches, layout=None if margins else "constrained")
        draw(figure.subplots(gridspec_kw=margins))
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    document = text.getvalue()
    return Plot(caption, document[document.index("<svg") :])


def bar_plot(caption: str, sizes: Mapping[str, float]) -> Plot:
    """A labelled bar for each name, from the top down. Negative ones have another colour."""

    def draw(axes: Axes) -> None:
        colours = ["#c2410c" if size < 0 else "#1d6fb8" for size in sizes.values()]
        bars = axes.barh(range(len(sizes)), list(sizes.values()), color=colours)
        axes.bar_label(
            bars, fmt=lambda size: f"{size:,.0f}" if abs(size) >= 100 else f"{size:.3g}", padding=3
        )
        axes.set_yticks(range(len(sizes)), [name[:40] for name in sizes])
        axes.invert_yaxis()
        axes.margins(x=0.15)

    return plot(caption, draw, (7, 0.5 + 0.25 * len(sizes)))


def is_page(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html"))


def write_page(path: str | os.PathLike[str], title: str, blocks: Iterable[Block]) -> None:
    """Writes the blocks in order under the title. A plain string is a paragraph."""
    import jinja2

    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(_TEMPLATE)
    write_files({checked_path(path): template.render(title=title, blocks=blocks)})
