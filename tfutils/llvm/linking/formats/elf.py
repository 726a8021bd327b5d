"""ELF. What is counted is what `llvm-size` calls text."""

import re
import struct

from tfutils.llvm.linking.formats.binary import (
    CODE,
    CONSTANTS,
    OTHER,
    UNWIND,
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

_WRITE, _ALLOC, _EXECUTE, _MERGE, _STRINGS, _RETAIN = 0x1, 0x2, 0x4, 0x10, 0x20, 0x200000
_UNWIND = (".eh_frame", ".gcc_except_table", ".ARM.exidx", ".ARM.extab", ".sframe")
# Sections of other names are there to be found by name: constructors, vector tables, registries.
_ORDINARY = re.compile(r"\.[slt]?(text|rodata|data|bss)\b")
_BINDINGS = {"Local": Binding.LOCAL, "Weak": Binding.WEAK, "Unique": Binding.WEAK}
# Not read as records, for speed: these are most of a listing.
_RELOCATION = re.compile(r"Offset: (\w+)\n(.*)\n.*\((\d+)\)\n(?: +Addend: (\w+))?")


def read(listing: str, content: bytes) -> tuple[list[Section], list[Symbol]]:
    headers = records(block(listing, "Sections"), "Section")
    sections = {
        index: _section(header) for index, header in enumerate(headers) if number(header["Flags"]) & _ALLOC
    }
    entries = records(block(listing, "Symbols"), "Symbol")
    symbols = [_symbol(entry, sections) for entry in entries]
    order = "<" if content[5] == 1 else ">"

    for heading, text in relocation_blocks(listing):
        section = sections.get(int(headers[int(heading[1:].partition(")")[0])]["Info"]))
        if section is None:
            continue
        for offset, kind, index, addend in _RELOCATION.findall(text):
            symbol = symbols[int(index)]
            symbol.through_got |= "GOT" in kind and "GOTOFF" not in kind
            is_merged = symbol.section and symbol.section.layout in (Layout.STRINGS, Layout.LITERALS)
            if is_merged and entries[int(index)]["Type"].startswith("Section"):
                # Without an addend of its own, the relocation finds it in the word that it changes.
                stored = struct.unpack_from(f"{order}I", content, section.position + int(offset, 16))[0]
                symbol = Symbol("", symbol.section, int(addend, 16) if addend else stored)
            section.references.append(Reference(int(offset, 16), symbol))

    for header in headers:
        if header["Type"].startswith("SHT_GROUP"):
            words = struct.unpack_from(
                f"{order}{int(header['Size']) // 4}I", content, number(header["Offset"])
            )
            for member in sections.keys() & words[1:]:
                sections[member].group = symbols[int(header["Info"])].name
    return list(sections.values()), symbols


def _section(header: dict[str, str]) -> Section:
    name, flags = label(header["Name"]), number(header["Flags"])
    section = Section(
        name,
        int(header["Size"]),
        _part(name, label(header["Type"]), flags),
        position=number(header["Offset"]),
        address=number(header["Address"]),
        alignment=int(header["AddressAlignment"]) or 1,
        entry_size=int(header["EntrySize"]),
        kept=bool(flags & _RETAIN) or not (_ORDINARY.match(name) or name.startswith(_UNWIND)),
    )
    if name == ".eh_frame":
        section.layout = Layout.FRAMES
    elif name.startswith(".ARM.exidx"):
        section.layout, section.entry_size = Layout.INDEX, 8
    elif flags & _MERGE and section.entry_size:
        section.layout = Layout.STRINGS if flags & _STRINGS else Layout.LITERALS
    return section


def _part(name: str, kind: str, flags: int) -> str | None:
    if flags & _EXECUTE:
        return CODE
    if flags & _WRITE:
        return None
    if name.startswith(_UNWIND):
        return UNWIND
    return CONSTANTS if kind == "SHT_PROGBITS" and name != ".interp" else OTHER


def _symbol(entry: dict[str, str], sections: dict[int, Section]) -> Symbol:
    section = sections.get(number(entry["Section"]))
    return Symbol(
        label(entry["Name"]),
        section,
        number(entry["Value"]) - (section.address if section else 0),
        _BINDINGS.get(label(entry["Binding"]), Binding.STRONG),
        is_function=entry["Type"].startswith(("Function", "GNU_IFunc")),
        size=int(entry["Size"]),
        hidden="STV_HIDDEN" in entry,
    )
