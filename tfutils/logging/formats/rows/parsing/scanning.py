"""One pass over rows of text.

A kernel reads the rows. Python looks only at those that the kernel stops at, to learn their columns and types
or to say what is wrong with them.
"""

from collections import deque
from collections.abc import Generator, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.logging.episode import Episode
from tfutils.logging.formats.rows.parsing import cell_kernels as scan
from tfutils.logging.formats.rows.parsing.assembly import Assembler
from tfutils.logging.formats.rows.parsing.blocks import Blocks, UnclosedQuoteError, line_at
from tfutils.logging.formats.rows.parsing.column_types import Cells, ColumnTypes, is_value
from tfutils.logging.formats.rows.parsing.layout import EntryTable, Field, Layout

_LOOK_AHEAD_ROWS = 20
_RECENT_LAYOUTS = 8  # kept for files that switch between a few sets of columns
_AMBIGUOUS_BLANK = (
    "the row is empty and every column holds floats, so it may be a row of NaNs; "
    "delete it, or write NaN in its cells"
)
_PROBLEMS = {
    scan.MISSING: "is null or empty, which only a column of floats may be, and this one is {type}",
    scan.NOT_A_NUMBER: "is not a plain number such as -1234.5, NaN or Infinity",
    scan.FRACTION: "is not an integer ({type})",
    scan.OUT_OF_RANGE: "is out of range for {type}",
    scan.ROUNDED: "may have been rounded, as spreadsheets do to long integers; write all its digits",
    scan.INEXACT: "would be rounded as a double",
}


class Grammar(Protocol):
    """What differs between JSON Lines and CSV. A fault in a row is a `DataError`."""

    def begin(self, text: bytes, is_cut: bool) -> int:
        """Takes the next block of whole lines, and returns where its rows start."""

    def row_at(self, start: int) -> tuple[list[Cells], int]:
        """The next row's columns, none if it is blank, and its end."""

    def table(self, layout: Layout, row: list[Cells], start: int) -> EntryTable:
        """The kernel's table for rows like this one."""

    def scan(self, table: EntryTable, start: int, room: int, report: NDArray[np.int64]) -> int:
        """Runs the kernel."""

    def cell_at(self, start: int) -> str:
        """The cell that starts here, for a message."""

    def decode(self, raw: bytes, is_label: bool) -> str:
        """The text in a cell. A label is an episode or a context."""


class Damage(NamedTuple):
    problem: str
    line: int
    offset: int


class RowReader:
    def __init__(
        self, chunks: Iterator[bytes], grammar: Grammar, types: ColumnTypes, *, skips_damage: bool
    ) -> None:
        self._blocks = Blocks(chunks)
        self._grammar, self._types, self._skips_damage = grammar, types, skips_damage
        self._assembler: Assembler | None = Assembler(grammar.decode)
        self._report = np.zeros(scan.REPORT_WORDS, np.int64)
        self._recent: deque[tuple[Layout, EntryTable]] = deque(maxlen=_RECENT_LAYOUTS)
        self._layout: Layout | None = None
        self._blank: Damage | None = None  # counts only if data follows
        self._table = EntryTable(np.empty(0, np.uint64), ())

    @property
    def offset(self) -> int:
        """About how much of the file has been read."""
        return self._blocks.offset

    @property
    def byte_count(self) -> int:
        """The size of the values that have been read."""
        return self._assembler.byte_count if self._assembler else 0

    @property
    def is_at_end(self) -> bool:
        return self._blocks.is_last

    def read(self) -> Iterator[list[Episode] | Damage]:
        for item in filter(None, self._read_blocks()):
            yield item
            if type(item) is Damage and not self._skips_damage:
                return

    def learn_types(self) -> None:
        """Goes through the file for the sake of the `ColumnTypes` alone."""
        self._assembler = None
        for _ in self.read():
            pass

    def _read_blocks(self) -> Iterator[list[Episode] | Damage]:
        used = 0
        try:
            while self._blocks.advance(used):
                used = yield from self._read_block()
        except DataError as error:  # nothing after this point can be read
            yield self._damage(error, 0)
        if self._assembler:
            yield self._assembler.finish()

    def _damage(self, error: Exception | str, position: int) -> Damage:
        hint = " (the file ends within this line, so it may be cut)" if self._blocks.is_cut else ""
        return Damage(f"{error}{hint}", *self._blocks.place(position))

    def _read_block(self) -> Generator[list[Episode] | Damage, None, int]:
        """Returns how many of the block's bytes were used."""
        text = self._blocks.text
        start = self._grammar.begin(text, self._blocks.is_cut)
        while start < len(text):
            if layout := self._layout:
                problem = self._grammar.scan(self._table, start, layout.room, self._report)
                count, stop = self._report[[scan.ROWS, scan.NEXT_ROW]].tolist()
                if count and self._blank:
                    yield self._blank
                    self._blank = None
                for item in self._assembler.add(layout, count, text) if count and self._assembler else ():
                    yield self._damage(item[0], max(start, item[1])) if isinstance(item, tuple) else item
                start = stop
                if not problem:
                    continue
            try:
                start = self._adapt(start)
            except (DataError, SpecError) as error:
                if isinstance(error, UnclosedQuoteError) and not self._blocks.is_last:
                    return start
                yield self._damage(error, start)
                start += len(line_at(text, start))
        return len(text)

    def _adapt(self, start: int) -> int:
        """Fits the layout to the row that the kernel stopped at, and returns where to go on."""
        for layout, table in self._recent:
            if layout is not self._layout and not self._grammar.scan(table, start, 1, self._report):
                self._layout, self._table = layout, table
                return start
        row, end = self._grammar.row_at(start)
        if not row:
            if self._table.all_floats and not self._blank:
                self._blank = self._damage(_AMBIGUOUS_BLANK, start)
            return end
        fields = self._types.fields(row, self._rows_from(end))
        layout = Layout(fields, self._types.feature_order(fields))
        table = self._grammar.table(layout, row, start)
        if problem := self._grammar.scan(table, start, 1, self._report):
            if problem not in _PROBLEMS:
                raise DataError("the row is malformed; look for a stray quote or character")
            position, entry = self._report[[scan.PROBLEM_AT, scan.PROBLEM_ENTRY]].tolist()
            raise _cell_error(problem, fields[table.field_indices[entry]], self._grammar.cell_at(position))
        self._layout, self._table = layout, table
        if self._types.accept(fields):
            self._recent.clear()
        self._recent.appendleft((layout, table))
        return start

    def _rows_from(self, start: int) -> Iterator[list[Cells]]:
        for _ in range(_LOOK_AHEAD_ROWS):
            if start < len(self._blocks.text):
                try:
                    row, start = self._grammar.row_at(start)
                    yield row
                except DataError:
                    start += len(line_at(self._blocks.text, start))


def _cell_error(problem: int, field: Field, cell: str) -> DataError:
    name = f"{field.spec.name!r:.80}"
    if problem != scan.MISSING:
        name += f": {cell!r:.80}"
        problem = problem if is_value(cell.replace(",", ".")) else scan.NOT_A_NUMBER
    hint = "; its type was guessed, so a spec may help" if field.is_guessed else ""
    return DataError(f"{name} {_PROBLEMS[problem].format(type=field.spec.type_name)}{hint}")
