"""The one layer that calls into LLVM: IR text to object code, and object code to addresses."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

ENTRY_NAME = "kernel"  # the one visible function in a kernel's object code


@dataclass(frozen=True)
class Target:
    """The CPU that code is made for."""

    triple: str
    cpu: str
    features: str

    @property
    def identity(self) -> str:
        """All that decides whether object code from another run can be used in this one."""
        return f"{llvmlite.__version__} {self.triple} {self.cpu} {self.features}"

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


def host_target() -> Target:
    """This machine's CPU, or with TFUTILS_CPU=generic the baseline of its architecture."""
    return _target(generic=os.environ.get("TFUTILS_CPU") == "generic")


def compile_object(ir: str, target: Target, *, optimize: bool = True) -> bytes:
    """Object code for a module. IR that is already vectorised by hand compiles faster without `optimize`."""
    machine = _machine(target)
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
        machine = _machine(_target(generic=True))
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function_name: str) -> int:
        return int(self._engine.get_function_address(function_name))


@cache
def _target(*, generic: bool) -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if generic:
        return Target(llvm.get_process_triple(), "generic", "")
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def _machine(target: Target) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, codemodel="jitdefault", jit=True
    )
