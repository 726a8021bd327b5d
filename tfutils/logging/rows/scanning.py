"""Reads rows of text as episodes: a run of rows with the same `episode` and `context` is one.

A kernel reads the rows. Python looks only at those that the kernel stops at, to learn their columns and types
or to say what is wrong with them.
"""

from collections.abc import Generator, Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import Source
from tfutils.logging.rows import cell_kernels as scan
from tfutils.logging.rows.assembly import OpenEpisode
from tfutils.logging.rows.blocks import Blocks, line_at
from tfutils.logging.rows.column_types import Cells, ColumnTypes
from tfutils.logging.rows.layout import Layout, Table
from tfutils.logging.rows.names import Role, unmarked

_LOOK_AHEAD_ROWS = 20
_PROBLEMS = {
    scan.NOT_A_NUMBER: "is not a plain number such as -1234.5, NaN or Infinity",
    scan.FRACTION: "is not an integer ({type})",
    scan.OUT_OF_RANGE: "is out of range for {type}",
    scan.ROUNDED: "may have been rounded, as spreadsheets do to long integers; write all its digits",
    scan.INEXACT: "would be rounded, since other values make the column a double; give its spec",
}


class Grammar(Protocol):
    """What differs between JSON Lines and CSV. A fault in a row is a `DataError`."""

    def begin(self, text: bytes, is_cut: bool) -> int:
        """Takes the next block of whole lines, and returns where its rows start."""

    def row_at(self, start: int) -> tuple[list[Cells], int]:
        """The next row's columns, none if it is blank, and its end."""

    def table(self, layout: Layout, row: list[Cells], start: int) -> Table:
        """The kernel's table for rows like this one."""

    def scan(self, table: Table, start: int, room: int, report: NDArray[np.int64]) -> int:
        """Runs the kernel."""

    def cell_at(self, start: int) -> str:
        """The cell that starts here, for a message."""

    def decode(self, raw: bytes, role: Role) -> str:
        """The text in a cell."""


class UnclosedQuoteError(DataError):
    """The row may go on in the next block."""


class RowReader:
    def __init__(self, source: Source, grammar: Grammar) -> None:
        self._source, self._grammar = source, grammar
        self._blocks = Blocks(source.file)
        self._types = ColumnTypes(source.specs)
        self._report = np.zeros(scan.REPORT_WORDS, np.int64)
        self._layout: Layout | None = None
        self._table = Table(np.empty(0, np.uint64), ())
        self._open: OpenEpisode | None = None

    def episodes(self) -> Iterator[Episode]:
        used = 0
        try:
            while self._blocks.advance(used):
                used = yield from self._read_block()
        except DataError as error:  # nothing after this point can be read
            self._damaged(error, 0)
        if self._open:
            yield self._open.finish()

    def _damaged(self, error: Exception, position: int) -> None:
        hint = " (the file ends within this line, so it may be cut)" if self._blocks.is_cut else ""
        self._source.damaged(f"{error}{hint}", *self._blocks.place(position), "line")

    def _read_block(self) -> Generator[Episode, None, int]:
        """Yields the episodes that end in the block, and returns how many of its bytes were used."""
        text = self._blocks.text
        start = self._grammar.begin(text, self._blocks.is_cut)
        while start < len(text):
            layout, problem, count, stop = self._layout, scan.MISFIT, 0, start
            if layout:
                problem = self._grammar.scan(self._table, start, layout.room, self._report)
                count, stop = self._report[[scan.ROWS, scan.NEXT_ROW]].tolist()
            fault, after = None, stop
            if problem:
                try:
                    after = self._adapt(stop)
                except (DataError, SpecError) as error:
                    fault = error
                if layout and self._layout is not layout and self._types.have_outgrown(layout.fields):
                    continue  # again from `start`, so that those rows get the wider types too
            if layout and count:
                yield from self._assemble(layout, count, start)
            if isinstance(fault, UnclosedQuoteError) and not self._blocks.is_last:
                return stop
            if fault:
                self._damaged(fault, stop)
                after = stop + len(line_at(text, stop))
            start = after
        return len(text)

    def _adapt(self, start: int) -> int:
        """Fits the layout to the row that the kernel stopped at, and returns where to go on."""
        row, end = self._grammar.row_at(start)
        if not row:
            return end
        fields = self._types.fields(row, self._rows_from(end))
        layout = Layout(fields, [spec.name for spec in self._layout.features] if self._layout else [])
        table = self._grammar.table(layout, row, start)
        if problem := self._grammar.scan(table, start, 1, self._report):
            if problem not in _PROBLEMS:
                raise DataError("the row is malformed; look for a stray quote or character")
            position, entry = self._report[[scan.PROBLEM_AT, scan.PROBLEM_ENTRY]].tolist()
            spec, text = fields[table.field_indices[entry]].spec, self._grammar.cell_at(position)
            raise DataError(f"{spec.name!r}: {text!r:.80} {_PROBLEMS[problem].format(type=spec.type_name)}")
        self._layout, self._table = layout, table
        self._types.accept(fields)
        return start

    def _rows_from(self, start: int) -> Iterator[list[Cells]]:
        for _ in range(_LOOK_AHEAD_ROWS):
            if start < len(self._blocks.text):
                try:
                    row, start = self._grammar.row_at(start)
                    yield row
                except DataError:
                    start += len(line_at(self._blocks.text, start))

    def _assemble(self, layout: Layout, count: int, start: int) -> Iterator[Episode]:
        spans = layout.spans[:count]
        spans[:, layout.absent_labels] = -1
        changes = np.unique(np.flatnonzero(spans[1:] != spans[:-1]) // spans.shape[1])
        bounds = [0, *(changes + 1).tolist(), count]
        for (first, stop), row in zip(pairwise(bounds), spans[bounds[:-1]].tolist(), strict=True):
            try:
                label, context = self._decoded(row[0], Role.EPISODE), self._decoded(row[1], Role.CONTEXT)
                texts = [self._decoded(span, Role.FEATURE).encode(errors="surrogatepass") for span in row[2:]]
                label, context = label.removesuffix(".0"), unmarked(context)
                if not label and row[0] >= 0:
                    raise DataError("'episode' is empty")
                if self._open is None or self._open.label != label or self._open.context != context:
                    if self._open:
                        yield self._open.finish()
                    self._open = OpenEpisode(label, context, layout)
                self._open.add(layout, first, stop, texts)
            except DataError as error:
                # The text that changed lies in the run's first row; the others repeat an earlier one's span.
                self._damaged(error, max(start, max(row) >> scan.SPAN_BITS))

    def _decoded(self, span: int, role: Role) -> str:
        if span < 0:
            return ""
        start, size = divmod(span, 1 << scan.SPAN_BITS)
        return self._grammar.decode(self._blocks.text[start : start + size], role)
