"""The size of an object, executable or shared library: its code and read-only bytes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfutils.llvm.linking.formats.binary import PARTS, Binary, Section, Symbol
from tfutils.llvm.linking.formats.reading import read_binary
from tfutils.llvm.linking.tools import Run

_THINLTO_SUFFIX = re.compile(r"\.llvm\.\d+$")  # a hash of the module, so it differs between builds


@dataclass(frozen=True)
class Size:
    total: int
    parts: dict[str, int]  # code, constants, unwind and other; they add up to the total
    functions: dict[str, int]  # bytes of code by mangled name


def size_of(path: str | Path, compiler: str, run: Run) -> Size:
    binary = read_binary(Path(path), compiler, run, references=False)
    return summed(((section.part, section.size) for section in binary.sections), function_bodies(binary))


def summed(pieces: Iterable[tuple[str | None, int]], bodies: Iterable[tuple[Symbol, int]]) -> Size:
    parts = dict.fromkeys(PARTS, 0)
    for part, size in pieces:
        if part:
            parts[part] += size
    functions: Counter[str] = Counter()
    for symbol, size in bodies:
        functions[_THINLTO_SUFFIX.sub("", symbol.name)] += size
    return Size(sum(parts.values()), parts, dict(functions))


def function_bodies(binary: Binary) -> Iterator[tuple[Symbol, int]]:
    """Each body once, under the shortest of its names. One of unknown size reaches to the next."""
    starts: dict[Section, dict[int, Symbol]] = defaultdict(dict)
    for symbol in sorted(
        binary.symbols, key=lambda each: (each.offset, not each.size, len(each.name), each.name)
    ):
        if symbol.is_function and symbol.section:
            starts[symbol.section].setdefault(symbol.offset, symbol)
    for section, symbols in starts.items():
        for symbol, end in zip(symbols.values(), [*list(symbols)[1:], section.size], strict=True):
            yield symbol, symbol.size or end - symbol.offset
