"""CSV: a header, then one row an event and one column an element.

    episode,depth[0],depth[1],reward,"context"
    0,7,-1,0.5,"main"

The context comes last and is always in quotes, so that a file cut anywhere within a row shows it.
"""

import csv
import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError
from tfutils.logging.columns.keys import (
    Tensor,
    element_names,
    escaped,
    feature_key,
    marked,
    reward_key,
    unmarked,
)
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_LINE_BYTES, FormatWriter, Source
from tfutils.logging.formats.rows.names import FixedColumns
from tfutils.logging.formats.rows.parsing import cell_kernels as scan
from tfutils.logging.formats.rows.parsing.blocks import utf8
from tfutils.logging.formats.rows.parsing.column_types import Cells
from tfutils.logging.formats.rows.parsing.csv_header import HeaderRow, find_header, split_row, tensors_of
from tfutils.logging.formats.rows.parsing.csv_kernel import scan_csv
from tfutils.logging.formats.rows.parsing.layout import EntryTable, Layout
from tfutils.logging.formats.rows.parsing.reading import read_rows
from tfutils.logging.formats.rows.printing import RowPrinter, placeholder, printed_specs
from tfutils.logging.io.encodings import head_as_utf8

# A spreadsheet leaves a cell alone if it starts like a word or a path, has nothing that another locale splits
# cells at, and is not a truth value or a date. The words are also those that pandas reads as missing.
_STAYS_TEXT = re.compile(r'(?:[^\W\d]|\.{0,2}/)[^;"\x00-\x1f\x7f-\x9f]*(?<!\s)')
_IS_CONVERTED = re.compile(
    r"true|false|nan|inf|infinity|n/?a|null|none"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[-/. ]*[0-9][-/.,0-9 ]*",
    re.IGNORECASE,
)
# Where commas do not separate cells, they may be the decimal mark. The kernel is shown text with points.
_FOR_KERNEL = {b".": None, b",": bytes.maketrans(b".,", b",."), b"": bytes.maketrans(b".\0", b"\0.")}
_FRACTION = re.compile(
    rb'(?:^|[;\t|\r\n]) *"?[-+]?([0-9]*)([.,])([0-9]+(?:[eE][-+]?[0-9]+)?)(?="? *[;\t|\r\n])'
)
# Also $5, 12% and 1,234: they are numbers gone wrong rather than remarks.
_LIKE_A_NUMBER = re.compile(r"\W*(\d|(nan|inf|infinity|true|false)\s*$)", re.IGNORECASE)
_LIKE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def sniff(head: bytes) -> bool:
    if re.match(rb'episode,[^\n]*(,"context"\n|$)', head):  # ours, perhaps with a header longer than the head
        return True
    header = find_header(head_as_utf8(head) + b"\n")
    return header is not None and header.has_names and header.has_numbers_below


def read(source: Source) -> Iterator[Episode]:
    return read_rows(source, _Grammar)


