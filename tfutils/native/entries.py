"""Emits the functions that Python calls: for the current inputs, for a packed record, and for columns.

`evaluate` and `decide` are CPython builtins that make their own results. A ctypes call, or making the arrays
in Python, would each cost more than a small model does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from tfutils.native import deciding
from tfutils.native.abi import EVALUATE, FAULT_LIMIT, WORD, Slot
from tfutils.native.builder import I1, I32, I64, POINTER, VOID, Builder, Value, as_index
from tfutils.native.denormals import flush_denormals
from tfutils.native.internals import ARRAY_DATA_OFFSET, ARRAY_STRIDES_OFFSET, TUPLE_ITEMS_OFFSET
from tfutils.native.routine import Routine
from tfutils.native.schedule import aligned

Record = np.dtype[np.void]
_NULL = POINTER(None)
_BUFFER_WORDS, _BUFFER_LENGTH = 10, 2  # of a Py_buffer, which opens with its data


def emit_evaluate(module: Any, routine: Routine, outputs: Record, *, release_gil: bool) -> int:
    """Returns the size of the workspace that it needs."""
    code = Builder(module, EVALUATE, POINTER, [POINTER, POINTER])
    state = _pointer_at(code, code.function.args[0], ARRAY_DATA_OFFSET)

    def slot(index: int, kind: Any = POINTER) -> Value:
        return code.load(code.past(state, index, WORD), typ=kind)

    def fault_unless_zero(status: Value) -> None:
        with code.if_then(code.icmp_signed("!=", status, status.type(0)), likely=False):
            # The callback reads the status from its slot, which spares building arguments.
            code.write(code.past(state, Slot.STATUS, WORD), code.sext(status, I64))
            code.ret(code.external("PyObject_CallObject", POINTER, slot(Slot.ON_FAULT), _NULL))

    fault_unless_zero(slot(Slot.STATUS, I64))
    scratch, key = slot(Slot.WORKSPACE), slot(Slot.NEXT_KEY, I64)
    code.write(code.past(state, Slot.NEXT_KEY, WORD), code.add(key, I64(1)))
    results = _run(code, routine, slot(Slot.CONSTANTS), slot(Slot.INPUTS), scratch, key, release_gil)
    *fields, (_, status_offset) = _fields(outputs)
    fault_unless_zero(code.load(code.past(results, status_offset), typ=I32))

    result, arrays = _empty_result(code, slot, len(fields))
    for index, (field, offset) in enumerate(fields):
        dtype = slot(Slot.DTYPES + index)
        code.external("Py_IncRef", VOID, dtype)  # NumPy takes over a reference
        array = _allocated(code, _new_array(code, slot, dtype, field.shape), result)
        _copy(code, _pointer_at(code, array, ARRAY_DATA_OFFSET), code.past(results, offset), field.itemsize)
        previous = _pointer_at(code, arrays, TUPLE_ITEMS_OFFSET + index * WORD)
        code.write(code.past(arrays, TUPLE_ITEMS_OFFSET + index * WORD), array)
        code.external("Py_DecRef", VOID, previous)
    code.ret(result)
    return routine.scratch_bytes + outputs.itemsize


def emit_decide(module: Any, routine: Routine, inputs: Record, outputs: Record, *, release_gil: bool) -> None:
    """See `deciding`. The first output must be one number. The workspace is that of `evaluate`."""
    code = Builder(module, deciding.DECIDE, POINTER, [POINTER, POINTER])
    bound, record = code.function.args
    buffer = _stack_words(code, _BUFFER_WORDS)
    table = code.external("PyBytes_AsString", POINTER, _pointer_at(code, bound, TUPLE_ITEMS_OFFSET))

    def word(index: int, kind: Any = POINTER) -> Value:
        return code.load(code.past(table, index, WORD), typ=kind)

    def give_up_unless(value: Value, expected: Value, holds_buffer: bool = False) -> None:
        with code.if_then(code.icmp_signed("!=", value, expected), likely=False):
            if holds_buffer:
                code.external("PyBuffer_Release", VOID, buffer)
            code.external("PyErr_Clear", VOID)
            otherwise = _pointer_at(code, bound, TUPLE_ITEMS_OFFSET + WORD)
            code.ret(code.external("PyObject_CallOneArg", POINTER, otherwise, record))

    give_up_unless(code.load(word(deciding.STATUS_AT), typ=I64), I64(0))
    give_up_unless(code.external("PyObject_GetBuffer", I32, record, buffer, I32(0)), I32(0))
    length = code.load(code.past(buffer, _BUFFER_LENGTH, WORD), typ=I64)
    give_up_unless(length, word(deciding.RECORD_SIZE, I64), holds_buffer=True)
    source, target = _pointer_at(code, buffer, 0), word(deciding.INPUTS_AT)
    for index, (field, offset) in enumerate(_fields(inputs), deciding.OFFSETS):
        origin = word(index, I64)
        with code.if_then(code.icmp_signed("!=", origin, I64(deciding.ABSENT)), likely=True):
            _copy(code, code.past(target, offset), code.past(source, origin), field.itemsize)
    code.external("PyBuffer_Release", VOID, buffer)

    key, scratch = code.load(word(deciding.NEXT_KEY_AT), typ=I64), word(deciding.WORKSPACE_AT)
    results = _run(code, routine, word(deciding.CONSTANTS_AT), target, scratch, key, release_gil)
    (first, offset), *_, (_, status_offset) = _fields(outputs)
    give_up_unless(code.load(code.past(results, status_offset), typ=I32), I32(0))
    code.write(word(deciding.NEXT_KEY_AT), code.add(key, I64(1)))  # only now, so that a failure recurs
    code.ret(_python_number(code, code.read(code.past(results, offset), first.base), first.base.kind))


def emit_rows(
    module: Any,
    name: str,
    routine: Routine,
    events: int,
    inputs: Record,
    read: Sequence[str],
    outputs: Record,
) -> int:
    """An `abi.RowsFunction`, for a routine of `events` events. Returns the size of its workspace."""
    code = Builder(module, name, I64, [POINTER, POINTER, POINTER, POINTER, I64, I64, I64])
    constants, scratch, arrays, offsets, start, stop, first_key = code.function.args
    records = code.past(scratch, routine.scratch_bytes)
    results = code.past(records, aligned(events * inputs.itemsize))
    read_fields = [dict(zip(inputs.names or (), _fields(inputs), strict=True))[each] for each in read]
    *written_fields, (_, status_offset) = _fields(outputs)

    count = len(read) + len(written_fields)
    starts, strides = _stack_words(code, count), _stack_words(code, count)

    def locate(column: Value) -> None:
        array = _pointer_at(code, code.past(arrays, column, WORD), TUPLE_ITEMS_OFFSET)
        offset = code.load(code.past(offsets, column, WORD), typ=I64)
        data = _pointer_at(code, array, ARRAY_DATA_OFFSET)
        code.write(code.past(starts, column, WORD), code.past(data, offset))
        stride = code.load(_pointer_at(code, array, ARRAY_STRIDES_OFFSET), typ=I64)
        code.write(code.past(strides, column, WORD), stride)

    def cell(column: int, event: Value) -> Value:
        stride = code.load(code.past(strides, column, WORD), typ=I64)
        return code.past(_pointer_at(code, starts, column * WORD), code.mul(event, stride))

    def block(done: Value) -> None:
        def event_at(position: Value) -> Value:  # the last block repeats its last event
            return code.smaller(code.add(code.add(start, done), as_index(position)), code.plus(stop, -1))

        def copy_in(position: Value) -> None:
            event, record = event_at(position), code.past(records, position, inputs.itemsize)
            code.write(code.past(scratch, position, WORD), code.add(first_key, event))
            for column, (field, offset) in enumerate(read_fields):
                _copy(code, code.past(record, offset), cell(column, event), field.itemsize)

        def copy_out(position: Value) -> None:
            event, result = event_at(position), code.past(results, position, outputs.itemsize)
            status = code.sext(code.load(code.past(result, status_offset), typ=I32), I64)
            with code.if_then(code.icmp_signed("!=", status, I64(0)), likely=False):
                restore()
                code.ret(code.add(code.mul(event, I64(FAULT_LIMIT)), status))
            for column, (field, offset) in enumerate(written_fields, len(read)):
                _copy(code, cell(column, event), code.past(result, offset), field.itemsize)

        code.repeat(events, copy_in)
        routine.call(code, constants, records, results, scratch)
        code.repeat(events, copy_out)

    restore = flush_denormals(code)
    code.repeat(count, locate)
    code.repeat(code.sub(stop, start), block, events)
    restore()
    code.ret(I64(0))
    return routine.scratch_bytes + aligned(events * inputs.itemsize) + events * outputs.itemsize


def _run(
    code: Builder,
    routine: Routine,
    constants: Value,
    inputs: Value,
    scratch: Value,
    key: Value,
    release_gil: bool,
) -> Value:
    """Evaluates one event, and gives the address of its outputs."""
    results = code.past(scratch, routine.scratch_bytes)
    code.write(scratch, key)
    thread = code.external("PyEval_SaveThread", POINTER) if release_gil else None
    restore = flush_denormals(code)
    routine.call(code, constants, inputs, results, scratch)
    restore()
    if thread:
        code.external("PyEval_RestoreThread", VOID, thread)
    return results


def _python_number(code: Builder, number: Value, kind: str) -> Value:
    maker, widen, wide = {
        "b": ("PyBool_FromLong", code.zext, I64),
        "i": ("PyLong_FromLongLong", code.sext, I64),
        "u": ("PyLong_FromUnsignedLongLong", code.zext, I64),
        "f": ("PyFloat_FromDouble", code.fpext, ir.DoubleType()),
    }[kind]
    return code.external(maker, POINTER, widen(number, wide))


def _empty_result(code: Builder, slot: Any, count: int) -> list[Value]:
    """A result and its tuple: the spare ones if nobody else holds them, as CPython's `zip` does, else new."""
    spare = slot(Slot.SPARE_RESULT)
    spare_arrays = _pointer_at(code, spare, slot(Slot.ARRAYS_OFFSET, I64))
    references = code.add(code.load(spare, typ=I64), code.load(spare_arrays, typ=I64))  # see `internals`
    with code.if_else(code.icmp_signed("==", references, I64(2))) as (is_free, is_held):
        with is_free:
            code.external("Py_IncRef", VOID, spare)
            reused = code.block
        with is_held:
            arrays = _allocated(code, code.external("PyTuple_New", POINTER, I64(count)))
            made = code.external("PyType_GenericAlloc", POINTER, slot(Slot.RESULT_TYPE), I64(0))
            result = _allocated(code, made, arrays)
            code.external("Py_IncRef", VOID, slot(Slot.NAMES))
            code.write(code.past(result, slot(Slot.ARRAYS_OFFSET, I64)), arrays)
            code.write(code.past(result, slot(Slot.NAMES_OFFSET, I64)), slot(Slot.NAMES))
            created = code.block
    chosen = [code.phi(POINTER), code.phi(POINTER)]
    for phi, old, new in zip(chosen, (spare, spare_arrays), (result, arrays), strict=True):
        phi.add_incoming(old, reused)
        phi.add_incoming(new, created)
    return chosen


