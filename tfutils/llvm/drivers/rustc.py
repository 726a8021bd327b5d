"""rustc, alone or as Cargo calls it."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property

from tfutils.llvm.drivers.driver import Driver
from tfutils.llvm.drivers.lld import MODULE_INLINER
from tfutils.llvm.process.command import Command

_PROBE = "fn callee(x: u32) -> u32 { x ^ 3 }\n#[no_mangle] pub fn caller(x: u32) -> u32 { callee(x) }\n"
_CODE = {"link", "obj", "asm", "llvm-bc", "llvm-ir"}
_PRINTED_WHILE_LINKING = {"link-args", "native-static-libs"}


class Rustc(Driver):
    names = "rustc"
    version_sign = "rustc "
    may_be_pinned = False  # the process that asks also starts the linker
    with_value = frozenset(
        """-o -C --codegen -L -l -A -W -D -F -Z --emit --out-dir --crate-name --crate-type --cfg --check-cfg
        --extern --print --target --edition --remap-path-prefix""".split()  # noqa: SIM905
    )

    @cached_property
    def sources(self) -> list[str]:
        words = [word for word, *_ in self.arguments]
        files = [word for word in words if word == "-" or os.path.isfile(self.path(word))]
        return [word for word in words if word.endswith(".rs") and word[0] != "-"][:1] or files[:1]

    @property
    def output(self) -> str:
        """Without `-o`, the crate's files are named from this."""
        if named := self.values("-o"):
            return self.path(self.sources[0] if named[-1] in ("-", os.devnull) else named[-1])
        crate = [os.path.splitext(os.path.basename(self.sources[0]))[0], *self.values("--crate-name")][-1]
        folder = ["", *self.values("--out-dir")][-1]
        return self.path(os.path.join(folder, crate + self._codegen.get("extra-filename", "")))

    @property
    def dependency_files(self) -> list[str]:
        if "dep-info" not in self._emitted:
            return []
        is_named_by_o = self.values("-o") and len(self._emitted) == 1
        beside = self.output if is_named_by_o else f"{os.path.splitext(self.output)[0]}.d"
        return [self.path(self._emitted["dep-info"] or beside)]

    def generates_code(self) -> bool:
        only_prints = set(self.values("--print")) - _PRINTED_WHILE_LINKING
        return bool(self.sources and _CODE & self._emitted.keys() and not only_prints)

    def may_ask(self) -> bool:
        return self.generates_code() and self._codegen.get("opt-level", "0") != "0"

    def asking(self, llvm_flags: Sequence[str], inlines: bool, scratch: str) -> Command:
        if self._has_full_lto and inlines:
            llvm_flags = [*llvm_flags, MODULE_INLINER]
        # Code that an incremental build reuses would not ask.
        kept = self.replacing(item for item in self.arguments if not _option(item).startswith("incremental="))
        command = kept.adding(["-Ccodegen-units=1", *(f"-Cllvm-args={flag}" for flag in llvm_flags)])
        # A job server with no tokens keeps LLVM to one thread, also in LTO.
        os.mkfifo(tokens := os.path.join(scratch, "tokens"))
        command.environment = {"CARGO_MAKEFLAGS": f"--jobserver-auth=fifo:{tokens}"}
        return command

    def changes_for_asking(self, inlines: bool) -> list[str]:
        if "CARGO" in os.environ and "CARGO_PRIMARY_PACKAGE" not in os.environ:
            return []  # it is said for the user's own package, not for each dependency
        another = f", with another inliner ({MODULE_INLINER})" if inlines and self._has_full_lto else ""
        if self._codegen.get("codegen-units") == "1" and "incremental" not in self._codegen and not another:
            return []
        return [f"rustc builds a crate as one codegen unit under a policy, and not incrementally{another}"]

    def probe(self, folder: str) -> Rustc:
        with open(f"{folder}/probe.rs", "w") as source:
            source.write(_PROBE)
        words = ["-O", "-Zinline-mir=no", "--crate-type=lib", "--emit=obj", "--out-dir", folder]
        return Rustc(["env", "RUSTC_BOOTSTRAP=1", *self.program], [*words, source.name], self.directory)

    @cached_property
    def _codegen(self) -> dict[str, str]:
        """The `-C` options; the last of a name wins."""
        options = (_option(argument).partition("=") for argument in self.arguments)
        return {name.replace("_", "-"): value for name, _, value in options}

    @property
    def _has_full_lto(self) -> bool:
        return self._codegen.get("lto") in ("", "fat", "y", "yes", "on", "true")

    @cached_property
    def _emitted(self) -> dict[str, str]:
        kinds = (
            kind.partition("=") for value in self.values("--emit") or ["link"] for kind in value.split(",")
        )
        return {kind: path for kind, _, path in kinds}

    def _expanded(self, words: Sequence[str]) -> Iterator[str]:
        for word in words:  # rustc's response files have one word a line
            if word.startswith("@") and os.path.isfile(self.path(word[1:])):
                with open(self.path(word[1:]), encoding="utf-8", errors="surrogateescape") as file:
                    yield from file.read().splitlines()
            else:
                yield word


def _option(argument: tuple[str, ...]) -> str:
    """The `NAME=VALUE` of a `-C` option, however it is spelt; else nothing."""
    joined = "".join(argument)
    prefix = next((each for each in ("-C", "--codegen=", "--codegen") if joined.startswith(each)), None)
    return "opt-level=3" if joined == "-O" else joined[len(prefix) :] if prefix else ""
