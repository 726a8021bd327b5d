"""A thin layer over llvmlite's IR builder: NumPy types, vectors of any width, and loops.

A value of width 1 is a scalar. A bool is one bit in a register and one byte in memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from tfutils.jit.machine import Target

Value = Any  # llvmlite has no type annotations
POINTER, VOID = ir.PointerType(), ir.VoidType()
I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))


@dataclass(frozen=True)
class Vectors:
    """A CPU's vector registers. They guide speed only: LLVM splits a vector that is too wide."""

    size: int
    count: int

    @classmethod
    def of(cls, target: Target) -> Vectors:
        if target.has("avx512f"):
            return cls(64, 32)
        return cls(32 if target.has("avx") else 16, 16 if target.triple.startswith("x86") else 32)

    def lanes(self, dtype: np.dtype[Any]) -> int:
        return self.size // max(dtype.itemsize, 4)


def register_type(dtype: np.dtype[Any], width: int = 1) -> Any:
    if dtype.kind == "f":
        return widened(ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType(), width)
    return widened(I1 if dtype.kind == "b" else ir.IntType(8 * dtype.itemsize), width)


def widened(scalar_type: Any, width: int) -> Any:
    return scalar_type if width == 1 else ir.VectorType(scalar_type, width)


def width_of(value: Value) -> int:
    return getattr(value.type, "count", 1)


def filled(kind: Any, number: float) -> Value:
    """A constant of this scalar or vector type."""
    return kind([kind.element(number)] * kind.count) if isinstance(kind, ir.VectorType) else kind(number)


def as_index(number: Value) -> Value:
    return I64(number) if isinstance(number, int) else number


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """Writes one function."""

    def __init__(self, module: Any, name: str, result: Any, arguments: Sequence[Any]) -> None:
        super().__init__(ir.Function(module, ir.FunctionType(result, arguments), name).append_basic_block())
        self.function.attributes.add("nounwind")

    def external(self, name: str, result: Any, *arguments: Value) -> Value:
        """Calls an LLVM intrinsic, or a C function of this process."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, kind, name), arguments)

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """Calls an intrinsic that gives the type of its first argument."""
        kind = arguments[0].type
        prefix = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        return self.external(
            f"llvm.{name}.{prefix}{getattr(kind, 'element', kind).intrinsic_name}", kind, *arguments
        )

    def past(self, pointer: Value, steps: Value, stride: int = 1) -> Value:
        """The address `steps * stride` bytes further on."""
        if not stride or (isinstance(steps, int) and not steps):
            return pointer
        offset = steps * stride if isinstance(steps, int) else self.mul(steps, I64(stride))
        return self.gep(pointer, [as_index(offset)], source_etype=I8)

    def read(self, pointer: Value, dtype: np.dtype[Any], width: int = 1, stride: int | None = None) -> Value:
        """`width` elements, `stride` bytes apart (by default, adjacent)."""
        if width > 1 and stride == 0:
            return self.splat(self.read(pointer, dtype), width)
        if width > 1 and stride not in (None, dtype.itemsize):
            return self.vector(
                [self.read(self.past(pointer, lane, stride or 0), dtype) for lane in range(width)]
            )
        if dtype.kind != "b":
            return self.load(pointer, typ=register_type(dtype, width), align=1)  # records are packed
        stored = self.load(pointer, typ=widened(I8, width), align=1)
        return self.icmp_unsigned("!=", stored, filled(stored.type, 0))

    def write(self, pointer: Value, value: Value, stride: int | None = None) -> None:
        """`stride` is for elements that are not adjacent."""
        if stride is not None:
            for lane, element in enumerate(self.lanes(value)):
                self.write(self.past(pointer, lane, stride), element)
            return
        is_bool = getattr(value.type, "element", value.type) == I1
        self.store(self.zext(value, widened(I8, width_of(value))) if is_bool else value, pointer, align=1)

    def lanes(self, value: Value) -> list[Value]:
        width = width_of(value)
        return [value] if width == 1 else [self.extract_element(value, I32(lane)) for lane in range(width)]

    def vector(self, lanes: Sequence[Value]) -> Value:
        if len(lanes) == 1:
            return lanes[0]
        result = ir.VectorType(lanes[0].type, len(lanes))(ir.Undefined)
        for position, lane in enumerate(lanes):
            result = self.insert_element(result, lane, I32(position))
        return result

    def splat(self, scalar: Value, width: int) -> Value:
        return self.shuffled(scalar, [0] * width)

    def shuffled(self, value: Value, positions: Sequence[int]) -> Value:
        """These lanes of a scalar or vector."""
        if list(positions) == list(range(width_of(value))):
            return value
        if len(positions) == 1:
            return self.extract_element(value, I32(positions[0]))
        if width_of(value) == 1:
            value = self.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, I32(0))
        return self.shuffle_vector(value, value, ir.VectorType(I32, len(positions))(list(positions)))

    def smaller(self, first: Value, second: Value) -> Value:
        """Of two indices, each a Python integer or an unsigned value."""
        if isinstance(first, int) and isinstance(second, int):
            return min(first, second)
        return self.intrinsic("umin", as_index(first), as_index(second))

    def plus(self, index: Value, amount: int) -> Value:
        return index + amount if isinstance(index, int) else self.add(index, I64(amount)) if amount else index

    def fold(
        self,
        stop: Value,
        initial: Sequence[Value],
        body: Callable[[Value, list[Value]], Sequence[Value]],
        step: int = 1,
    ) -> list[Value]:
        """`for index in range(0, stop, step): values = body(index, values)`. A single pass needs no loop."""
        if isinstance(stop, int) and stop <= step:
            return list(body(0, list(initial)) if stop > 0 else initial)
        before, loop, after = self.block, self.append_basic_block(), self.append_basic_block()
        self.cbranch(I1(1) if isinstance(stop, int) else self.icmp_signed(">", stop, I64(0)), loop, after)
        self.position_at_end(loop)
        index, *carried = phis = [self.phi(value.type) for value in (I64(0), *initial)]
        updated = body(index, carried)
        following = self.add(index, I64(step), flags=("nuw", "nsw"))
        latch = self.block
        self.cbranch(self.icmp_signed("<", following, as_index(stop)), loop, after)
        self.position_at_end(after)
        results = [self.phi(value.type) for value in initial]
        for phi, first, later in zip(
            phis + results, (I64(0), *initial, *initial), (following, *updated, *updated), strict=True
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(later, latch)
        return results

    def repeat(self, stop: Value, body: Callable[[Value], object], step: int = 1) -> None:
        def without_values(index: Value, _: list[Value]) -> list[Value]:
            body(index)
            return []

        self.fold(stop, [], without_values, step)

    def in_chunks(self, count: int, width: int, body: Callable[[Value, int], object]) -> None:
        """Calls `body(start, width)` over `range(count)`; the last chunk may be narrower."""
        whole = count - count % width
        self.repeat(whole, lambda start: body(start, width), width)
        if count > whole:
            body(whole, count - whole)
