"""The form that all formats share, and the parts of `llvm-readobj`'s listing that they share."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import NamedTuple

CODE, CONSTANTS, UNWIND, OTHER = PARTS = ("code", "constants", "unwind", "other")

_FIELD = re.compile(r"^ +(\w+):? ?(.*)", re.MULTILINE)


class Layout(Enum):
    """The pieces of a section that a linker keeps or drops one by one."""

    WHOLE = auto()
    SYMBOLS = auto()  # one from each symbol to the next
    STRINGS = auto()  # equal ones are merged
    LITERALS = auto()  # of `entry_size` bytes; equal ones are merged
    FRAMES = auto()  # DWARF's unwind records, each kept with its function
    INDEX = auto()  # unwind entries of `entry_size` bytes, each kept with its function


class Binding(IntEnum):
    STRONG = auto()
    WEAK = auto()
    LOCAL = auto()


@dataclass(eq=False, slots=True)
class Section:
    name: str
    size: int
    part: str | None  # None for what is not counted, such as writable data
    position: int = 0  # in the file
    address: int = 0
    alignment: int = 1
    layout: Layout = Layout.WHOLE
    entry_size: int = 0
    kept: bool = False  # even if nothing refers to it
    group: str = ""  # a link takes the sections of a group from one object only
    references: list[Reference] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Symbol:
    name: str
    section: Section | None  # None if it is defined elsewhere
    offset: int = 0
    binding: Binding = Binding.LOCAL
    is_function: bool = False
    size: int = 0  # 0 if the format does not say
    hidden: bool = False
    kept: bool = False
    through_got: bool = False  # its object reaches it through the global offset table


class Reference(NamedTuple):
    offset: int
    symbol: Symbol


@dataclass(eq=False)
class Binary:
    target: str
    content: bytes
    sections: list[Section]
    symbols: list[Symbol]


def block(listing: str, title: str) -> str:
    """The text of `Sections [...]` or the like."""
    return listing.partition(f"\n{title} [")[2].partition("\n]")[0]


def records(text: str, title: str) -> list[dict[str, str]]:
    """The fields of each `Symbol {...}` or the like."""
    return [dict(_FIELD.findall(record)) for record in text.split(f" {title} {{")[1:]]


def relocation_blocks(listing: str) -> Iterator[tuple[str, str]]:
    """For each section with relocations, its heading and their text."""
    for text in block(listing, "Relocations").split("\n  Section ")[1:]:
        heading, _, body = text.partition(" {\n")
        yield heading, body


def label(value: str) -> str:
    """`.text` of `.text (0x2)`."""
    return value.rpartition(" (")[0]


def number(value: str) -> int:
    """2 of `2`, of `.text (0x2)` and of `(2) .text`."""
    return int(value.rpartition("(")[2].partition(")")[0], 0)
