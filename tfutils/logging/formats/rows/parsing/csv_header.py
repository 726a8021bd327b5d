"""The top of a CSV file: its delimiter, any title above the header, and the tensors that the header names."""

import contextlib
import csv
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from tfutils.errors import DataError
from tfutils.logging.columns.keys import Tensor, tensors_named
from tfutils.logging.formats.rows.parsing.blocks import LINE, UnclosedQuoteError, utf8
from tfutils.logging.formats.rows.parsing.column_types import is_value
from tfutils.logging.formats.rows.parsing.layout import check_width

_DELIMITERS = ",;\t|"
_TOP_BYTES = 1 << 18  # more than a title and the first name take
_SAMPLED_ROWS = 40
_SAMPLED_BYTES = 1 << 11


class HeaderRow(NamedTuple):
    delimiter: str
    cells: list[str]
    end: int
    has_names: bool
    has_numbers_below: bool


def _rows_from(text: bytes, start: int, delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each row, in Latin-1 and without empty cells at its end; and where it ends. It ends by raising."""
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in LINE.finditer(text, start):
            end = line.end()
            yield line[0].decode("latin-1")
        raise UnclosedQuoteError("a quote is never closed")

    try:
        for row in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            check_width(len(row))
            cells = [cell.strip(" \t") for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield cells, end
    except csv.Error as error:
        raise DataError(f"not valid CSV: {error}") from None


def split_row(text: bytes, start: int, delimiter: str) -> tuple[list[str], int]:
    return next(_rows_from(text, start, delimiter))


def find_header(text: bytes) -> HeaderRow | None:
    """By the delimiter that makes most sense of the text. None if there are only blank rows."""
    delimiters = [item for item in _DELIMITERS if item == "," or text.find(ord(item), 0, _TOP_BYTES) >= 0]
    found = [header for delimiter in delimiters if (header := _header_with(text, delimiter))]
    return max(
        found, key=lambda item: (item.has_names, item.has_numbers_below, len(item.cells)), default=None
    )


def tensors_of(header: HeaderRow) -> list[Tensor]:
    """`depth[0]` and `depth[1]` are one tensor. A column without a name is in none."""
    if not header.has_names:
        raise DataError(f"the first row must name the columns, but it has numbers: {header.cells!r:.80}")
    return tensors_named(utf8(cell.encode("latin-1")) for cell in header.cells)


def _header_with(text: bytes, delimiter: str) -> HeaderRow | None:
    rows = _sample(text, delimiter)
    if not rows:
        return None
    width = statistics.median_high(len(cells) for cells, _ in rows[-_SAMPLED_ROWS // 2 :])
    # Titles are much narrower than the table, or are comments above a row of names.
    for (cells, end), (below, _) in zip(rows, [*rows[1:], ([], 0)], strict=True):
        is_comment = cells[0].startswith(("#", "sep=")) and below and not any(map(_is_data, below))
        if len(cells) * 2 > width and not is_comment:
            has_numbers = len(below) <= len(cells) and any(map(_is_data, below))
            has_names = not any(_is_data(cell) for cell in cells if not cell.endswith("]"))
            return HeaderRow(delimiter, cells, end, has_names, has_numbers)
    return None


def _sample(text: bytes, delimiter: str) -> list[tuple[list[str], int]]:
    rows = []
    with contextlib.suppress(DataError):
        for cells, end in _rows_from(text, 0, delimiter):
            if cells:
                rows.append((cells, end))
            if len(rows) == _SAMPLED_ROWS or (len(rows) >= 8 and end >= _SAMPLED_BYTES):
                break
    return rows


def _is_data(cell: str) -> bool:
    return is_value(cell.replace(",", "."))
