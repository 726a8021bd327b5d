"""COFF and PE. What is counted is the sections that are loaded and not writable."""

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

_UNWIND = (".pdata", ".xdata", ".eh_fram", ".gcc_exc")  # a linked file's names end after 8 letters
_OTHER = (".reloc", ".idata", ".edata", ".rsrc", ".buildid")
_CONSTRUCTORS = (".CRT", ".ctors", ".dtors")


def read(listing: str, content: bytes) -> tuple[list[Section], list[Symbol]]:
    is_x86 = "\nArch: x86_64" in listing
    headers = records(block(listing, "Sections"), "Section")
    sections = {index: _section(header, is_x86) for index, header in enumerate(headers, 1)}

    symbols: dict[int, Symbol] = {}
    defaults: dict[int, int] = {}
    shared = set()  # the sections of which a link takes any one copy
    index = 0
    for entry in records(block(listing, "Symbols"), "Symbol"):
        section = sections.get(number(entry["Section"]))
        if entry.get("Selection", "").startswith(("Any", "Largest", "SameSize", "ExactMatch")):
            shared.add(section)
        if "Linked" in entry:
            defaults[index] = number(entry["Linked"])
        is_external = entry["StorageClass"].startswith("External")
        is_function = is_external or entry["ComplexType"].startswith("Function")
        symbols[index] = Symbol(
            entry["Name"],
            section,
            int(entry["Value"]),
            (Binding.WEAK if section in shared else Binding.STRONG) if is_external else Binding.LOCAL,
            is_function=bool(is_function and section and section.part == CODE),
        )
        index += 1 + int(entry["AuxSymbolCount"])
    for weak, default in defaults.items():
        if symbols[default].name.startswith(".weak."):
            symbols[default].name, symbols[default].binding = symbols[weak].name, Binding.WEAK
        symbols[weak] = symbols[default]

    for heading, text in relocation_blocks(listing):
        section = sections[int(heading[1:].partition(")")[0])]
        for entry in () if section.name.startswith(".debug") else records(text, "Relocation"):
            section.references.append(Reference(number(entry["Offset"]), symbols[int(entry["SymbolIndex"])]))
    return list(sections.values()), list(symbols.values())


def _section(header: dict[str, str], is_x86: bool) -> Section:
    name = label(header["Name"])
    alignment = number(header["Characteristics"]) >> 20 & 0xF
    section = Section(
        name,
        number(header["VirtualSize"]) or int(header["RawDataSize"]),  # the latter is padded, once linked
        _part(name, header),
        position=number(header["PointerToRawData"]),
        alignment=1 << max(alignment - 1, 0),
        kept=name.startswith(_CONSTRUCTORS),
    )
    if name.startswith(".pdata"):
        section.layout, section.entry_size = Layout.INDEX, 12 if is_x86 else 8
    return section


def _part(name: str, header: dict[str, str]) -> str | None:
    if "IMAGE_SCN_MEM_EXECUTE" in header:
        return CODE
    if "IMAGE_SCN_MEM_WRITE" in header or "IMAGE_SCN_LNK_REMOVE" in header:
        return None
    if name.startswith(_OTHER):
        return OTHER
    if "IMAGE_SCN_MEM_DISCARDABLE" in header:
        return None
    return UNWIND if name.startswith(_UNWIND) else CONSTANTS
