"""JSON Lines: one object a line, one line an event.

    {"episode":0,"context":"main","depth":[7,-1],"weight":"Infinity","reward":0.5}

JSON has no numbers for NaN and the infinities, so they are strings.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.jit.kernels import address_of
from tfutils.logging.columns.keys import escaped, feature_key, reward_key, written_shape
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import FormatWriter, Source
from tfutils.logging.formats.rows.parsing import cell_kernels as scan
from tfutils.logging.formats.rows.parsing.blocks import line_at, utf8
from tfutils.logging.formats.rows.parsing.column_types import Cells
from tfutils.logging.formats.rows.parsing.json_kernel import ELEMENT, scan_json_lines
from tfutils.logging.formats.rows.parsing.layout import MAX_CELLS, EntryTable, Layout, bracketed, check_width
from tfutils.logging.formats.rows.parsing.reading import read_rows
from tfutils.logging.formats.rows.printing import RowPrinter, placeholder, printed_specs
from tfutils.logging.io.encodings import head_as_utf8
from tfutils.specs.tensor_spec import MAX_RANK

_ELEMENT = bytes([ELEMENT])
_STRING = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?')
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NON_FINITE = ("NaN", "-NaN", "Infinity", "-Infinity")
_SCALAR = re.compile(rb'"[^"\r\n]*"?|[^,\]}\r\n]*')


class _Number(str):
    """A number, as it was spelled."""


class _Object(tuple[tuple[str, Any], ...]):
    """An object's pairs, repeats included."""


_parse = json.JSONDecoder(
    object_pairs_hook=_Object, parse_float=_Number, parse_int=_Number, parse_constant=_Number
).decode


def sniff(head: bytes) -> bool:
    return re.match(rb'\s*(\[\s*)?\{\s*"', head_as_utf8(head)) is not None


def read(source: Source) -> Iterator[Episode]:
    return read_rows(source, _Grammar)


class _Grammar:
    def begin(self, text: bytes, is_cut: bool) -> int:
        self._text = text
        return 0

    def row_at(self, start: int) -> tuple[list[Cells], int]:
        line = line_at(self._text, start)
        if line.isspace():
            return [], start + len(line)
        if line.lstrip().startswith(b"[") or line.strip() == b"{":
            raise DataError("JSON Lines has one whole object on each line, with no array around them")
        if line.count(b",") > MAX_CELLS:  # parsing so many would take seconds
            check_width(_STRING.sub(b"", line).count(b",") + 1)
        row = _parsed(line.rstrip())
        if not isinstance(row, _Object) or not row:
            raise DataError(f"expected an object of features, not {line.strip()!r:.80}")
        return [_cells(key, value) for key, value in row], start + len(line)

    def table(self, layout: Layout, row: list[Cells], start: int) -> EntryTable:
        # The kernel compares keys as the file spells them, escapes and all.
        keys = [match[1] for match in _STRING.finditer(line_at(self._text, start)) if match[2]]
        parts = [key + bracketed(cells.shape, _ELEMENT) + b"\0" for key, cells in zip(keys, row, strict=True)]
        texts, entries = b"".join(parts), layout.entries()
        entries[:, scan.KEY] = address_of(texts) + np.cumsum([0, *map(len, parts[:-1])])
        entries[:, scan.KEY_SIZE] = [len(key) for key in keys]
        entries[:, scan.PATTERN] = entries[:, scan.KEY] + entries[:, scan.KEY_SIZE]
        return EntryTable(entries, range(len(row)), texts)

    def scan(self, table: EntryTable, start: int, room: int, report: NDArray[np.int64]) -> int:
        text, entries = self._text, table.entries
        return scan_json_lines(text, start, len(text), entries, len(entries), room, report)

    def cell_at(self, start: int) -> str:
        return next(_SCALAR.finditer(self._text, start))[0].decode(errors="replace").strip('"')

    def decode(self, raw: bytes, is_label: bool) -> str:
        if raw.isdigit() and is_label:
            return raw.decode()
        value = utf8(raw[1:-1]) if raw[0] == scan.QUOTE and b"\\" not in raw else _parsed(raw)
        if type(value) is str:
            return value
        if is_label and (value is None or isinstance(value, _Number)):
            return str(value or "")
        raise DataError(f"expected a string, as in this column's other rows or its spec, not {utf8(raw):.80}")


def _parsed(raw: bytes) -> Any:
    try:
        return _parse(utf8(raw))
    except json.JSONDecodeError as error:
        excerpt = error.doc[max(0, error.pos - 20) : error.pos + 20]
        raise DataError(f"not valid JSON near {excerpt!r}: {error.msg}, column {error.colno}") from None
    except RecursionError:
        raise DataError("the JSON is nested too deeply") from None


def _cells(key: str, value: Any) -> Cells:
    shape: list[int] = []
    items = [value]
    while any(isinstance(item, list) for item in items):
        sizes = {len(item) if isinstance(item, list) else 0 for item in items}
        if len(sizes) > 1 or sizes == {0} or len(shape) == MAX_RANK:
            raise DataError(f"{key!r:.80} is not a regular array: it is empty, ragged or too deep")
        shape += sizes
        items = [element for item in items for element in item]
    if any(isinstance(item, _Object) for item in items):
        raise DataError(f"{key!r:.80} holds an object; a feature is a number or an array of numbers")
    # Only a null is empty: "" is a string.
    texts = ["" if item is None else str(item) or '""' for item in items]
    if any(type(item) is not str or item in _NON_FINITE for item in items if item is not None):
        return Cells(key, tuple(shape), texts, looks_numeric=True)
    return Cells(
        key, tuple(shape), texts, None if all(map(_NUMBER.fullmatch, filter(None, texts))) else False
    )


class Writer(FormatWriter):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._printer = RowPrinter(file, _quoted, quotes_words=True)
        self._count = 0

    def write(self, episode: Episode) -> None:
        if not self._printer.fits(episode):
            self._printer.change_to(episode, _template(episode))
        opening = b'{"episode":%d,"context":%b' % (self._count, _quoted(escaped(episode.context)))
        self._printer.print(episode, opening, b"}\n")
        self._count += 1

    def flush(self) -> None:
        self._printer.flush()


def _quoted(text: str) -> bytes:
    return json.dumps(text).encode()


def _template(episode: Episode) -> bytes:
    keys = [*map(feature_key, episode.keys()), reward_key(episode.reward_name)]
    return b"".join(
        b",%b:%b" % (_quoted(key), bracketed(written_shape(spec.shape), placeholder(spec)))
        for key, spec in zip(keys, printed_specs(episode, "JSON Lines"), strict=False)
    )
