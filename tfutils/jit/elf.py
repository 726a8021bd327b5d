"""Links our own x86-64 object code into memory. Loading LLVM to do it takes as long as a small compile.

Code for a JIT has the large code model, in which every reference is a plain 64-bit address.
"""

import ctypes
import mmap
import struct

_IDENTITY, _X86_64 = b"\x7fELF\x02\x01", 62
_HEADER = struct.Struct("<18xH20xQ12xH")  # the machine; the sections' offset and count
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")  # kind, flags, offset, size, link, info, alignment
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, value
_RELOCATION = struct.Struct("<QIIq")  # offset, kind, symbol, addend
_SYMBOLS, _RELOCATIONS, _UNWINDING = 2, 4, 0x70000001
_WRITABLE, _ALLOCATED = 1, 2
_R_X86_64_64 = 1

_process = ctypes.CDLL(None)


def linked(code: bytes) -> tuple[mmap.mmap, dict[str, int]] | None:
    """The executable memory and its symbols' addresses; None for an object that needs a whole linker."""
    machine, table, count = _HEADER.unpack_from(code)
    if not code.startswith(_IDENTITY) or machine != _X86_64:
        return None
    image = bytearray()
    contents, starts, relocations = [], {}, {}
    for index, section in enumerate(_SECTION.iter_unpack(code[table : table + count * _SECTION.size])):
        kind, flags, offset, size, link, info, alignment = section
        contents.append(code[offset : offset + size])
        if kind == _SYMBOLS:
            symbols, names = index, link
        elif kind == _RELOCATIONS:
            relocations[info] = contents[-1]
        elif flags & _ALLOCATED and kind != _UNWINDING:
            if flags & _WRITABLE or alignment > mmap.PAGESIZE:
                return None
            image += bytes(-len(image) % (alignment or 1))
            starts[index] = len(image)
            image += contents[-1]

    memory = mmap.mmap(-1, len(image), mmap.MAP_PRIVATE)
    base = address_of(memory)
    memory[:] = image
    found = []
    for name_at, home, value in _SYMBOL.iter_unpack(contents[symbols]):
        name = contents[names][name_at : contents[names].index(0, name_at)].decode()
        found.append((name, base + starts[home] + value if home in starts else 0 if home else _outside(name)))
    for index, start in starts.items():
        for offset, kind, symbol, addend in _RELOCATION.iter_unpack(relocations.get(index, b"")):
            if kind != _R_X86_64_64 or not found[symbol][1]:
                return None
            struct.pack_into("<Q", memory, start + offset, found[symbol][1] + addend)
    if _process.mprotect(ctypes.c_void_p(base), ctypes.c_size_t(len(image)), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    return memory, dict(found)


def address_of(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def _outside(name: str) -> int:
    """The address of a C function of this process, or 0."""
    return ctypes.cast(getattr(_process, name, 0), ctypes.c_void_p).value or 0
