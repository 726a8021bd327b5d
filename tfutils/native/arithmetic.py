"""The elementwise operations, as LLVM instructions. None traps or is undefined, whatever its operands."""

from typing import Any

import numpy as np
from llvmlite import ir

from tfutils.native.builder import I32, I64, Builder, Value, filled, register_type, widened, width_of

# The builder's method for floats, for signed integers, and for unsigned ones and bools.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "remainder": ("frem", "srem", "urem"),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "shift_left": ("", "shl", "shl"),
    "shift_right": ("", "ashr", "lshr"),
    "select": ("select", "select", "select"),
}
_FLOAT_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "rint", "pow", "sin", "cos", "exp", "log")},
    "absolute": "fabs",
    "copy_sign": "copysign",
    "multiply_add": "fmuladd",
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}


def compute(code: Builder, op: str, dtype: np.dtype[Any], *values: Value) -> Value:
    """`dtype` is that of the last operand."""
    is_float, is_signed = dtype.kind == "f", dtype.kind == "i"
    first = values[0]
    if op in _COMPARISONS:
        float_comparison = code.fcmp_unordered if op == "not_equal" else code.fcmp_ordered
        comparison = float_comparison if is_float else code.icmp_signed if is_signed else code.icmp_unsigned
        return comparison(_COMPARISONS[op], *values)
    if op in ("maximum", "minimum"):
        second = values[1]
        beaten = compute(code, "less", dtype, *(values if op == "maximum" else reversed(values)))
        chosen = code.select(beaten, second, first)
        if not is_float:
            return chosen
        return code.select(code.fcmp_unordered("uno", second, second), second, chosen)  # a NaN always wins
    if is_float and op in _FLOAT_INTRINSICS:
        return code.intrinsic(_FLOAT_INTRINSICS[op], *values)
    if op == "negate":
        return code.fneg(first) if is_float else code.sub(filled(first.type, 0), first)
    if op == "absolute":
        return (
            compute(code, "maximum", dtype, first, compute(code, "negate", dtype, first))
            if is_signed
            else first
        )
    if op == "multiply_add":
        return code.add(code.mul(first, values[1]), values[2])
    if op in ("divide", "remainder") and not is_float:
        values = (first, _harmless_divisor(code, dtype, *values))
    return getattr(code, _INSTRUCTIONS[op][0 if is_float else 1 if is_signed else 2])(*values)


def convert(code: Builder, value: Value, source: np.dtype[Any], target: np.dtype[Any]) -> Value:
    """A C cast."""
    width = width_of(value)
    kind = register_type(target, width)
    if target.kind == "b":
        return compute(code, "not_equal", source, value, filled(value.type, 0))
    if target.kind == "f":
        float_method = "fpext" if target.itemsize > source.itemsize else "fptrunc"
        return getattr(code, {"f": float_method, "i": "sitofp"}.get(source.kind, "uitofp"))(value, kind)
    if source.kind == "f":
        # Out of range, C leaves the answer to the CPU's instruction, and so does TensorFlow.
        is_wide = target.itemsize == 8 or target == np.uint32
        whole = _frozen(code, code.fptosi(value, widened(I64 if is_wide else I32, width)))
        if target == np.uint64:
            is_huge = code.fcmp_ordered(">=", value, filled(value.type, 2.0**63))
            return code.select(is_huge, _frozen(code, code.fptoui(value, kind)), whole)
        return code.trunc(whole, kind)
    if source.kind != "b" and target.itemsize <= source.itemsize:
        return code.trunc(value, kind)
    return code.sext(value, kind) if source.kind == "i" else code.zext(value, kind)


def _harmless_divisor(code: Builder, dtype: np.dtype[Any], dividend: Value, divisor: Value) -> Value:
    """1 in place of the divisors that would kill the process. The graph checks for 0 itself."""
    traps = code.icmp_unsigned("==", divisor, filled(divisor.type, 0))
    if dtype.kind == "i":
        is_lowest = code.icmp_signed("==", dividend, filled(divisor.type, np.iinfo(dtype).min))
        traps = code.or_(
            traps, code.and_(is_lowest, code.icmp_signed("==", divisor, filled(divisor.type, -1)))
        )
    return code.select(traps, filled(divisor.type, 1), divisor)


def _frozen(code: Builder, value: Value) -> Value:
    instruction = ir.Instruction(code.block, value.type, "freeze", [value])
    code._insert(instruction)
    return instruction
