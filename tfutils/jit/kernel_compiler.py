"""Turns a kernel into LLVM IR that stands alone. This is the only module that imports Numba."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils, compiler, compiler_machinery, lowering, typed_passes, types
from numba.extending import intrinsic

from tfutils.jit.kernels import ENTRY_NAME, globals_used

# Without reference counts, Python wrappers or exceptions, the code refers to nothing of Numba's.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Emitter:
    """What `primitives` builds IR with."""

    integer = ir.IntType
    word = ir.IntType(64)
    bytes = ir.IntType(8).as_pointer()
    single = ir.FloatType()
    double = ir.DoubleType()

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def pointer(self, address: Any, bits: int = 8) -> Any:
        return self.builder.inttoptr(address, ir.IntType(bits).as_pointer())

    def widen(self, value: Any) -> Any:
        return self.builder.zext(value, self.word)

    def load(self, address: Any, bits: int) -> Any:
        return self.widen(self.builder.load(self.pointer(address, bits), align=1))

    def store(self, address: Any, value: Any, bits: int) -> Any:
        self.builder.store(self.builder.trunc(value, ir.IntType(bits)), self.pointer(address, bits), align=1)
        return self.builder.add(address, self.word(bits // 8))

    def constant(self, data: Any) -> Any:
        name = self.builder.module.get_unique_name("constant")
        variable = cgutils.global_constant(self.builder, name, cgutils.make_bytearray(data))
        return self.builder.ptrtoint(variable, self.word)

    def allocate(self, size: int) -> Any:
        with self.builder.goto_entry_block():
            return self.builder.ptrtoint(self.builder.alloca(ir.ArrayType(self.word, size // 8)), self.word)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Calls the C library."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )


class _WrappingLower(lowering.Lower):  # type: ignore[misc]
    """Numba tells LLVM that signed integers never overflow, and LLVM would delete the tests for it."""

    def post_lower(self) -> None:
        for block in self.function.blocks:
            for instruction in block.instructions:
                instruction.flags = [flag for flag in instruction.flags if flag != "nsw"]
        super().post_lower()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _WrappingLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "tfutils_wrapping_lowering"
    lowering_class = _WrappingLower


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_WrappingLowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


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
    namespace = globals_used(function)
    for name, value in namespace.items():
        if hasattr(value, "is_kernel_helper"):
            namespace[name] = _compiled(value)
        elif hasattr(value, "is_kernel_primitive"):
            namespace[name] = _intrinsic(value)
    namespace["__name__"] = function.__module__
    twin = FunctionType(function.__code__, namespace, function.__name__)
    return numba.njit((types.int64,) * function.__code__.co_argcount, pipeline_class=_Compiler, **_OPTIONS)(
        twin
    )


@cache
def _intrinsic(emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            kind.literal_value
            if isinstance(kind, types.StringLiteral)  # type: ignore[attr-defined]
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        return emit(Emitter(builder), *arguments)

    def typer(context: Any, *kinds: Any) -> Any:
        if any(kind == types.unicode_type for kind in kinds):
            return None  # Numba then asks again, with the literal
        return types.int64(types.StarArgTuple.from_types(kinds)), generate  # type: ignore[attr-defined]

    typer.__name__ = emit.__name__
    return intrinsic(typer)