class _Grammar:
    def __init__(self) -> None:
        self._header = HeaderRow(",", [], 0, False, False)
        self._tensors: list[Tensor] = []
        self._decimal_mark = b""  # not known yet
        self._text = b""

    def begin(self, text: bytes, is_cut: bool) -> int:
        start = 0
        if not self._tensors:
            header = find_header(text)
            if header is None and re.fullmatch(rb"[\s,;]*", text):
                return len(text)
            if header is None or is_cut:
                split_row(text, 0, ",")  # raises the cause, if it is in the first row
                raise DataError("there is no whole header row")
            self._header, self._tensors, start = header, tensors_of(header), header.end
        elif is_cut and text.endswith(b",\n") and self._text.endswith(b'"\n'):
            raise DataError("the context is missing")
        self._text = text
        self._decimal_mark = self._decimal_mark or self._mark_in(text)
        fallback = b"" if self._header.delimiter == ";" else b"."
        swaps = _FOR_KERNEL[self._decimal_mark or fallback]
        self._scanned = text.translate(swaps) if swaps else text
        return start

    def _mark_in(self, text: bytes) -> bytes:
        """The mark of the first fraction that cannot be a whole number in groups of thousands."""
        if self._header.delimiter == ",":
            return b"."
        for match in _FRACTION.finditer(text) if re.search(rb"[.,][0-9]", text) else ():
            if not _LIKE_THOUSANDS.fullmatch(b"".join(match.groups()).decode()):
                return match[2]
        return b""

    def row_at(self, start: int) -> tuple[list[Cells], int]:
        names = self._header.cells
        cells, end = split_row(self._text, start, self._header.delimiter)
        if not cells and not (len(names) == 1 and b'"' in self._text[start:end]):
            return [], end
        if cells == names:
            raise DataError("the header is repeated; give the files one by one instead of joining them")
        if (
            len(cells) > len(names)
            or self._text.count(self._header.delimiter.encode(), start, end) < len(names) - 1
        ):
            raise DataError(
                f"the row has {len(cells)} cell(s), but the header has {len(names)}: {names!r:.80}"
            )
        cells += [""] * (len(names) - len(cells))
        for column, (name, cell) in enumerate(zip(names, cells, strict=True)):
            if cell and not name and (column or not re.fullmatch("[0-9]+", cell)):
                raise DataError(f"column {column + 1} has the value {cell!r:.80}, but no name in the header")
        if self._decimal_mark == b",":
            cells = [cell.replace(",", ".") for cell in cells]
        tensors = ((key, shape, [cells[at] for at in columns]) for key, shape, columns in self._tensors)
        row = [
            Cells(key, shape, texts, any(map(_LIKE_A_NUMBER.match, texts)) if any(texts) else None)
            for key, shape, texts in tensors
        ]
        return row, end

    def table(self, layout: Layout, row: list[Cells], start: int) -> EntryTable:
        entries = np.zeros((len(self._header.cells), scan.ENTRY_WORDS), np.uint64)
        entries[:, scan.KIND] = scan.EMPTY
        entries[0, scan.KIND] = scan.ROW_NUMBER  # if it has no name, as from pandas or R
        columns, fields, elements = np.array(
            [
                (column, field, element)
                for field, tensor in enumerate(self._tensors)
                for element, column in enumerate(tensor.columns)
            ]
        ).T
        entries[columns] = layout.entries()[fields]
        entries[columns, scan.PLACE] += entries[columns, scan.SIZE] * elements.astype(np.uint64)
        field_indices = np.zeros(len(entries), int)
        field_indices[columns] = fields
        all_floats = all(field.spec.dtype.kind == "f" for field in layout.fields)
        return EntryTable(entries, field_indices.tolist(), all_floats=all_floats)

    def scan(self, table: EntryTable, start: int, room: int, report: NDArray[np.int64]) -> int:
        text, entries, delimiter = self._scanned, table.entries, ord(self._header.delimiter)
        return scan_csv(
            text, start, len(text), entries, len(entries), room, report, delimiter, table.all_floats
        )

    def cell_at(self, start: int) -> str:
        cells, _ = split_row(self._text, start, self._header.delimiter)
        cell = cells[0].encode("latin-1").decode(errors="replace") if cells else ""
        if not self._decimal_mark and _LIKE_THOUSANDS.fullmatch(cell):
            raise DataError(
                f"{cell!r} could be a fraction or a number in the thousands; "
                "save the file with commas between cells, decimal points, and no thousands separators"
            )
        return cell

    def decode(self, raw: bytes, is_label: bool) -> str:
        if raw and raw[0] == scan.QUOTE:
            text = utf8(raw[1:-1])
            if '"' in text:
                text = text.replace('""', '"')
        else:
            text = utf8(raw.rstrip(b" \t"))
        return text if is_label else unmarked(text)


class Writer(FormatWriter):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._columns: FixedColumns | None = None
        self._printer = RowPrinter(file, _quoted_string, quotes_words=False)
        self._count = 0

    def write(self, episode: Episode) -> None:
        closing = b",%b\n" % (_quoted_string(episode.context) if episode.context else b'""')
        columns, header = self._columns, b""
        if columns is None:
            columns, header = FixedColumns(episode, "CSV", same_types=False), _header_row(episode)
        if header or not self._printer.fits(episode):
            episode = columns.arranged(episode)
            cells = (
                (b"," + placeholder(spec)) * spec.element_count for spec in printed_specs(episode, "CSV")
            )
            self._printer.change_to(episode, b"".join(cells))
        self._printer.print(episode, b"%d" % self._count, closing, header)
        self._columns = columns
        self._count += 1

    def flush(self) -> None:
        self._printer.flush()


def _header_row(episode: Episode) -> bytes:
    keys = [
        feature_key(name) if _stays_text(name) and not name.endswith("]") else marked(name)
        for name in episode
    ]
    specs = printed_specs(episode, "CSV")
    pairs = list(zip([*keys, reward_key(episode.reward_name)], specs, strict=False))
    if (
        sum((len(key.encode()) + 3 + 8 * len(spec.shape)) * spec.element_count for key, spec in pairs)
        > MAX_LINE_BYTES
    ):
        raise LogFormatError(f"the header would be longer than the limit of {MAX_LINE_BYTES} bytes")
    cells = [_checked_cell(name) for key, spec in pairs for name in element_names(key, spec.shape)]
    return b",".join(
        [b"episode", *(b'"%b"' % cell if b"," in cell else cell for cell in cells), b'"context"\n']
    )


def _quoted_string(text: str) -> bytes:
    return b'"%b"' % _checked_cell(escaped(text) if _stays_text(text) else marked(text))


def _stays_text(name: str) -> bool:
    return bool(
        _STAYS_TEXT.fullmatch(name) and not _IS_CONVERTED.fullmatch(name) and not _LIKE_A_NUMBER.match(name)
    )


def _checked_cell(text: str) -> bytes:
    if len(cell := text.encode()) > csv.field_size_limit():
        raise LogFormatError(f"{text!r:.80} is too long for CSV; the limit is {csv.field_size_limit()} bytes")
    return cell
