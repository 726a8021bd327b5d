"""What a command line means, for each tool that we can host.

A launcher consults this package before every step of a build, so it imports nothing heavy, and compiles a
pattern only when it is used.
"""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile

from tfutils.errors import SpecError
from tfutils.llvm.drivers.clang import Clang, is_source_name
from tfutils.llvm.drivers.driver import Driver as Driver
from tfutils.llvm.drivers.driver import level_flag as level_flag
from tfutils.llvm.drivers.ir_tools import Llc, Opt
from tfutils.llvm.drivers.lld import Lld
from tfutils.llvm.drivers.rustc import Rustc
from tfutils.llvm.process.command import Command, Word

_DRIVERS: tuple[type[Driver], ...] = (Rustc, Lld, Clang, Opt, Llc)


def driver_for(words: Iterable[Word], directory: Word | None = None) -> Driver:
    """Launchers such as `ccache` or `env X=1` may stand before the tool. A wrapper is asked what it runs."""
    command = Command(words, directory)
    kind, length = split_program(command.words)
    kind = kind or _by_version(command.words[:length], command.directory)
    if kind is None:
        raise SpecError(
            f"`{command!r:.200}` is not a compiler's command: tfutils knows clang, opt, llc, lld and rustc "
            "from LLVM 17 or later, and wrappers that pass --version on to one. In a build, put "
            "`tfutils run ... --` before the compiler, as in CC or CMAKE_CXX_COMPILER_LAUNCHER; "
            "for a corpus, use --compiler"
        )
    return kind(command.words[:length], command.words[length:], directory)


def split_program(words: Sequence[str]) -> tuple[type[Driver] | None, int]:
    """The tool that a command names, if any, and how many of its words come before the tool's arguments."""
    for position, word in enumerate(words):
        if position and (word.startswith("-") or "=" in word or words[position - 1] in Clang.with_value):
            continue
        for kind in _DRIVERS:
            if re.search(rf"(?:^|-)(?:{kind.names})(?:-[\d.]+)?$", os.path.basename(word)):
                return kind, position + 1
    return None, 1 + len(list(takewhile(_may_be_a_program, words[1:])))


def _may_be_a_program(word: str) -> bool:
    return not (word.startswith(("-", "@")) or is_source_name(word) or re.search(r"\.(?:[oasS]|rs)$", word))


@lru_cache(maxsize=64)
def _by_version(program: tuple[str, ...], directory: str | None) -> type[Driver] | None:
    answer = Command([*program, "--version"], directory).answer()
    return next((kind for kind in _DRIVERS if kind.version_sign and kind.version_sign in answer), None)
