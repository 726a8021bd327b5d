"""Reads rows of text as episodes: a run of rows with the same `episode` and `context` is one.

A kernel reads the rows. Python looks only at those that the kernel stops at, to learn their columns and types
or to say what is wrong with them.
"""

import codecs
import json
import re
from collections.abc import Callable, Generator, Iterator
from functools import cache
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, SpecError
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_FEATURES, MAX_LINE_BYTES, Source
from tfutils.logging.rows import scan_kernels as scan
from tfutils.logging.rows.assembly import OpenEpisode
from tfutils.logging.rows.layout import (
    MAX_CELLS,
    STRING,
    Cells,
    Field,
    Layout,
    Table,
    cell_count,
    guessed_type,
)
from tfutils.logging.rows.names import LABELS, Meaning, Role, fitted_shape, meanings, unmarked
from tfutils.specs import TensorSpec

BLOCK_BYTES = 1 << 20
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)")
_LOOK_AHEAD_ROWS = 20
_LIKE_A_NUMBER = re.compile(r"\W*(\d|(nan|inf|infinity|true|false)\s*$)", re.IGNORECASE)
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


def line_at(text: bytes, start: int) -> bytes:
    return next(LINE.finditer(text, start))[0]


def utf8(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeError:
        raise DataError(f"{raw!r:.80} is not UTF-8; save the file in that encoding") from None


def as_utf8(head: bytes) -> bytes:
    """The start of a file, for sniffing."""
    return head.decode(json.detect_encoding(head), "replace").encode()


class RowReader:
    def __init__(self, source: Source, grammar: Grammar) -> None:
        self._source, self._grammar = source, grammar
        self._report = np.zeros(scan.REPORT_WORDS, np.int64)
        self._layout: Layout | None = None
        self._table = Table(np.empty(0, np.uint64), ())
        self._guesses: dict[tuple[Role, str, tuple[int, ...]], np.dtype[Any]] = {}
        self._open: OpenEpisode | None = None
        self._text = b""
        self._offset = 0  # of the block
        self._counted, self._line = 0, 1  # a position in the block, and its line

    def episodes(self) -> Iterator[Episode]:
        try:
            yield from self._read_blocks()
        except (DataError, UnicodeError) as error:  # nothing after this point can be read
            if self._open and self._source.on_damage:
                yield self._open.finish()
            raise self._source.error(str(error), *self._place(self._counted), "line") from None
        if self._open:
            yield self._open.finish()

    def _read_blocks(self) -> Iterator[Episode]:
        file: Any = self._source.file
        data = file.read(BLOCK_BYTES)
        encoding = json.detect_encoding(data)
        if encoding == "utf-8-sig":
            data, self._offset = data[3:], 3
        decode = None if encoding.startswith("utf-8") else codecs.getincrementaldecoder(encoding)().decode
        rest = b""
        while data or rest:
            is_last = not data
            text = rest + (decode(data, is_last).encode() if decode else data)
            is_cut = is_last and not text.endswith((b"\n", b"\r"))
            # A last \r waits for the \n that may follow it.
            end = len(text) if is_last else text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
            self._text = text[:end] + b"\n" * is_cut
            used = (yield from self._read_block(is_last, is_cut)) if end else 0
            self._place(used)
            self._offset, self._counted, rest = self._offset + used, 0, text[used:]
            if len(rest) > MAX_LINE_BYTES:
                raise DataError(f"the row is longer than the limit of {MAX_LINE_BYTES} bytes")
            data = b"" if is_last else file.read(BLOCK_BYTES)

    def _read_block(self, is_last: bool, is_cut: bool) -> Generator[Episode, None, int]:
        """Yields the episodes that end in the block, and returns how many of its bytes were used."""
        start = self._grammar.begin(self._text, is_cut)
        while start < len(self._text):
            layout, problem, count, stop = self._layout, scan.MISFIT, 0, start
            if layout:
                problem = self._grammar.scan(self._table, start, layout.room, self._report)
                count, stop = self._report[: scan.NEXT_ROW + 1].tolist()
            fault, after = None, stop
            if problem:
                try:
                    after = self._adapt(stop)
                except (DataError, SpecError) as error:
                    fault = error
                if layout and self._layout is not layout and self._has_outgrown(layout):
                    continue  # again from `start`, so that those rows get the wider types too
            if layout and count:
                yield from self._assemble(layout, count, start)
            if isinstance(fault, UnclosedQuoteError) and not is_last:
                return stop
            if fault:
                hint = " (the file ends within this line, so it may be cut)" if is_cut else ""
                self._source.damaged(f"{fault}{hint}", *self._place(stop), "line")
                after = stop + len(line_at(self._text, stop))
            start = after
        return len(self._text)

    def _adapt(self, start: int) -> int:
        """Fits the layout to the row that the kernel stopped at, and returns where to go on."""
        row, end = self._grammar.row_at(start)
        if not row:
            return end
        if len(row) > MAX_FEATURES or cell_count(row) > MAX_CELLS + 2:
            raise DataError(f"a row may have at most {MAX_FEATURES} features and {MAX_CELLS} numbers")
        found = meanings([cells.key for cells in row], self._source.specs)
        numeric_ahead = cache(lambda: self._numeric_keys_from(end))
        fields = [self._field(*pair, numeric_ahead) for pair in zip(found, row, strict=True)]
        layout = Layout(fields, [spec.name for spec in self._layout.features] if self._layout else [])
        table = self._grammar.table(layout, row, start)
        if problem := self._grammar.scan(table, start, 1, self._report):
            if problem not in _PROBLEMS:
                raise DataError("the row is malformed; look for a stray quote or a ragged array")
            position, entry = self._report[[scan.PROBLEM_AT, scan.PROBLEM_ENTRY]].tolist()
            spec, text = fields[table.field_indices[entry]].spec, self._grammar.cell_at(position)
            raise DataError(f"{spec.name!r}: {text!r:.80} {_PROBLEMS[problem].format(type=spec.type_name)}")
        self._layout, self._table = layout, table
        self._guesses |= {field.identity: field.spec.dtype for field in fields if field.is_guessed}
        return start

    def _field(self, meaning: Meaning, cells: Cells, numeric_ahead: Callable[[], set[str]]) -> Field:
        role, name, spec = meaning
        if role in LABELS:
            if cells.shape:
                raise DataError(
                    f"{cells.key!r} tells episodes apart; call a feature of that name 'name:{name}'"
                )
            return Field(role, TensorSpec(name, STRING, ()), False)
        shape = fitted_shape(cells.shape, spec)
        if spec:
            if role is Role.REWARD and spec.dtype == STRING:
                raise DataError(f"{name!r} is the reward, so it cannot be a string")
            return Field(role, spec, False)
        earlier = self._guesses.get((role, name, shape))
        if earlier is None:
            is_text = role is Role.FEATURE and not _is_numeric(cells) and cells.key not in numeric_ahead()
        else:
            is_text = earlier == STRING
        dtype = STRING if is_text else guessed_type(cells.texts, earlier)
        return Field(role, TensorSpec(name, dtype, shape), True)

    def _numeric_keys_from(self, start: int) -> set[str]:
        """Tells a column of remarks from a column of numbers whose first cell is bad."""
        keys: set[str] = set()
        for _ in range(_LOOK_AHEAD_ROWS):
            if start < len(self._text):
                try:
                    row, start = self._grammar.row_at(start)
                    keys.update(cells.key for cells in row if _is_numeric(cells))
                except DataError:
                    start += len(line_at(self._text, start))
        return keys

    def _has_outgrown(self, layout: Layout) -> bool:
        return any(
            field.is_guessed and field.spec.dtype != self._guesses[field.identity] for field in layout.fields
        )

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
                position = max(start, max(row) >> scan.SPAN_BITS)
                self._source.damaged(str(error), *self._place(position), "line")

    def _decoded(self, span: int, role: Role) -> str:
        if span < 0:
            return ""
        start, size = divmod(span, 1 << scan.SPAN_BITS)
        return self._grammar.decode(self._text[start : start + size], role)

    def _place(self, position: int) -> tuple[int, int]:
        """The line and the offset in the file. Positions come in order, so each byte is counted once."""
        if position > self._counted:
            passed = np.frombuffer(self._text, np.uint8)[self._counted : position]
            self._line += int(np.count_nonzero(passed == ord("\n" if b"\n" in self._text else "\r")))
            self._counted = position
        return self._line, self._offset + position


def _is_numeric(cells: Cells) -> bool:
    return any(text is None or _LIKE_A_NUMBER.match(text) for text in cells.texts)
