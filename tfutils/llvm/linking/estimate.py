"""The size that objects would link to, for when no link is known.

As a linker with `--gc-sections` does, this cuts sections into pieces, takes one definition of each
name, and keeps the pieces that can be reached from the roots. No linker is run, so the objects need
not fit together.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfutils.llvm.linking.formats.binary import CODE, OTHER, Binary, Binding, Layout, Section, Symbol
from tfutils.llvm.linking.formats.elf import (
    CALL_STUB,
    DYNAMIC_RELOCATION,
    DYNAMIC_SYMBOL,
    FRAME_INDEX_ENTRY,
    frame_records,
)
from tfutils.llvm.linking.formats.reading import read_binary
from tfutils.llvm.linking.sizes import Size, function_bodies, summed
from tfutils.llvm.linking.tools import Run

_MAINS = {"main", "_main", "wmain", "WinMain", "wWinMain", "__main_argc_argv", "__main_void"}


@dataclass(eq=False, slots=True)
class _Piece:
    section: Section
    start: int
    size: int
    merge_key: object = None  # pieces with one key are stored once
    needs: list[_Piece] = field(default_factory=list)


def estimate(objects: Sequence[Path], compiler: str, run: Run) -> Size:
    """Objects for different targets count as different programs."""
    programs = defaultdict(list)
    for binary in (read_binary(path, compiler, run, references=True) for path in objects):
        programs[binary.target].append(binary)
    pieces: list[tuple[str | None, int]] = []
    bodies: list[tuple[Symbol, int]] = []
    for target, binaries in programs.items():
        link = _Link(binaries)
        pieces += link.stored_pieces()
        if target.startswith("elf64"):
            pieces += link.dynamic_tables()
        bodies += (body for binary in binaries for body in function_bodies(binary) if link.keeps(body[0]))
    return summed(pieces, bodies)


class _Link:
    def __init__(self, binaries: list[Binary]) -> None:
        self._binaries = binaries
        self._pieces = {section: pieces for binary in binaries for section, pieces in _cut(binary)}
        self._starts = {section: [piece.start for piece in found] for section, found in self._pieces.items()}
        symbols = [symbol for binary in binaries for symbol in _globals(binary)]
        self._definitions: dict[str, Symbol] = {}
        for symbol in sorted(symbols, key=lambda symbol: symbol.binding):
            self._definitions.setdefault(symbol.name, symbol)
        # Only code for a shared library (-fPIC) expects that its own symbols may be replaced.
        is_shared = any(symbol.through_got for symbol in symbols) and not _MAINS & self._definitions.keys()
        self._exports = {symbol for symbol in self._definitions.values() if is_shared and not symbol.hidden}
        for section in self._pieces:
            self._connect(section)
        self._live = _reachable(self._roots(), lambda piece: piece.needs)

    def keeps(self, symbol: Symbol) -> bool:
        return self._piece(symbol.section, symbol.offset) in self._live

    def stored_pieces(self) -> Iterator[tuple[str | None, int]]:
        merged = {}
        last_entry = None
        for section, pieces in self._pieces.items():
            for piece in filter(self._live.__contains__, pieces):
                if section.layout is Layout.INDEX:
                    # An entry that says the same as the one before it is left out.
                    if piece.merge_key is None or piece.merge_key != last_entry:
                        yield section.part, piece.size
                    last_entry = piece.merge_key
                else:
                    merged[piece.merge_key or piece] = section.part, piece.size
        yield from merged.values()

    def dynamic_tables(self) -> Iterator[tuple[str, int]]:
        names = {symbol.name for symbol in self._exports}
        used_by_code = set()
        for section in self._pieces:
            for offset, reference in section.references:
                if self._piece(section, offset) in self._live:
                    symbol = self._resolved(reference)
                    if section.part is None:  # a pointer in writable data
                        yield OTHER, DYNAMIC_RELOCATION
                    if symbol.section is None or symbol in self._exports:
                        names.add(symbol.name)
                        if section.part == CODE:
                            used_by_code.add((symbol.name, reference.through_got))
        yield OTHER, sum(DYNAMIC_SYMBOL + len(name) for name in names)
        yield OTHER, DYNAMIC_RELOCATION * len(used_by_code)
        yield CODE, CALL_STUB * sum(not through_got for _, through_got in used_by_code)

    def _piece(self, section: Section | None, offset: int) -> _Piece | None:
        if section is None or not self._pieces[section]:
            return None
        return self._pieces[section][max(bisect_right(self._starts[section], offset) - 1, 0)]

    def _resolved(self, symbol: Symbol) -> Symbol:
        """A strong definition serves its own object, as each of several programs would have its own."""
        if symbol.section and symbol.binding is not Binding.WEAK:
            return symbol
        return self._definitions.get(symbol.name, symbol)

    def _connect(self, section: Section) -> None:
        is_unwind = section.layout in (Layout.FRAMES, Layout.INDEX)
        function_field = 8 if section.layout is Layout.FRAMES else 0
        for offset, symbol in section.references:
            source = self._piece(section, offset)
            # An unwind entry does not keep its function, but is kept by this object's copy of it.
            describes = source and is_unwind and offset - source.start == function_field and symbol.section
            if not describes:
                symbol = self._resolved(symbol)
            target = self._piece(symbol.section, symbol.offset)
            if source and target:
                if describes:
                    source, target = target, source
                source.needs.append(target)

    def _roots(self) -> Iterator[_Piece]:
        symbols = [*self._entry_points(), *self._exports]
        groups: dict[str, Binary] = {}
        for binary in self._binaries:
            symbols += (self._resolved(symbol) for symbol in binary.symbols if symbol.kept)
            for section in binary.sections:
                if section.kept and (not section.group or groups.setdefault(section.group, binary) is binary):
                    yield from self._pieces[section]
        yield from filter(None, (self._piece(symbol.section, symbol.offset) for symbol in symbols))

    def _entry_points(self) -> Iterator[Symbol]:
        """Every `main`. Objects that none of those needs are a library, entered by what it exports."""
        homes = {section: binary for binary in self._binaries for section in binary.sections}

        def needed(binary: Binary) -> Iterator[Binary]:
            # Only by strong names: which inline functions an object calls depends on the inlining.
            for symbol in map(self._resolved, binary.symbols):
                if symbol.section and symbol.binding is Binding.STRONG:
                    yield homes[symbol.section]

        ways_in: list[Callable[[Symbol], bool]] = [
            lambda symbol: symbol.name in _MAINS,
            lambda symbol: symbol.binding is Binding.STRONG and not symbol.hidden,
            lambda symbol: symbol.binding is Binding.STRONG,
            lambda symbol: True,  # an object of nothing but instantiated templates
        ]
        unused = self._binaries
        for is_way_in in ways_in:
            entries = [
                (symbol, binary) for binary in unused for symbol in _globals(binary) if is_way_in(symbol)
            ]
            # A source that is compiled twice, as for a static and a shared library, counts once.
            yield from (each if each.name in _MAINS else self._definitions[each.name] for each, _ in entries)
            used = _reachable((binary for _, binary in entries), needed)
            unused = [binary for binary in unused if binary not in used]


def _globals(binary: Binary) -> Iterator[Symbol]:
    return (symbol for symbol in binary.symbols if symbol.section and symbol.binding is not Binding.LOCAL)


def _reachable[Node](roots: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached = set(roots)
    pending = list(reached)
    while pending:
        found = set(successors(pending.pop())) - reached
        reached |= found
        pending += found
    return reached


def _cut(binary: Binary) -> Iterator[tuple[Section, list[_Piece]]]:
    labels = defaultdict(set)
    for symbol in binary.symbols:
        labels[symbol.section].add(symbol.offset)
    for section in binary.sections:
        if section.layout is Layout.WHOLE:
            yield section, [_Piece(section, 0, _aligned(section.size, section))]
        elif section.layout is Layout.SYMBOLS:
            starts = sorted({0, *labels[section]})
            spans = zip(starts, [*starts[1:], section.size], strict=True)
            yield section, [_Piece(section, start, end - start) for start, end in spans]
        else:
            data = binary.content[section.position : section.position + section.size]
            yield section, list(_CUTTERS[section.layout](section, data))


def _aligned(size: int, section: Section) -> int:
    return size + -size % section.alignment


def _strings(section: Section, data: bytes) -> Iterator[_Piece]:
    for found in re.finditer(rb"(?s)(?:.{%d})*?\x00{%d}" % (section.entry_size, section.entry_size), data):
        yield _Piece(section, found.start(), _aligned(len(found[0]), section), found[0])


def _literals(section: Section, data: bytes) -> Iterator[_Piece]:
    for start in range(0, len(data), section.entry_size):
        yield _Piece(section, start, section.entry_size, data[start : start + section.entry_size])


def _frames(section: Section, data: bytes) -> Iterator[_Piece]:
    records: dict[int, _Piece] = {}
    for start, size, common_start in frame_records(data):
        record = _Piece(section, start, size)
        if common := records.get(common_start):
            record.size += FRAME_INDEX_ENTRY
            record.needs.append(common)
        else:
            record.merge_key = data[start : start + record.size]
        records[start] = record
        yield record


def _index(section: Section, data: bytes) -> Iterator[_Piece]:
    with_tables = {offset - 4 for offset, _ in section.references}
    for start in range(0, len(data), section.entry_size):
        entry = _Piece(section, start, section.entry_size)
        if section.name == "__compact_unwind":
            entry.size = 4  # the linker compresses it
        elif section.name.startswith(".ARM.exidx") and start not in with_tables:
            entry.merge_key = data[start + 4 : start + 8]
        yield entry


_CUTTERS = {
    Layout.STRINGS: _strings,
    Layout.LITERALS: _literals,
    Layout.FRAMES: _frames,
    Layout.INDEX: _index,
}
