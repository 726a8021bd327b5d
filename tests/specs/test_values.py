import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfutils.errors import DataError
from tfutils.specs import TensorSpec, checked_column, checked_elements, checked_value

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOAT = np.dtype(np.float32)
MATRIX = TensorSpec("m", "int32_t", (2, 3))

edges = st.builds(
    lambda sign, bits, step: sign * 2**bits + step,
    st.sampled_from([-1, 1]),
    st.sampled_from([0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 70]),
    st.integers(-1, 1),
)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@given(values=st.lists(edges | edges.map(float) | st.floats(), min_size=1, max_size=3))
def test_an_integer_is_kept_exactly_or_refused(dtype, values):
    limits = np.iinfo(dtype)
    if all(limits.min <= value <= limits.max and value == int(value) for value in values):
        result = checked_elements(values, dtype, "x")
        assert (result.dtype, result.tolist()) == (dtype, values)
    else:
        with pytest.raises(DataError, match="'x'"):
            checked_elements(values, dtype, "x")


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_arrays_never_wrap_around(source, dtype):
    for end in (np.iinfo(source).min, np.iinfo(source).max):
        if np.iinfo(dtype).min <= end <= np.iinfo(dtype).max:
            assert checked_elements(np.array([end], source), dtype, "x").tolist() == [end]
        else:
            with pytest.raises(DataError, match=f"{end} is out of range"):
                checked_elements(np.array([end], source), dtype, "x")


def test_large_integers_beside_floats_keep_their_last_digit():
    assert checked_elements([[2**53 + 1], [1.0]], np.dtype(np.int64), "x").tolist() == [[2**53 + 1], [1]]
    mixed = [np.uint64(2**63 - 1), np.int64(-1)]
    assert checked_elements(mixed, np.dtype(np.int64), "x").tolist() == [2**63 - 1, -1]


def test_floats_round_but_do_not_overflow():
    values = [0.1, -0.0, np.inf, -np.inf, np.nan, 1e-60]
    assert checked_elements(values, FLOAT, "x").tobytes() == np.float32(values).tobytes()
    for value in (1e39, [np.inf, -1e39], 10**39, 10**400):
        with pytest.raises(DataError, match="out of range for float"):
            checked_elements(value, FLOAT, "x")


@pytest.mark.parametrize("dtype", [FLOAT, np.dtype(np.int64)], ids=str)
@pytest.mark.parametrize(
    "value", ["3", b"3", None, [1, None], [[1], [1, 2]], 1j, {}, np.ma.array([1], mask=[True])], ids=repr
)
def test_only_numbers_are_numbers(value, dtype):
    with pytest.raises(DataError, match="'x'"):
        checked_elements(value, dtype, "x")


def test_bools_and_strings():
    assert checked_elements([0, 1.0, True], np.dtype(bool), "x").tolist() == [False, True, True]
    assert checked_elements(["é", b"\xff\0"], np.dtype(object), "x").tolist() == [b"\xc3\xa9", b"\xff\0"]
    for value, dtype in ((2, bool), (3, object)):
        with pytest.raises(DataError, match="'x'"):
            checked_elements(value, np.dtype(dtype), "x")


@pytest.mark.parametrize("shape", [(2, 3), (6,), (1, 2, 3), (1, 6)])
def test_a_value_comes_in_its_shape_or_flat(shape):
    expected = [[0, 1, 2], [3, 4, 5]]
    assert checked_value(np.arange(6).reshape(shape), MATRIX).tolist() == expected
    assert checked_column([np.arange(6).reshape(shape)] * 2, MATRIX).tolist() == [expected] * 2


@pytest.mark.parametrize("shape", [(), (5,), (3, 2), (2, 6)])
def test_other_shapes_are_neither_broadcast_nor_reshaped(shape):
    with pytest.raises(DataError, match="'logged' needs 6 element"):
        checked_value(np.zeros(shape), MATRIX, "logged")
    with pytest.raises(DataError, match="each event of 'm' needs 6 element"):
        checked_column(np.zeros((4, *shape)), MATRIX)


def test_a_column_may_be_empty_but_not_a_single_number():
    assert checked_column([], MATRIX).shape == (0, 2, 3)
    with pytest.raises(DataError, match="one value per event"):
        checked_column(3, MATRIX)
