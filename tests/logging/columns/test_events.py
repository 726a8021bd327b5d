import numpy as np
import pytest
from log_samples import ADVICE, assert_same, counting, ten_types

from tfutils import Episode, write_log
from tfutils.errors import DataError, SpecError
from tfutils.logging import split_log
from tfutils.logging.foreign import Foreign


def six(layout):
    columns = {"n": np.arange(6).reshape(6, 1), "m": np.arange(12, dtype="f4").reshape(6, 2)}
    if layout == "strings":
        columns["s"] = np.array([b"a", b"b", b"c", b"d", b"e", b"f"], object)
    episode = Episode(columns, np.arange(6) / 2, "f", reward_name="gain", ports={"n": 1}, advice_spec=ADVICE)
    if layout == "columns":
        return episode
    records = episode.to_records()
    return episode.replace(columns=np.repeat(records, 2)[::2] if layout == "strided" else records)


LAYOUTS = pytest.mark.parametrize("layout", ["columns", "records", "strided", "strings"])


@LAYOUTS
@pytest.mark.parametrize(
    ("key", "rows"),
    [
        (slice(1, 3), [1, 2]),
        (slice(None, None, -2), [5, 3, 1]),
        (slice(9, None), []),
        (np.arange(6).reshape(6, 1) > 3, [4, 5]),
        ([True, False] * 3, [0, 2, 4]),
        ([-1, 0, 0], [5, 0, 0]),
        (np.array([2], np.uint64), [2]),
        ([], []),
    ],
)
def test_some_events_keep_all_else(layout, key, rows):
    whole = six(layout)
    part = whole[key]
    assert len(part) == len(rows) and part.rewards.tolist() == [row / 2 for row in rows]
    assert all(part[name].tolist() == whole[name][rows].tolist() for name in whole)
    assert (part.specs, part.reward_spec) == (whole.specs, whole.reward_spec)
    assert (part.context, part.advice_spec) == ("f", ADVICE)


def test_a_list_of_names_selects():
    assert list(six("records")[["m"]]) == ["m"]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, r"a slice such as \[3:4\]"),
        ((0, 1), "a mask or a list"),
        ([0.5], "a mask or a list"),
        (slice("a", "b"), "cannot choose"),
        ([True], "each of 6 events"),
        (np.ones((6, 2), bool), r"shape \[6, 2\]"),
        (np.ones((6, 1), int), "for a mask"),
        (np.ma.array([1], mask=True), "masked"),
        ([6], "no event 6"),
        (np.array([2**64 - 1], np.uint64), "no event 1844"),
    ],
)
def test_a_wrong_choice_is_named(key, message):
    with pytest.raises(DataError, match=message):
        six("records")[key]


@LAYOUTS
def test_joining_undoes_slicing_and_copies(layout):
    whole = six(layout)
    again = Episode.concatenate(iter([Episode({}), whole[:2], whole[2:2], whole[2:]]))
    assert_same([again], [whole])
    assert not np.shares_memory(again["n"], whole["n"])


def test_joining_binds_by_name_and_keeps_only_a_shared_context():
    first = ten_types("f")
    parts = [first.replace(columns=first.to_records()), first.select(list(first)[::-1]).replace(context="g")]
    whole = Episode.concatenate(parts)
    assert whole.context == "" and Episode.concatenate(parts, "both").context == "both"
    assert_same([whole[len(first) :].replace(context="f")], [first])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda episode: episode.select(["n"]), r"episode 1: 'm' is absent, but float \[2\]"),
        (lambda episode: episode.replace(rewards=None), "the reward 'gain' is absent"),
        (lambda episode: episode.replace(columns={**episode, "n": episode["n"] / 2}), "'n' is double"),
        (lambda episode: episode.replace(foreign=Foreign({"id": b""}, {})), "context feature 'id'"),
        (dict, "one or more Episodes"),
    ],
)
def test_what_cannot_be_joined_is_named(change, message):
    with pytest.raises(DataError, match=message):
        Episode.concatenate([six("records"), change(six("records"))])


def test_ragged_lists_are_not_sliced_and_nothing_is_not_joined():
    with pytest.raises(DataError, match="the list 'words'"):
        six("records").replace(foreign=Foreign({}, {"words": b""}))[:2]
    with pytest.raises(DataError, match="one or more"):
        Episode.concatenate([])


def test_a_split_is_seeded_and_keeps_episodes_whole(tmp_path):
    episodes = [counting(3).replace(context=str(number)) for number in range(10)]
    write_log(tmp_path / "a.log", episodes)

    def contexts(*arguments, **keywords):
        return ["".join(item.context for item in side) for side in split_log(*arguments, **keywords)]

    assert contexts(episodes) == contexts(tmp_path / "a.log") == ["01245689", "37"]
    assert contexts(episodes, seed=1) != contexts(episodes)
    assert [len(contexts(episodes, share)[1]) for share in (0.001, 0.5, 0.999)] == [1, 5, 9]
    with pytest.raises(DataError, match="needs two episodes"):
        split_log(episodes[0])
    with pytest.raises(SpecError, match="a share"):
        split_log(episodes, 20)


def test_a_split_keeps_the_rollouts_of_a_module_together():
    episodes = [Episode({"n": [[1]]}, context=f"{module}.c#{n}") for module in "abcde" for n in range(3)]
    for seed in range(5):
        train, test = ({item.context[0] for item in side} for side in split_log(episodes, seed=seed))
        assert (len(train), len(test)) == (4, 1)
    assert [len(side) for side in split_log(episodes[:3])] == [2, 1]
