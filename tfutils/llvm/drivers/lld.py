"""lld, which generates code when its inputs are bitcode."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from tfutils.llvm.drivers.driver import Driver
from tfutils.llvm.drivers.lto import FULL, THIN, lto_kinds
from tfutils.llvm.process.command import Command

# The pipeline of full LTO ignores -enable-ml-inliner, except in this inliner. Another whole pipeline would
# ask too, but would lose the passes that only LTO has, such as those of control-flow integrity.
MODULE_INLINER = "-enable-module-inliner"


class Lld(Driver):
    names = r"ld\.lld|ld64\.lld|wasm-ld"
    version_sign = "LLD "
    with_value = frozenset(["-o", "-L", "-l", "-mllvm", "--dependency-file"])

    @cached_property
    def kinds(self) -> set[str]:
        """Of LTO, by the inputs. Libraries are looked for in the `-L` folders."""
        named = [word for word, *_ in self.arguments if not word.startswith("-")]
        files = [name[1:] if name.startswith(":") else f"lib{name}.a" for name in self.values("-l")]
        named += [os.path.join(folder, file) for folder in self.values("-L") for file in files]
        return lto_kinds(map(self.path, named))

    @property
    def sources(self) -> list[str]:
        return []

    @property
    def output(self) -> str:
        return self.path([*self.values("--output"), "a.out", *self.values("-o")][-1])

    @property
    def dependency_files(self) -> list[str]:
        return list(map(self.path, self.values("--dependency-file")[-1:]))

    def generates_code(self) -> bool:
        return bool(self.kinds)

    def module_name(self, index: int) -> str:
        """lld does not tell which module asks."""
        return f"{os.path.basename(self.output)}#{index}"

    def asking(self, llvm_flags: Sequence[str], inlines: bool, scratch: str) -> Command:
        return self.adding(asking_flags(self.kinds, llvm_flags, inlines))

    def changes_for_asking(self, inlines: bool) -> list[str]:
        return link_changes(self.kinds, inlines)

    def remarking(self, path: str) -> Self:
        return self.adding(remarking_flags(path))

    def links_bitcode(self) -> bool:
        return True


def asking_flags(kinds: set[str], llvm_flags: Sequence[str], inlines: bool) -> list[str]:
    if FULL in kinds and inlines:
        llvm_flags = [*llvm_flags, MODULE_INLINER]
    # Parallel jobs would interleave their questions.
    return ["--thinlto-jobs=1", *(word for flag in llvm_flags for word in ("-mllvm", flag))]


def remarking_flags(path: str) -> list[str]:
    return ["--opt-remarks-filename", path, "--opt-remarks-passes", "inline-ml"]


def link_changes(kinds: set[str], inlines: bool) -> list[str]:
    changes = ["ThinLTO runs one job at a time under a policy"] if THIN in kinds else []
    if FULL in kinds and inlines:
        changes.append(
            f"full LTO uses another inliner under a policy ({MODULE_INLINER}), as its own asks none"
        )
    return changes
