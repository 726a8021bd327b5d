"""The one layer that calls into LLVM: IR text to object code, and object code to addresses.

LLVM is slow to load, and on x86-64 Linux code from the cache runs without it.
"""

import contextlib
import os
from functools import cache, cached_property
from typing import Any

import llvmlite

ENTRY_NAME = "kernel"  # the one visible function in a kernel's object code

_CPU_FACTS = ("vendor_id", "cpu family", "model", "stepping", "flags")


class Target:
    """The CPU that code is made for."""

    def __init__(self, triple: str, cpu: str, features: str) -> None:
        self.triple, self.cpu, self.features = triple, cpu, features

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


class HostTarget(Target):
    def __init__(self, generic: bool) -> None:
        self._is_generic = generic

    @cached_property
    def triple(self) -> str:  # type: ignore[override]
        return str(_llvm().get_process_triple())

    @cached_property
    def cpu(self) -> str:  # type: ignore[override]
        return "generic" if self._is_generic else _llvm().get_host_cpu_name()

    @cached_property
    def features(self) -> str:  # type: ignore[override]
        return "" if self._is_generic else _llvm().get_host_cpu_features().flatten()

    @cached_property
    def identity(self) -> str:
        """All that decides whether object code from another run can be used in this one."""
        cpu = _x86_cpu_by_linux() or f"{self.triple} {self.cpu} {self.features}"
        return f"{llvmlite.__version__} {self._is_generic} {cpu}"


def host_target() -> HostTarget:
    """This machine's CPU, or with TFUTILS_CPU=generic the baseline of its architecture."""
    return _host(os.environ.get("TFUTILS_CPU") == "generic")


def compile_object(ir: str, target: Target, *, optimize: bool = True) -> bytes:
    """Object code for a module. IR that is already vectorised by hand compiles faster without `optimize`."""
    llvm, machine = _llvm(), _machine(target)
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module, machine:
        module.triple = target.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        if optimize:
            builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
            builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))


class LoadedObject:
    """Object code in executable memory. Its addresses are good for as long as this object lives."""

    def __init__(self, code: bytes) -> None:
        from tfutils.jit.elf import linked  # it needs ctypes

        if found := linked(code):
            self._memory, self._find = found[0], found[1].__getitem__
            return
        llvm = _llvm()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(_host(True)))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        self._find = engine.get_function_address

    def address(self, function_name: str) -> int:
        return self._find(function_name)


_host = cache(HostTarget)


def _x86_cpu_by_linux() -> str | None:
    facts = {}
    with contextlib.suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        while line := file.readline().decode(errors="replace").strip():  # of the first core
            name, _, value = line.partition(":")
            facts[name.strip()] = value
    return " ".join(facts[name] for name in _CPU_FACTS) if facts.keys() >= set(_CPU_FACTS) else None


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


def _machine(target: Target) -> Any:
    architecture = _llvm().Target.from_triple(target.triple)
    return architecture.create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, codemodel="jitdefault", jit=True
    )
