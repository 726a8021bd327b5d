"""WebAssembly. Each function and each data segment is taken as a section, as a linker takes it."""

import re
from bisect import bisect_right

from tfutils.llvm.linking.formats.binary import (
    CODE,
    CONSTANTS,
    OTHER,
    Binding,
    Layout,
    Reference,
    Section,
    Symbol,
    block,
    label,
    number,
    records,
    relocation_blocks,
)

_HEADER = re.compile(r"^    Type: (\w+) .*\n    Size: (\d+)\n    Offset: (\d+)", re.MULTILINE)
_SEGMENT_NAME = re.compile(r"Segment {\n(?: +Name: (.*))?")
_CONSTRUCTOR = re.compile(r"^ +(\d+) \(priority=", re.MULTILINE)
_PASSIVE, _END = 1, 0x0B


def read(listing: str, content: bytes) -> tuple[list[Section], list[Symbol]]:
    table = block(listing, "Sections")
    pieces: dict[str, list[Section]] = {"CODE": [], "DATA": []}
    starts, others = {}, []
    for kind, size, offset in _HEADER.findall(table):
        starts[kind] = int(offset)
        if kind == "CODE":
            pieces[kind] = _functions(content, int(offset))
        elif kind == "DATA":
            pieces[kind] = _segments(content, int(offset), _SEGMENT_NAME.findall(table))
        elif kind != "CUSTOM":
            others.append(Section(kind, int(size), OTHER))

    entries = records(block(listing, "Symbols"), "Symbol")
    symbols = _symbols(entries, pieces["CODE"], pieces["DATA"])
    for index in _CONSTRUCTOR.findall(table):
        symbols[int(index)].kept = True

    named = {symbol.name: symbol for symbol in symbols}
    for heading, text in relocation_blocks(listing):
        kind = heading.split()[1]
        positions = [piece.position for piece in pieces.get(kind, ())]
        for entry in records(text, "Relocation") if positions else ():
            position = starts[kind] + number(entry["Offset"])
            piece = pieces[kind][bisect_right(positions, position) - 1]
            if "Symbol" in entry:
                piece.references.append(Reference(position - piece.position, named[entry["Symbol"]]))
    return [*pieces["CODE"], *pieces["DATA"], *others], symbols


def _leb128(content: bytes, position: int) -> tuple[int, int]:
    """The number there, and the position after it."""
    value = shift = 0
    while True:
        byte = content[position]
        value, shift, position = value | (byte & 0x7F) << shift, shift + 7, position + 1
        if byte < 0x80:
            return value, position


def _functions(content: bytes, start: int) -> list[Section]:
    count, position = _leb128(content, start)
    functions = []
    for _ in range(count):
        size, body = _leb128(content, position)
        functions.append(Section("CODE", body + size - position, CODE, position))
        position = body + size
    return functions


def _segments(content: bytes, start: int, names: list[str]) -> list[Section]:
    _, position = _leb128(content, start)
    segments = []
    for name in names:
        mode, position = _leb128(content, position)
        if mode != _PASSIVE:
            _, position = _leb128(content, position + 1)  # the operand of the address's first instruction
            position = content.index(_END, position) + 1
        size, position = _leb128(content, position)
        segments.append(Section(name, size, None, position))
        position += size
    return segments


def _symbols(
    entries: list[dict[str, str]], functions: list[Section], segments: list[Section]
) -> list[Symbol]:
    defined = [entry for entry in entries if "UNDEFINED" not in entry]
    indices = {number(entry["ElementIndex"]) for entry in defined if label(entry["Type"]) == "FUNCTION"}
    # Imports are numbered first. In a stripped file, nothing that is listed tells how many there are.
    bodies = dict(zip(sorted(indices), functions, strict=True)) if len(indices) == len(functions) else {}
    symbols = []
    for entry in entries:
        section = None
        if "UNDEFINED" not in entry and label(entry["Type"]) == "FUNCTION":
            section = bodies.get(number(entry["ElementIndex"]))
        elif "Segment" in entry and "ABSOLUTE" not in entry and segments:
            section = segments[number(entry["Segment"])]
            section.name = section.name or entry["Name"]  # a linked file names its segments by symbols
        binding = Binding.WEAK if "BINDING_WEAK" in entry else Binding.STRONG
        symbols.append(
            Symbol(
                entry["Name"],
                section,
                binding=Binding.LOCAL if "BINDING_LOCAL" in entry else binding,
                is_function=bool(section and section.part == CODE),
                hidden="VISIBILITY_HIDDEN" in entry,
                kept="NO_STRIP" in entry or "EXPORTED" in entry,
            )
        )
    for segment in segments:
        # Where the names are stripped, the constants are known by coming first.
        if segment.name.startswith(".rodata") or (segment is segments[0] and not segment.name):
            segment.part = CONSTANTS
        if segment.name.startswith(".rodata..L.str"):
            segment.layout, segment.entry_size = Layout.LITERALS, segment.size
    return symbols
