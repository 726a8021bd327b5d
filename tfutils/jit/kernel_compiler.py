"""Turns a kernel into LLVM IR that stands alone. Importing it imports Numba, which is slow."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.extending import intrinsic

from tfutils.jit.machine import ENTRY_NAME
from tfutils.jit.primitives import Emitter
from tfutils.jit.wrapping import WrappingCompiler

# Without reference counts, Python wrappers or exceptions, the code refers to nothing of Numba's.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel_ir(function: FunctionType) -> str:
    """A module whose one visible function is the kernel, callable from C."""
    compiled = _compiled(function)
    (result,) = compiled.overloads.values()
    name = result.fndesc.llvm_func_name
    parameters = "".join(f", i64 %a{index}" for index in range(function.__code__.co_argcount))
    entry = f"""
        declare i32 @"{name}"(ptr, ptr{parameters})
        define i64 @{ENTRY_NAME}({parameters[2:]}) {{
            %result = alloca i64
            %error = alloca ptr
            call i32 @"{name}"(ptr %result, ptr %error{parameters})
            %value = load i64, ptr %result
            ret i64 %value
        }}"""
    with llvm.create_context() as context:
        module = llvm.parse_assembly(result.library.get_llvm_str(), context)
        with module:
            module.link_in(llvm.parse_assembly(entry, context))
            for value in [*module.functions, *module.global_variables]:
                if not value.is_declaration and value.name != ENTRY_NAME:
                    value.linkage = "internal"
            return str(module)


@cache
def _compiled(function: FunctionType) -> Any:
    """Numba's form of a function whose parameters are all integers."""
    namespace = dict(function.__globals__)
    for name in namespace.keys() & function.__code__.co_names:
        if hasattr(value := namespace[name], "is_kernel_helper"):
            namespace[name] = _compiled(value)
        elif hasattr(value, "is_kernel_primitive"):
            namespace[name] = _intrinsic(value)
    twin = FunctionType(function.__code__, namespace, function.__name__)
    signature = (types.int64,) * function.__code__.co_argcount
    return numba.njit(signature, pipeline_class=WrappingCompiler, **_OPTIONS)(twin)


@cache
def _intrinsic(emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            kind.literal_value
            if isinstance(kind, types.StringLiteral)
            else context.cast(builder, builder.extract_value(values[0], position), kind, types.int64)
            for position, kind in enumerate(signature.args[0])
        ]
        return emit(Emitter(builder), *arguments)

    def typer(context: Any, *kinds: Any) -> Any:
        if any(kind == types.unicode_type for kind in kinds):
            return None  # Numba then asks again, with the literal
        return types.int64(types.StarArgTuple.from_types(kinds)), generate

    typer.__name__ = emit.__name__
    return intrinsic(typer)
