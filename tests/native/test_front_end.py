"""A graph built as a front end builds one, compiled and run without TensorFlow or a model file."""

import gc
import sys

import numpy as np
import pytest

from tfutils.jit.machine import host_target
from tfutils.native import checks, compound
from tfutils.native.compiler import compile_graph
from tfutils.native.graph import Graph, Input
from tfutils.native.runtime import LoadedProgram, Machine

RECORD = np.dtype([("scores", "f4", (4,)), ("at", "i8"), ("parts", "i8")])


class Outputs:
    __slots__ = ("arrays", "names")

    def __init__(self, arrays, names):
        self.arrays, self.names = arrays, names


@pytest.fixture
def record():
    return np.array(([1, 7, 7, 3], 3, -2), RECORD)


@pytest.fixture
def machine(record):
    scores, at, parts = (Input(RECORD[name].base, RECORD[name].shape, (), name) for name in RECORD.names)
    found = checks.Checks()
    outputs = [
        compound.softmax(scores),
        compound.first_extreme("maximum", scores),
        compound.top_k(found.require, scores, 3)[1],
        compound.bucketize(scores, np.float32([3, 5])),
        checks.gather(found.require, scores, at, 0, 0),
        checks.floor_divide(found.require, at, parts),
    ]

    def fail(status, event):
        raise RuntimeError(found.messages[status - 1])

    program = LoadedProgram(compile_graph(Graph(RECORD, outputs, found.status), host_target()))
    layouts = [(node.dtype, node.shape) for node in outputs]
    return Machine(program, record, layouts, (Outputs.arrays, Outputs.names), ["names"], fail)


def test_compound_ops(machine, record):
    shares, *others = machine.evaluate().arrays
    np.testing.assert_allclose(shares, np.exp(record["scores"]) / np.exp(record["scores"]).sum(), 1e-6)
    assert [array.tolist() for array in others] == [1, [1, 2, 3], [0, 2, 2, 1], 3, -2]


@pytest.mark.parametrize(("at", "message"), [(4, "an index"), (0, "division by zero")])
def test_the_first_broken_check_is_the_one_reported(machine, record, at, message):
    record["at"], record["parts"] = at, 0
    with pytest.raises(RuntimeError, match=message):
        machine.evaluate()


@pytest.mark.parametrize("hold", [lambda result: result, lambda result: result.arrays])
def test_what_is_held_is_never_filled_again_and_nothing_leaks(machine, record, hold):
    names = machine.evaluate().names
    references, held = sys.getrefcount(names), []
    for at in range(4):
        record["at"] = at
        held.append(hold(machine.evaluate()))
    assert [getattr(each, "arrays", each)[4] for each in held] == [1, 7, 7, 3]
    held.clear()
    assert sys.getrefcount(names) == references


def test_a_result_that_the_interpreter_only_borrows_is_never_filled_again(machine, record):
    """Since Python 3.14, loading a local onto the stack does not count as a reference."""

    def at(index):
        record["at"] = index
        return machine.evaluate()

    def picked(*results):
        return [result.arrays[4] for result in results]

    def suspended(result):
        yield picked(result, (yield))

    result = at(0)
    assert picked(result, at(1)) == [1, 7]
    del result
    result = at(0)
    rebound = picked(result, result := at(1), result := at(3))
    assert rebound == [1, 7, 3]
    del result
    assert picked(at(0), at(1), at(3)) == [1, 7, 3]
    generator = suspended(at(0))
    next(generator)
    assert generator.send(at(3)) == [1, 3]
    generator.close()
    arrays = iter(at(0).arrays)
    assert (picked(at(3)), list(arrays)[4]) == ([3], 1)


def test_a_refilled_tuple_has_no_hash_to_keep_and_nothing_to_collect(machine):
    place = id(machine.evaluate().arrays)
    for _ in range(2):
        gc.collect(0)
        arrays = machine.evaluate().arrays
        assert id(arrays) == place and not any(map(gc.is_tracked, arrays))
        with pytest.raises(TypeError, match="unhashable"):
            hash(arrays)
        del arrays
