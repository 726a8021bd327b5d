"""Runs `llvm-readobj`, and hands each listing to its format."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfutils.errors import CompilerError
from tfutils.llvm.linking.formats import coff, elf, macho, wasm
from tfutils.llvm.linking.formats.binary import Binary
from tfutils.llvm.linking.tools import Run, llvm_tool

_FORMATS = {"elf": elf.read, "Mach-O": macho.read, "COFF": coff.read, "WASM": wasm.read}
_HEADING = re.compile(rf"^Format: (({'|'.join(_FORMATS)}).*)", re.MULTILINE)
_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_FILES_PER_CALL = 32  # a listing is many times larger than its file


def read_binaries(paths: Sequence[Path], compiler: str, run: Run, *, references: bool) -> Iterator[Binary]:
    words = [llvm_tool("llvm-readobj", compiler), "--sections", "--symbols"]
    if references:
        words += ["--relocations", "--expand-relocs"]
    for start in range(0, len(paths), _FILES_PER_CALL):
        batch = paths[start : start + _FILES_PER_CALL]
        contents = [_content(path) for path in batch]
        listings = run([*words, *map(os.path.abspath, batch)], None).split("\nFile: ")[1:]
        if len(listings) != len(batch):
            raise CompilerError(f"one of {', '.join(map(str, batch))} holds code for several targets")
        for path, content, listing in zip(batch, contents, listings, strict=True):
            heading = _HEADING.search(listing)
            if heading is None:
                raise CompilerError(f"{path} is not ELF, Mach-O, COFF or wasm, so its size is unknown")
            yield Binary(heading[1], content, *_FORMATS[heading[2]](listing, content))


def _content(path: Path) -> bytes:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise CompilerError(f"cannot measure {path}: {error.strerror}") from None
    if content.startswith(_BITCODE_MAGICS):
        raise CompilerError(f"{path} is bitcode, which has no size until it is linked")
    if content.startswith((b"!<arch>", b"!<thin>")):
        raise CompilerError(f"{path} is an archive, which has no size until it is linked")
    return content
