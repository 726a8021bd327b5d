import copy
import dataclasses
import json
import pickle

import numpy as np
import pytest

from tfutils.errors import SpecError
from tfutils.specs import LoggedFeatureSpec, TensorSpec, byte_gather, record_dtype, same_but_for_ones

LLVM_TYPES = {
    "float": np.float32,
    "double": np.float64,
    "int8_t": np.int8,
    "uint8_t": np.uint8,
    "int16_t": np.int16,
    "uint16_t": np.uint16,
    "int32_t": np.int32,
    "uint32_t": np.uint32,
    "int64_t": np.int64,
    "uint64_t": np.uint64,
}
FIELDS = {"name": "depth", "port": 2, "type": "int64_t", "shape": [2, 3]}


@pytest.mark.parametrize(("name", "numpy_type"), LLVM_TYPES.items())
def test_every_spelling_of_a_type_is_written_as_llvms(name, numpy_type):
    dtype = np.dtype(numpy_type)
    for spelling in (name, numpy_type, dtype, dtype.name):
        spec = TensorSpec("x", spelling, (2, 3))
        assert (spec.dtype, spec.element_count, spec.element_byte_size) == (dtype, 6, dtype.itemsize)
        assert json.loads(spec.to_json()) == {"name": "x", "port": 0, "type": name, "shape": [2, 3]}
        assert [other for other in LLVM_TYPES if spec.is_element_type(other)] == [name]


@pytest.mark.parametrize("name", ["bool", "string"])
def test_the_two_extra_types(name):
    spec = TensorSpec("x", name, ())
    assert (spec.type_name, spec.element_count) == (name, 1)
    assert TensorSpec.from_json(spec.to_json()) == spec


def test_pythons_float_is_ambiguous():
    with pytest.raises(SpecError, match="ambiguous"):
        TensorSpec("x", float, (1,))
    with pytest.raises(SpecError, match="ambiguous"):
        TensorSpec("x", "float", (1,)).is_element_type(float)


@pytest.mark.parametrize("spelling", [np.float16, np.dtype(">i8"), np.complex64, "int", "", None, 4, []])
def test_other_types_are_refused(spelling):
    with pytest.raises(SpecError, match="allowed: float, double"):
        TensorSpec("x", spelling, (1,))


def test_equality_and_hash_cover_all_four_fields():
    spec = TensorSpec.from_json(FIELDS)
    same = TensorSpec("depth", np.int64, np.array([2, 3]), port=np.int8(2))
    changes = {"name": "other", "port": 0, "type": "int32_t", "shape": [3, 2]}
    others = [TensorSpec.from_json(FIELDS | {key: value}) for key, value in changes.items()]
    assert spec == same
    assert spec not in others
    assert len({spec, same, *others}) == 5


def test_is_immutable_and_survives_copying():
    shape = [2, 3]
    spec = TensorSpec("x", "float", shape)
    shape.append(4)
    assert spec.shape == (2, 3)
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.name = "y"
    assert pickle.loads(pickle.dumps(spec)) == copy.deepcopy(spec) == eval(repr(spec)) == spec


def test_json_may_be_text_bytes_or_a_dict_and_may_lack_a_port():
    fields = {"name": "naïve", "type": "float", "shape": [3.0], "comment": "ignored"}
    for source in (fields, json.dumps(fields), json.dumps(fields, ensure_ascii=False).encode()):
        assert TensorSpec.from_json(source) == TensorSpec("naïve", "float", (3,), port=0)


@pytest.mark.parametrize("key", ["name", "type", "shape"])
def test_a_missing_key_is_named(key):
    with pytest.raises(SpecError, match=f'"{key}" is missing.*allowed'):
        TensorSpec.from_json({name: value for name, value in FIELDS.items() if name != key})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("name", value) for value in ("", 3, None, "\ud800")),
        *(("port", value) for value in (-1, 0.5, "1", True, None, float("inf"))),
        *(
            ("shape", value)
            for value in ([-1], [0], [1.5], [True], [[1]], [None], "12", 3, None, {}, [1] * 33)
        ),
        ("shape", [2**40, 2**40]),
        ("type", "int128_t"),
    ],
)
def test_a_bad_value_names_its_key_and_what_is_allowed(key, value):
    with pytest.raises(SpecError, match=f'"{key}" is .*allowed'):
        TensorSpec.from_json(json.dumps(FIELDS | {key: value}))


@pytest.mark.parametrize("text", ["", "{", "[]", "3", "[" * 100_000, b"\xff", '{"name": "a", "name": "b"}'])
def test_text_that_is_no_spec(text):
    with pytest.raises(SpecError):
        TensorSpec.from_json(text)


def test_a_logged_spec_goes_by_its_logging_name():
    spec = TensorSpec.from_json(FIELDS)
    assert (LoggedFeatureSpec(spec).name, LoggedFeatureSpec(spec, "d").name) == ("depth", "d")
    for arguments in ((spec, ""), (spec, 3), (FIELDS,)):
        with pytest.raises(SpecError):
            LoggedFeatureSpec(*arguments)


def test_shapes_match_when_only_their_ones_differ():
    assert same_but_for_ones((), (1, 1))
    assert same_but_for_ones((1, 33), (33, 1))
    assert not same_but_for_ones((2, 3), (3, 2))
    assert not same_but_for_ones((2, 3), (6,))


def test_records_are_packed_and_gathered_by_name():
    specs = [TensorSpec("a", "int8_t", (1,)), LoggedFeatureSpec(TensorSpec("b", "int32_t", (2,)), "c")]
    dtype = record_dtype(specs)
    assert (dtype.names, dtype.itemsize) == (("a", "c"), 9)
    assert byte_gather(dtype, ["c", "a"]).tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 0]


def test_a_record_refuses_repeated_names_and_a_size_past_the_limit():
    with pytest.raises(SpecError, match="duplicate names: 'a'"):
        record_dtype([TensorSpec("a", "float", (1,)), LoggedFeatureSpec(TensorSpec("b", "float", ()), "a")])
    with pytest.raises(SpecError, match="limit"):
        record_dtype([TensorSpec(name, "int8_t", (1 << 30,)) for name in "ab"])
