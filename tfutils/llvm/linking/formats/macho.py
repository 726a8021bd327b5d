"""Mach-O. What is counted is the `__TEXT` segment's sections, and the unwind entries of an object."""

from tfutils.llvm.linking.formats.binary import (
    CODE,
    CONSTANTS,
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

_UNWIND = ("__eh_frame", "__gcc_except_tab", "__unwind_info", "__compact_unwind")
_LITERAL_SIZES = {"4ByteLiterals": 4, "8ByteLiterals": 8, "16ByteLiterals": 16}


def read(listing: str, content: bytes) -> tuple[list[Section], list[Symbol]]:
    headers = records(block(listing, "Sections"), "Section")
    pointer_size = 8 if "\nAddressSize: 64bit" in listing else 4
    sections = {index: _section(header, pointer_size) for index, header in enumerate(headers, 1)}
    symbols = [_symbol(entry, sections) for entry in records(block(listing, "Symbols"), "Symbol")]

    # Two sections may share a name, so the blocks are matched by their order.
    relocated = [index for index, header in enumerate(headers, 1) if header["RelocationCount"] != "0"]
    for index, (_, text) in zip(relocated, relocation_blocks(listing), strict=False):
        section = sections[index]
        for entry in (
            () if "Debug" in headers[index - 1] and not section.part else records(text, "Relocation")
        ):
            offset = number(entry["Offset"])
            if "Symbol" in entry:
                section.references.append(Reference(offset, symbols[number(entry["Symbol"])]))
            elif "Section" in entry and "ADDEND" not in entry["Type"]:
                start, width = section.position + offset, 1 << int(entry["Length"])
                address = int.from_bytes(content[start : start + width], "little", signed=True)
                if entry["PCRel"] == "1":
                    address += section.address + offset + width
                if target := sections.get(number(entry["Section"])):
                    section.references.append(Reference(offset, Symbol("", target, address - target.address)))
    return list(sections.values()), symbols


def _section(header: dict[str, str], pointer_size: int) -> Section:
    name, kind = label(header["Name"]), label(header["Type"])
    section = Section(
        name,
        number(header["Size"]),
        None,
        position=int(header["Offset"]),
        address=number(header["Address"]),
        alignment=1 << int(header["Alignment"]),
        layout=Layout.SYMBOLS,
        kept="NoDeadStrip" in header or kind in ("ModInitFuncPointers", "ModTermFuncPointers"),
    )
    if name in _UNWIND:
        section.part = UNWIND
    elif "PureInstructions" in header or "SomeInstructions" in header:
        section.part = CODE
    elif label(header["Segment"]) == "__TEXT":
        section.part = CONSTANTS

    if name == "__compact_unwind":
        section.layout, section.entry_size = Layout.INDEX, 3 * pointer_size + 8
    elif kind == "CStringLiterals":
        section.layout, section.entry_size = Layout.STRINGS, 1
    elif kind in _LITERAL_SIZES:
        section.layout, section.entry_size = Layout.LITERALS, _LITERAL_SIZES[kind]
    return section


def _symbol(entry: dict[str, str], sections: dict[int, Section]) -> Symbol:
    name = label(entry["Name"])
    section = sections.get(number(entry["Section"])) if entry["Type"].startswith("Section") else None
    offset = number(entry["Value"]) - (section.address if section else 0)
    binding = Binding.WEAK if "WeakDef" in entry else Binding.STRONG
    return Symbol(
        name.removeprefix("_"),  # which Mach-O puts before every name
        section,
        offset,
        binding if "Extern" in entry else Binding.LOCAL,
        is_function=bool(section and section.part == CODE and offset >= 0 and not name.startswith("ltmp")),
        hidden="PrivateExtern" in entry,
        kept="NoDeadStrip" in entry,
    )
