"""What kernels can do beyond Python's arithmetic.

Each function here emits the LLVM IR of one operation; a kernel calls it without the first argument.
Integers are 64 bits, signed, and wrap around. Loads and stores need no alignment and check nothing.
A `text` is a literal ASCII string.
"""

from collections.abc import Callable
from typing import Any, Concatenate, cast

from llvmlite import ir

WORD, _BYTE = ir.IntType(64), ir.IntType(8)
_FLOAT, _DOUBLE = ir.FloatType(), ir.DoubleType()


class Emitter:
    """An IR builder, for code in which every value and address is a word."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def pointer(self, address: Any, kind: Any = _BYTE) -> Any:
        return self.builder.inttoptr(address, kind.as_pointer())

    def widen(self, value: Any) -> Any:
        return self.builder.zext(value, WORD)

    def constant(self, data: bytes) -> Any:
        module, kind = self.builder.module, ir.ArrayType(_BYTE, len(data))
        variable = ir.GlobalVariable(module, kind, module.get_unique_name("constant"))
        variable.initializer, variable.global_constant = kind(bytearray(data)), True
        variable.linkage = "internal"
        return self.builder.ptrtoint(variable, WORD)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Calls the C library."""
        module, kind = self.builder.module, ir.FunctionType(result, [value.type for value in arguments])
        return self.builder.call(module.globals.get(name) or ir.Function(module, kind, name), arguments)


def primitive[**Parameters](
    emit: Callable[Concatenate[Emitter, Parameters], Any],
) -> Callable[Parameters, int]:
    emit.is_kernel_primitive = True  # type: ignore[attr-defined]
    return cast(Callable[Parameters, int], emit)


def table(make: Callable[[], bytes]) -> Callable[[], int]:
    """Marks a function that makes constant bytes. In a kernel, calling it gives their address."""

    def emit(code: Emitter) -> Any:
        return code.constant(make())

    emit.__module__, emit.__name__ = make.__module__, make.__name__
    return primitive(emit)


def _load_and_store(kind: Any) -> tuple[Callable[[int], int], Callable[[int, int], int]]:
    def load(code: Emitter, address: int) -> Any:
        return code.widen(code.builder.load(code.pointer(address, kind), align=1))

    def store(code: Emitter, address: int, value: int) -> Any:
        """Returns the address after what it stored."""
        code.builder.store(code.builder.trunc(value, kind), code.pointer(address, kind), align=1)
        return code.builder.add(address, WORD(kind.width // 8))

    return primitive(load), primitive(store)


load8, store8 = _load_and_store(_BYTE)
load16, store16 = _load_and_store(ir.IntType(16))
load32, store32 = _load_and_store(ir.IntType(32))
load64, store64 = _load_and_store(WORD)


@primitive
def copy(code: Emitter, address: int, source: int, size: int) -> Any:
    """Returns the end of the copy. The two may overlap."""
    code.call("memmove", _BYTE.as_pointer(), code.pointer(address), code.pointer(source), size)
    return code.builder.add(address, size)


@primitive
def put(code: Emitter, address: int, text: str) -> Any:
    """Writes the text and returns its end."""
    emit: Any = copy
    return emit(code, address, code.constant(text.encode()), WORD(len(text)))


@primitive
def same_bytes(code: Emitter, address: int, other: int, size: int) -> Any:
    order = code.call("memcmp", ir.IntType(32), code.pointer(address), code.pointer(other), size)
    return code.widen(code.builder.icmp_signed("==", order, order.type(0)))


@primitive
def starts_with(code: Emitter, address: int, end: int, text: str) -> Any:
    """The text's length if the bytes from `address` to `end` start with it, else 0."""
    builder, size = code.builder, WORD(len(text))
    constant = code.constant(text.encode())
    fits = builder.icmp_signed(">=", builder.sub(end, address), size)
    emit: Any = same_bytes
    same = emit(code, builder.select(fits, address, constant), constant, size)
    return builder.mul(builder.and_(same, code.widen(fits)), size)


@primitive
def shift_right(code: Emitter, value: int, count: int) -> Any:
    """Shifts zeros in. The count is below 64."""
    return code.builder.lshr(value, count)


@primitive
def is_below(code: Emitter, left: int, right: int) -> Any:
    """Compares as unsigned."""
    return code.widen(code.builder.icmp_unsigned("<", left, right))


@primitive
def divide(code: Emitter, value: int, divisor: int) -> Any:
    """Divides as unsigned."""
    return code.builder.udiv(value, divisor)


@primitive
def multiply_high(code: Emitter, left: int, right: int) -> Any:
    """The upper half of the unsigned product."""
    builder, wide = code.builder, ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide(64)), WORD)


@primitive
def leading_zeros(code: Emitter, value: int) -> Any:
    return code.builder.ctlz(value, ir.IntType(1)(0))


@primitive
def narrow_float(code: Emitter, bits: int) -> Any:
    """From a double's bits to those of the nearest float."""
    builder = code.builder
    single = builder.fptrunc(builder.bitcast(bits, _DOUBLE), _FLOAT)
    return code.widen(builder.bitcast(single, ir.IntType(32)))


@primitive
def widen_float(code: Emitter, bits: int) -> Any:
    """From a float's bits to those of the same number as a double."""
    builder = code.builder
    single = builder.bitcast(builder.trunc(bits, ir.IntType(32)), _FLOAT)
    return builder.bitcast(builder.fpext(single, _DOUBLE), WORD)


@primitive
def strtod(code: Emitter, address: int) -> Any:
    """The C library's reading of a NUL-terminated number, as a double's bits."""
    number = code.call("strtod", _DOUBLE, code.pointer(address), _BYTE.as_pointer()(None))
    return code.builder.bitcast(number, WORD)


@primitive
def scratch(code: Emitter) -> Any:
    """The address of 1 KiB on the calling function's stack."""
    with code.builder.goto_entry_block():
        return code.builder.ptrtoint(code.builder.alloca(ir.ArrayType(WORD, 128)), WORD)
