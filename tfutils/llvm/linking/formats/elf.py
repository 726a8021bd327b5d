"""ELF. What is counted is what `llvm-size` calls text.

Every build of every module is measured, and `llvm-readobj` would add a fifth to its time. So this reads the
tables itself.
"""

import os
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfutils.errors import CompilerError
from tfutils.llvm.linking.formats.binary import (
    CODE,
    CONSTANTS,
    OTHER,
    UNWIND,
    Binary,
    Binding,
    Layout,
    Reference,
    Section,
    Symbol,
)

MAGIC = b"\x7fELF"
FRAME_INDEX_ENTRY = 8  # in .eh_frame_hdr, which the linker makes
# What dynamic linking adds to a 64-bit file. A symbol has entries in four tables, beside its name.
DYNAMIC_SYMBOL, DYNAMIC_RELOCATION, CALL_STUB = 36, 24, 16

_WRITE, _ALLOC, _EXECUTE, _MERGE, _STRINGS, _RETAIN = 0x1, 0x2, 0x4, 0x10, 0x20, 0x200000
_PROGBITS, _SYMTAB, _RELA, _REL, _GROUP, _SYMTAB_SHNDX, _CREL = 1, 2, 4, 9, 17, 18, 0x40000014
_FUNCTIONS, _SECTION_SYMBOL, _HIDDEN = (2, 10), 3, 2
_FIRST_RESERVED_INDEX, _EXTENDED_INDEX = 0xFF00, 0xFFFF
_BINDINGS = {0: Binding.LOCAL, 2: Binding.WEAK, 10: Binding.WEAK}
# Relocations through the global offset table: for i386, ARM, x86-64, AArch64 and RISC-V.
_GOT_RELOCATIONS = {3: {3, 43}, 40: {26, 96}, 62: {9, 41, 42}, 183: {311, 312}, 243: {20}}
_UNWIND = (".eh_frame", ".gcc_except_table", ".ARM.exidx", ".ARM.extab", ".sframe")
# Sections of other names are there to be found by name: constructors, vector tables, registries.
_ORDINARY = re.compile(r"\.[slt]?(text|rodata|data|bss)\b")


