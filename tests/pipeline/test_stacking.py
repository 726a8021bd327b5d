import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfutils import Episode
from tfutils.errors import DataError
from tfutils.pipeline import Pad, batch


def stacked(values, pad=None):
    way = pad if pad in (None, True) else {"x": pad}
    (result,) = batch([{"x": value} for value in values], len(values), pad=way)
    return result["x"]


@given(
    shapes=st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=7),
    target=st.tuples(*[st.sampled_from([None, 3, 5])] * 2),
)
def test_padding_equals_tensorflows(tf, shapes, target):
    arrays = [np.arange(rows * width, dtype=np.int32).reshape(rows, width) + 1 for rows, width in shapes]
    dataset = tf.data.Dataset.from_generator(
        lambda: arrays, output_signature=tf.TensorSpec([None] * 2, tf.int32)
    )
    expected = dataset.padded_batch(3, list(target), -1).as_numpy_iterator()
    ours = batch({"x": arrays}, 3, pad={"x": (target, -1)})
    for item, theirs in zip(ours, expected, strict=True):
        np.testing.assert_array_equal(item["x"], theirs, strict=True)


def test_pad_true_pads_every_column_to_the_batchs_largest():
    rows = [{"a": [1], "b": [[0.5, 1]], "c": 1}, {"a": [2, 3], "b": [[2], [3]], "c": 2}]
    first, second = batch([*rows, rows[0]], 2, pad=True)
    assert first["a"].tolist() == [[1, 0], [2, 3]]
    assert first["b"].tolist() == [[[0.5, 1], [0, 0]], [[2, 0], [3, 0]]]
    assert first["c"].tolist() == [1, 2]
    assert second["a"].tolist() == [[1]]


def test_open_sizes_and_fills():
    assert stacked([[[1]], [[2], [3]]], ([-1, 2], 9)).tolist() == [[[1, 9], [9, 9]], [[2, 9], [3, 9]]]
    assert stacked([[1], [2, 3]], Pad(fill=-1)).tolist() == [[1, -1], [2, 3]]
    assert stacked([1, 2], ([], 0)).tolist() == [1, 2]


def test_episodes_of_different_widths_are_padded():
    episodes = [Episode({"x": [[1], [2]]}), Episode({"x": [[3, 4]]})]
    assert next(batch(episodes, 3, pad=True))["x"].tolist() == [[1, 0], [2, 0], [3, 4]]
    assert next(batch(episodes, 1, pad={"x": ([3], 7)}))["x"].tolist() == [[1, 7, 7]]
    with pytest.raises(DataError, match=r"column 'x', row 2: its shape is \[2\], but that of row 0 is \[1\]"):
        next(batch(episodes, 3))


@pytest.mark.parametrize(
    ("pad", "message"),
    [
        (None, r"column 'x', row 3: its shape is \[3\], but that of row 2 is \[1\]"),
        ({"y": True}, "column 'x', row 3"),
        ({"x": ([2], 0)}, r"column 'x', row 3: its shape \[3\] does not fit in \[2\]"),
        ({"x": ([2, 2], 0)}, "column 'x', row 0: .* rank 2"),
        ({"x": (None, 0.5)}, "column 'x'.*0.5 is not an integer"),
        ({"xx": True}, "Did you mean 'x'"),
    ],
)
def test_errors_name_the_column_and_row(pad, message):
    with pytest.raises(DataError, match=message):
        list(batch([{"x": [1] * length, "y": 0} for length in (1, 1, 1, 3)], 2, pad=pad))


@pytest.mark.parametrize("values", [[[1], [[1]]], [1, [1]], [1, []]])
def test_padding_cannot_mend_a_rank(values):
    with pytest.raises(DataError, match=r"row 1: .*rank"):
        stacked(values, True)


def test_an_empty_list_has_neither_type_nor_rank():
    assert stacked([[], np.uint8([[1, 2]])], True).tolist() == [[[0, 0]], [[1, 2]]]
    assert stacked([[], [2**60 + 1]], True).tolist() == [[0], [2**60 + 1]]
    assert stacked([[], []], ([2], -1)).dtype == np.int64
    assert stacked([[], []], ([1], "none")).tolist() == [["none"]] * 2
    assert stacked([np.zeros(0)], ([1], 0)).dtype == np.float64


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([np.float32(1), np.float32(2)], "float32"),
        ([np.int8([1]), np.int8([2])], "int8"),
        ([np.array(1), 2], "int64"),
        ([True, False], "bool"),
        ([[1], [0.5]], "float64"),
        ([1e300, float("inf"), 3], "float64"),
        ([1, 2**64 - 1], "uint64"),
        ([[1, 2], [2**64 - 1, 3]], "uint64"),
        (["a\0", "b"], "object"),
        ([np.array("a"), np.array("b")], "object"),
        ([[b"a\0"], [b"bc"]], "object"),
    ],
)
def test_values_and_types_are_kept(values, dtype):
    result = stacked(values)
    assert result.dtype == dtype
    assert result.tolist() == [value.tolist() if hasattr(value, "tolist") else value for value in values]


def test_text_is_padded_with_text():
    assert stacked([["a"], ["b", "c"]], True).tolist() == [["a", ""], ["b", "c"]]
    with pytest.raises(DataError, match="needs text"):
        stacked([["a"]], ([2], 0))


@pytest.mark.parametrize(
    "values",
    [
        [2**60 + 1, 0.5],
        [[2**60 + 1], [0.5]],
        [[2**60 + 1, 0.5]],
        [-1, 2**63],
        [10**400],
        [1, "a"],
        [[1], ["a"]],
        [None],
        [1j],
        [[[1], [1, 2]]],
        [np.ma.array([1], mask=[True])],
    ],
)
def test_values_that_stacking_would_change_are_refused(values):
    with pytest.raises(DataError, match="column 'x', row"):
        stacked(values)


@pytest.mark.parametrize(
    ("empty", "other"), [(np.array([]), [1]), ([[]], [[1]]), (np.array([], str), [1]), ([[]], [["a"]])]
)
def test_a_row_of_no_elements_does_not_change_its_columns_type(empty, other):
    (alone,), (both,) = (batch([{"x": x} for x in rows], 2, pad=True) for rows in ([other], [empty, other]))
    np.testing.assert_array_equal(both["x"][1], alone["x"][0], strict=True)


def test_a_fill_is_checked_whatever_the_byte_order():
    with pytest.raises(DataError, match="out of range for int32_t"):
        next(batch([{"x": np.array([1], ">i4")}], 1, pad={"x": ([2], 2**31)}))


def test_a_mask_inside_a_list_is_not_dropped():
    with pytest.raises(DataError, match="column 'x', row 0: it has masked elements"):
        next(batch([{"x": [np.ma.array([1, 2], mask=[0, 1])]}], 1))
