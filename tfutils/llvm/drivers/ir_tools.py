"""LLVM's own tools, which read one module of IR and take LLVM's flags as they are."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from tfutils.llvm.drivers.driver import Driver
from tfutils.llvm.process.command import Word

_OUTPUTS = r"--?(?:o|pass-remarks-output|split-dwarf-output|stats-file|time-trace-file)(?:=|$)"


class Opt(Driver):
    names = "opt"
    version_sign = "LLVM version"
    with_value = frozenset(
        ["-o", "--o", "-pass-remarks-output", "--pass-remarks-output", "-split-dwarf-output"]
    )

    @cached_property
    def sources(self) -> list[str]:
        plain = [word for word, *value in self.arguments if not value]
        return [word for word in plain if os.path.exists(self.path(word))][-1:] or ["-"]

    @property
    def output(self) -> str:
        named = [word.partition("=")[2] or "".join(value) for word, *value in self.arguments if _is_o(word)]
        return self.path(named[-1] if named and named[-1] not in ("-", os.devnull) else self.sources[0])

    def generates_code(self) -> bool:
        return not self.has("--version", "-version", "--help", "-help")

    def stops_at_bitcode(self) -> bool:
        return True

    def with_llvm_flags(self, flags: Sequence[str]) -> Self:
        return self.adding(flags)

    def remarking(self, path: str) -> Self:
        return self.adding([f"-pass-remarks-output={path}", "-pass-remarks-filter=inline-ml"])

    def without_outputs(self) -> Self:
        return self.replacing(argument for argument in self.arguments if not re.match(_OUTPUTS, argument[0]))


class Llc(Opt):
    names = "llc"
    version_sign = ""  # it prints what opt prints

    def stops_at_bitcode(self) -> bool:
        return False

    def writing_object(self, path: Word) -> Llc:
        return super().writing_object(path).adding(["-filetype=obj"])


def _is_o(word: str) -> bool:
    return word.partition("=")[0] in ("-o", "--o")
