"""What each function of a linked file costs: its code, and the table entries that would go with it."""

import os
import struct
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfutils.llvm.linking.formats import elf
from tfutils.llvm.linking.formats.binary import UNWIND, Binary, Binding, Section
from tfutils.llvm.linking.formats.reading import read_binary
from tfutils.llvm.linking.sizes import function_bodies
from tfutils.llvm.linking.tools import Run, llvm_tool

_CALL_BY_NAME = elf.DYNAMIC_RELOCATION + elf.CALL_STUB
# In an unwind record, of the function's address and of its exception table's.
_FUNCTION_FIELD, _TABLE_FIELD = 8, 17


class Cost(NamedTuple):
    names: tuple[str, ...]  # several for aliases, and for functions that the linker folded
    bytes: float
    is_exported: bool = False  # so it stays when its last call goes


def function_costs(path: Path, objects: Sequence[Path], compiler: str, run: Run) -> list[Cost]:
    """An imported function costs its entries in the dynamic tables."""
    binary = read_binary(path, compiler, run, references=False)
    sections = {section.name: section for section in binary.sections}
    dynamic = set(os.fsdecode(_content(binary, sections.get(".dynstr"))).split("\0"))
    aliases = defaultdict(list)
    for symbol in binary.symbols:
        if symbol.is_function:
            aliases[symbol.section, symbol.offset].append(symbol)
    bodies = list(function_bodies(binary))
    frames = _unwind_bytes(binary, sections.get(".eh_frame"), sections.get(".gcc_except_table"))
    # Other kinds of unwind table have about the same for every function.
    usual = 0 if frames else sum(item.size for item in binary.sections if item.part == UNWIND)

    mangled = _mangled_names(objects, compiler, run) if binary.target.startswith("WASM") else {}

    costs = []
    for body, size in bodies:
        assert body.section is not None
        symbols = aliases[body.section, body.offset]
        listed = [symbol for symbol in symbols if symbol.name in dynamic]
        size += frames[body.section.address + body.offset]
        # A weak function is there only because something calls it.
        size += sum(_listing(item.name) + _CALL_BY_NAME * (item.binding is Binding.WEAK) for item in listed)
        is_exported = any(symbol.binding is Binding.STRONG for symbol in listed)
        names = tuple(name for item in symbols for name in mangled.get(item.name, [item.name]))
        costs.append(Cost(names, size + usual / len(bodies), is_exported))
    imports = {symbol.name for symbol in binary.symbols if symbol.section is None and symbol.name} & dynamic
    return costs + [Cost((name,), _listing(name) + _CALL_BY_NAME) for name in sorted(imports)]


def _mangled_names(objects: Sequence[Path], compiler: str, run: Run) -> dict[str, list[str]]:
    """A linked wasm file has only demangled names, in LLVM's own spelling."""
    command = [llvm_tool("llvm-nm", compiler), "--defined-only", "--no-sort", "-j", *map(str, objects)]
    plain, demangled = (run([*command, *more], None).splitlines() for more in ([], ["--demangle"]))
    names = defaultdict(list, main=["__main_argc_argv"])
    for name, spelling in dict(zip(plain, demangled, strict=True)).items():
        names[spelling].append(name)
    return names


def _listing(name: str) -> int:
    return elf.DYNAMIC_SYMBOL + len(name)


def _content(binary: Binary, section: Section | None) -> bytes:
    return binary.content[section.position : section.position + section.size] if section else b""


def _unwind_bytes(binary: Binary, frames: Section | None, tables: Section | None) -> Counter[int]:
    """By the function's address."""
    sizes: Counter[int] = Counter()
    owners: dict[int, int] = {}  # of each exception table
    data = _content(binary, frames)
    word = struct.Struct(f"{elf.frame_order(data)}i")
    for start, size, common in elf.frame_records(data):
        if frames is None or common >= start or size < _TABLE_FIELD:
            continue
        here = frames.address + start
        function = here + _FUNCTION_FIELD + word.unpack_from(data, start + _FUNCTION_FIELD)[0]
        sizes[function] += size + elf.FRAME_INDEX_ENTRY
        if tables and data[start + _TABLE_FIELD - 1] and size >= _TABLE_FIELD + word.size:
            [stored] = word.unpack_from(data, start + _TABLE_FIELD)
            for address in (here + _TABLE_FIELD + stored, stored):  # relative, or absolute
                if 0 <= address - tables.address < tables.size:
                    owners[address - tables.address] = function
    starts = sorted(owners)
    for start, end in zip(starts, [*starts[1:], tables.size if tables else 0], strict=False):
        sizes[owners[start]] += end - start
    return sizes
