import pickle

import numpy as np
import pytest
from hypothesis import given
from log_samples import ADVICE, assert_same, counting, in_any_layout, ten_types

from tfutils import Episode, TensorSpec
from tfutils.errors import DataError
from tfutils.logging.episode import unchecked_episode


def test_columns_and_records_are_two_views_of_one_thing():
    episode = ten_types("f")
    twin = Episode.from_records(episode.to_records(), episode.rewards, "f")
    assert twin.specs == episode.specs and twin.specs[0] == TensorSpec("float32", "float", (2, 3))
    assert twin.reward_spec == TensorSpec("reward", "float", (1,))
    assert "int8" in twin and "reward" not in twin
    assert_same([twin, pickle.loads(pickle.dumps(twin))], [episode, episode])


def test_reading_the_columns_changes_nothing():
    records = counting(2).to_records()
    episode = Episode.from_records(records)
    assert type(episode.columns) is dict and dict(episode.items()).keys() == {"a", "b"}
    assert episode.to_records() is records
    twin = pickle.loads(pickle.dumps(episode))
    twin.columns["a"][0] = 9
    assert twin.to_records()["a"].tolist() == [[9], [1]]


def test_a_changed_column_shows_in_the_records():
    episode = Episode.from_records(counting(2).to_records())
    episode.columns["a"] = np.array([5, 6])
    assert episode.to_records()["a"].tolist() == [5, 6]


def test_replace_and_select_keep_the_rest():
    episode = ten_types("f").replace(reward_name="score", advice_spec=ADVICE, ports={"int8": 2})
    chosen = episode.select(["int8", "score", "float32"])
    assert [(spec.name, spec.port) for spec in chosen.specs] == [("int8", 2), ("float32", 0)]
    assert (chosen.context, chosen.reward_spec.name, chosen.advice_spec) == ("f", "score", ADVICE)


def test_lists_strings_and_other_byte_orders_become_plain_columns():
    episode = Episode({"n": np.array([1, 2], ">i4"), "s": ["é", "b"], "x": [0.5, 1]})
    assert [spec.type_name for spec in episode.specs] == ["int32_t", "string", "double"]
    assert episode["n"].tolist() == [1, 2] and episode["s"].tolist() == ["é".encode(), b"b"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Episode({"a": [1], "b": [1, 2]}), "'b' has 2 events, but 'a' has 1"),
        (lambda: Episode({"a": [1]}, [1, 2]), "2 rewards for 1 events"),
        (lambda: Episode({"a": [[1], [1, 2]]}), "not a regular array"),
        (lambda: Episode({"a": 1}), "one value per event"),
        (lambda: Episode({"a": [1j]}), "real numbers or text, not complex128"),
        (lambda: Episode({"a": np.array([1j])}), "has type complex128"),
        (lambda: Episode({"a": np.ma.array([1], mask=True)}), "masked"),
        (lambda: Episode.from_records(np.ma.array(np.ones(1, "i4,f4"), mask=[(0, 1)])), "'f1' has masked"),
        (lambda: Episode({"a": [1]}, context=3), "a context is a string"),
        (lambda: Episode({"a": np.zeros((1, 0))}).specs, "column 'a'"),
        (lambda: Episode.from_records(np.zeros(2)), "expected a structured array"),
        (lambda: ten_types()["int65"], "Did you mean 'int64'"),
        (lambda: ten_types()["reward"], "See episode.rewards"),
    ],
)
def test_what_is_wrong_is_named(make, message):
    with pytest.raises(DataError, match=message):
        make()


def test_large_integers_in_lists_are_never_rounded():
    episode = Episode({"hash": [[2**64 - 1], [1]]}, rewards=(2**63 + 1, 0))
    assert episode["hash"].tolist() == [[2**64 - 1], [1]]
    assert episode.rewards.tolist() == [2**63 + 1, 0]
    for values in ([2**63 + 1, -1], [2**53 + 1, 0.5], [2**64, 1]):
        with pytest.raises(DataError, match=r"'hash': no one type holds .*exactly"):
            Episode({"hash": values})


@given(in_any_layout(ten_types()))
def test_records_of_any_layout_come_out_packed(records):
    episode, packed = Episode.from_records(records), ten_types().to_records()
    assert (episode.record_dtype, episode.to_records().tobytes()) == (packed.dtype, packed.tobytes())


def test_an_unchecked_episode_has_all_that_the_constructor_sets():
    records, rewards = np.zeros(1, [("x", "i8", (1,))]), np.ones(1)
    checked = Episode(records, rewards, "main", reward_name="score")
    unchecked = unchecked_episode(records, rewards, "main", "score")
    for name in Episode.__slots__:
        assert getattr(unchecked, name, "unset") == getattr(checked, name, "unset"), name
