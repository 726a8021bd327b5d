"""What kernels can do beyond Python's arithmetic.

Each function here emits the LLVM IR of one operation; a kernel calls it without the first argument.
Integers are 64 bits, signed, and wrap around. Loads and stores need no alignment and check nothing.
A `text` is a literal ASCII string.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, cast

if TYPE_CHECKING:
    from tfutils.jit.kernel_compiler import Emitter

_Parameters = ParamSpec("_Parameters")


def primitive(emit: Callable[Concatenate["Emitter", _Parameters], Any]) -> Callable[_Parameters, int]:
    emit.is_kernel_primitive = True  # type: ignore[attr-defined]
    return cast(Callable[_Parameters, int], emit)


def table(make: Callable[[], bytes]) -> Callable[[], int]:
    """Marks a function that makes constant bytes. In a kernel, calling it gives their address."""

    def emit(code: "Emitter") -> Any:
        return code.constant(make())

    emit.__module__, emit.__name__ = make.__module__, make.__name__
    return primitive(emit)


@primitive
def load8(code: "Emitter", address: int) -> Any:
    return code.load(address, 8)


@primitive
def load16(code: "Emitter", address: int) -> Any:
    return code.load(address, 16)


@primitive
def load32(code: "Emitter", address: int) -> Any:
    return code.load(address, 32)


@primitive
def load64(code: "Emitter", address: int) -> Any:
    return code.load(address, 64)


@primitive
def store8(code: "Emitter", address: int, value: int) -> Any:
    """Like every store, returns the address after what it stored."""
    return code.store(address, value, 8)


@primitive
def store16(code: "Emitter", address: int, value: int) -> Any:
    return code.store(address, value, 16)


@primitive
def store32(code: "Emitter", address: int, value: int) -> Any:
    return code.store(address, value, 32)


@primitive
def store64(code: "Emitter", address: int, value: int) -> Any:
    return code.store(address, value, 64)


@primitive
def copy(code: "Emitter", address: int, source: int, size: int) -> Any:
    """Returns the end of the copy. The two may overlap."""
    code.call("memmove", code.bytes, code.pointer(address), code.pointer(source), size)
    return code.builder.add(address, size)


@primitive
def put(code: "Emitter", address: int, text: str) -> Any:
    """Writes the text and returns its end."""
    emit: Any = copy
    return emit(code, address, code.constant(text.encode()), code.word(len(text)))


@primitive
def same_bytes(code: "Emitter", address: int, other: int, size: int) -> Any:
    order = code.call("memcmp", code.integer(32), code.pointer(address), code.pointer(other), size)
    return code.widen(code.builder.icmp_signed("==", order, order.type(0)))


@primitive
def starts_with(code: "Emitter", address: int, end: int, text: str) -> Any:
    """The text's length if the bytes from `address` to `end` start with it, else 0."""
    builder, size = code.builder, code.word(len(text))
    constant = code.constant(text.encode())
    fits = builder.icmp_signed(">=", builder.sub(end, address), size)
    emit: Any = same_bytes
    same = emit(code, builder.select(fits, address, constant), constant, size)
    return builder.mul(builder.and_(same, code.widen(fits)), size)


@primitive
def shift_right(code: "Emitter", value: int, count: int) -> Any:
    """Shifts zeros in. The count is below 64."""
    return code.builder.lshr(value, count)


@primitive
def is_below(code: "Emitter", left: int, right: int) -> Any:
    """Compares as unsigned."""
    return code.widen(code.builder.icmp_unsigned("<", left, right))


@primitive
def divide(code: "Emitter", value: int, divisor: int) -> Any:
    """Divides as unsigned."""
    return code.builder.udiv(value, divisor)


@primitive
def multiply_high(code: "Emitter", left: int, right: int) -> Any:
    """The upper half of the unsigned product."""
    builder, wide = code.builder, code.integer(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    return builder.trunc(builder.lshr(product, wide(64)), code.word)


@primitive
def leading_zeros(code: "Emitter", value: int) -> Any:
    return code.builder.ctlz(value, code.integer(1)(0))


@primitive
def narrow_float(code: "Emitter", bits: int) -> Any:
    """From a double's bits to those of the nearest float."""
    builder = code.builder
    single = builder.fptrunc(builder.bitcast(bits, code.double), code.single)
    return code.widen(builder.bitcast(single, code.integer(32)))


@primitive
def widen_float(code: "Emitter", bits: int) -> Any:
    """From a float's bits to those of the same number as a double."""
    builder = code.builder
    single = builder.bitcast(builder.trunc(bits, code.integer(32)), code.single)
    return builder.bitcast(builder.fpext(single, code.double), code.word)


@primitive
def strtod(code: "Emitter", address: int) -> Any:
    """The C library's reading of a NUL-terminated number, as a double's bits."""
    number = code.call("strtod", code.double, code.pointer(address), code.bytes(None))
    return code.builder.bitcast(number, code.word)


@primitive
def scratch(code: "Emitter") -> Any:
    """The address of 1 KiB on the calling function's stack."""
    return code.allocate(1024)