class _SectionHeader(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    position: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _File:
    def __init__(self, content: bytes) -> None:
        self.content, self.is_64_bit = content, content[4] == 2
        self.order = "<" if content[5] == 1 else ">"
        self.machine, start, count, names = self._layout("18xH4x2wW12xHH").unpack_from(content)
        layout = self._layout("2I4W2I2W")
        # With very many sections, the first header holds these two.
        first = _SectionHeader(*layout.unpack_from(content, start))
        table = content[start : start + layout.size * (count or first.size)] if start else b""
        self.headers = list(map(_SectionHeader._make, layout.iter_unpack(table)))
        self.section_names = first.link if names == _EXTENDED_INDEX else names

    def of_type(self, *types: int) -> list[_SectionHeader]:
        return [header for header in self.headers if header.type in types]

    def entries(self, header: _SectionHeader, fields: str) -> Iterator[tuple[Any, ...]]:
        return self._layout(fields).iter_unpack(self.content[header.position : header.position + header.size])

    def name(self, table: int, offset: int) -> str:
        start = self.headers[table].position + offset
        return os.fsdecode(self.content[start : self.content.index(b"\0", start)])

    def _layout(self, fields: str) -> struct.Struct:
        """`W` is a word of the file's width, and `2w` two that are skipped."""
        word, skipped = ("Q", "16x") if self.is_64_bit else ("I", "8x")
        return struct.Struct(self.order + fields.replace("W", word).replace("2w", skipped))


def read(content: bytes, references: bool) -> Binary:
    file = _File(content)
    sections = {
        index: _section(file.name(file.section_names, header.name), header)
        for index, header in enumerate(file.headers)
        if header.flags & _ALLOC
    }
    symbols = [symbol for table in file.of_type(_SYMTAB) for symbol in _symbols(file, table, sections)]
    if references:
        _add_references(file, sections, symbols)
    for header in file.of_type(_GROUP):
        for (member,) in list(file.entries(header, "I"))[1:]:
            if member in sections:
                sections[member].group = symbols[header.info].name
    target = f"elf{64 if file.is_64_bit else 32}{file.order}{file.machine}"
    return Binary(target, content, list(sections.values()), symbols)


def frame_records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Of `.eh_frame`: each record's start and size, and where the common record that it uses would start."""
    start = 0
    while start + 8 <= len(data):
        length, back = struct.unpack_from(f"{frame_order(data)}II", data, start)
        yield start, 4 + length, start + 4 - back
        start += 4 + length


def frame_order(data: bytes) -> str:
    """The first record is short, so its length shows the byte order."""
    return ">" if data[:1] == b"\0" else "<"


def _symbols(file: _File, table: _SectionHeader, sections: dict[int, Section]) -> Iterator[Symbol]:
    extended = [index for header in file.of_type(_SYMTAB_SHNDX) for (index,) in file.entries(header, "I")]
    for position, entry in enumerate(file.entries(table, "IBBHQQ" if file.is_64_bit else "IIIBBH")):
        name, kind, other, index, value, size = (
            entry if file.is_64_bit else entry[:1] + entry[3:] + entry[1:3]
        )
        if index >= _FIRST_RESERVED_INDEX:
            index = extended[position] if index == _EXTENDED_INDEX else 0
        section = sections.get(index)
        yield Symbol(
            "" if kind & 15 == _SECTION_SYMBOL else file.name(table.link, name),
            section,
            value - (section.address if section else 0),
            _BINDINGS.get(kind >> 4, Binding.STRONG),
            is_function=kind & 15 in _FUNCTIONS,
            size=size,
            hidden=other & 3 == _HIDDEN,
        )


def _add_references(file: _File, sections: dict[int, Section], symbols: list[Symbol]) -> None:
    if file.of_type(_CREL):
        raise CompilerError("objects with compact relocations (--crel) have no estimate; give --link")
    through_got, type_bits = _GOT_RELOCATIONS.get(file.machine, set()), 32 if file.is_64_bit else 8
    for header in file.of_type(_REL, _RELA):
        if (section := sections.get(header.info)) is None:
            continue
        for offset, info, *addend in file.entries(header, "WWW" if header.type == _RELA else "WW"):
            index, kind = divmod(info, 1 << type_bits)
            symbol = symbols[index]
            symbol.through_got |= kind in through_got
            if (
                not symbol.name
                and symbol.section
                and symbol.section.layout in (Layout.STRINGS, Layout.LITERALS)
            ):
                # Without an addend of its own, the relocation finds it in the word that it changes.
                stored = struct.unpack_from(f"{file.order}I", file.content, section.position + offset)
                symbol = Symbol("", symbol.section, (addend or stored)[0])
            section.references.append(Reference(offset, symbol))


def _section(name: str, header: _SectionHeader) -> Section:
    section = Section(
        name,
        header.size,
        _part(name, header),
        position=header.position,
        address=header.address,
        alignment=header.alignment or 1,
        entry_size=header.entry_size,
        kept=bool(header.flags & _RETAIN) or not (_ORDINARY.match(name) or name.startswith(_UNWIND)),
    )
    if name == ".eh_frame":
        section.layout = Layout.FRAMES
    elif name.startswith(".ARM.exidx"):
        section.layout, section.entry_size = Layout.INDEX, 8
    elif header.flags & _MERGE and section.entry_size:
        section.layout = Layout.STRINGS if header.flags & _STRINGS else Layout.LITERALS
    return section


def _part(name: str, header: _SectionHeader) -> str | None:
    if header.flags & _EXECUTE:
        return CODE
    if header.flags & _WRITE:
        return None
    if name.startswith(_UNWIND):
        return UNWIND
    return CONSTANTS if header.type == _PROGBITS and name != ".interp" else OTHER
