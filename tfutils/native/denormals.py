"""TensorFlow's threads take denormal floats for zero, so whatever runs a graph in another thread must too."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir

from tfutils.jit.machine import LoadedObject, compile_object, host_target
from tfutils.native.builder import I32, I64, POINTER, VOID, Builder

_X86_FLUSH_DENORMALS = 0x8040
_ARM_FLUSH_DENORMALS = 1 << 24


def flush_denormals(code: Builder) -> Callable[[], object]:
    """Makes the CPU treat denormal floats as zero, as TensorFlow does. Returns what emits the undoing."""
    triple = code.module.triple
    if triple.startswith("x86_64"):
        with code.goto_entry_block():
            saved, changed = code.alloca(I32), code.alloca(I32)
        code.external("llvm.x86.sse.stmxcsr", VOID, saved)
        code.store(code.or_(code.load(saved), I32(_X86_FLUSH_DENORMALS)), changed)
        code.external("llvm.x86.sse.ldmxcsr", VOID, changed)
        return lambda: code.external("llvm.x86.sse.ldmxcsr", VOID, saved)
    if triple.startswith(("aarch64", "arm64")):
        before = code.external("llvm.aarch64.get.fpcr", I64)
        code.external("llvm.aarch64.set.fpcr", VOID, code.or_(before, I64(_ARM_FLUSH_DENORMALS)))
        return lambda: code.external("llvm.aarch64.set.fpcr", VOID, before)
    return lambda: None


@cache
def flushing_caller() -> Callable[[Callable[..., Any], tuple[Any, ...]], Any]:
    """A function that calls `function(*arguments)` with denormals flushed, and passes its exceptions on."""
    target, module = host_target(), ir.Module()
    module.triple = target.triple
    code = Builder(module, "call", POINTER, [POINTER, POINTER])
    restore = flush_denormals(code)
    result = code.external("PyObject_CallObject", POINTER, *code.function.args)
    restore()
    code.ret(result)
    loaded = LoadedObject(compile_object(str(module), target, optimize=False))
    caller: Any = ctypes.PYFUNCTYPE(*[ctypes.py_object] * 3)(loaded.address("call"))
    caller.owner = loaded
    return caller  # type: ignore[no-any-return]
