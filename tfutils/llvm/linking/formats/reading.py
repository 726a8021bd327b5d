"""Hands a file to its format's reader. All but ELF's work from the listing of `llvm-readobj`."""

import os
import re
import struct
from pathlib import Path

from tfutils.errors import CompilerError
from tfutils.llvm.drivers.lto import BITCODE_MAGICS
from tfutils.llvm.linking.formats import coff, elf, macho, wasm
from tfutils.llvm.linking.formats.binary import Binary
from tfutils.llvm.linking.tools import Run, llvm_tool

_LISTED_FORMATS = {"Mach-O": macho.read, "COFF": coff.read, "WASM": wasm.read}
_HEADING = re.compile(rf"^Format: (({'|'.join(_LISTED_FORMATS)}).*)", re.MULTILINE)


def read_binary(path: Path, compiler: str, run: Run, *, references: bool) -> Binary:
    content = _content(path)
    if content.startswith(elf.MAGIC):
        try:
            return elf.read(content, references)
        except struct.error, ValueError, IndexError:
            raise CompilerError(f"{path} is a damaged ELF file") from None
    words = [llvm_tool("llvm-readobj", compiler), "--sections", "--symbols", os.path.abspath(path)]
    listing = run([*words, "--relocations", "--expand-relocs"] if references else words, None)
    headings = _HEADING.findall(listing)
    if len(headings) != 1:
        raise CompilerError(f"{path} is not ELF, Mach-O, COFF or wasm for one target, so its size is unknown")
    [(target, kind)] = headings
    return Binary(target, content, *_LISTED_FORMATS[kind](listing, content))


def _content(path: Path) -> bytes:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise CompilerError(f"cannot measure {path}: {error.strerror}") from None
    if content.startswith(BITCODE_MAGICS):
        raise CompilerError(f"{path} is bitcode, which has no size until it is linked")
    if content.startswith((b"!<arch>", b"!<thin>")):
        raise CompilerError(f"{path} is an archive, which has no size until it is linked")
    return content