def _allocated(code: Builder, made: Value, owner: Value = _NULL) -> Value:
    with code.if_then(code.icmp_unsigned("==", made, _NULL), likely=False):
        code.external("Py_DecRef", VOID, owner)
        code.ret(_NULL)
    return made


def _new_array(code: Builder, slot: Any, dtype: Value, shape: tuple[int, ...]) -> Value:
    sizes = ir.GlobalVariable(
        code.module, ir.ArrayType(I64, len(shape) + 1), code.module.get_unique_name("shape")
    )
    sizes.initializer, sizes.global_constant, sizes.linkage = sizes.value_type([*shape, 0]), True, "internal"
    arguments = [slot(Slot.ARRAY_TYPE), dtype, I32(len(shape)), sizes, _NULL, _NULL, I32(0), _NULL]
    new_from_descr = ir.FunctionType(POINTER, [argument.type for argument in arguments])
    return code.call(slot(Slot.NEW_ARRAY, new_from_descr.as_pointer()), arguments)


def _stack_words(code: Builder, count: int) -> Value:
    words = code.alloca(I64, count)
    words.type = POINTER  # llvmlite gives a typed pointer, and would refuse to store anything else there
    return words


def _fields(record: Any) -> list[tuple[np.dtype[Any], int]]:
    return [record.fields[name] for name in record.names]


def _pointer_at(code: Builder, base: Value, offset: Value) -> Value:
    return code.load(code.past(base, offset), typ=POINTER)


def _copy(code: Builder, target: Value, source: Value, size: int) -> None:
    code.external("llvm.memcpy.p0.p0.i64", VOID, target, source, I64(size), I1(0))
