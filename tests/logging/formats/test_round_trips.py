import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from log_samples import ADVICE, TEN_TYPES, all_specs, assert_same, counting, in_any_layout, ten_types

from tfutils import Episode, TensorSpec, read_log, write_log
from tfutils.errors import LogFormatError

STREAMS = ["log", "log.gz", "tfrecord", "tfrecord.gz"]
SINGLES = ["pb", "pbtxt", "textproto", "txt", "txt.gz"]


def through(folder, extension, episodes, specs=None):
    """Read back under a name that says nothing."""
    if extension in SINGLES and len(episodes) > 1:
        write_log(f"{folder}/log/", episodes, extension)
    else:
        write_log(folder / f"log.{extension}", episodes)
        (folder / f"log.{extension}").rename(folder / "log")
    return list(read_log(folder / "log", specs))


@pytest.mark.parametrize("extension", STREAMS + SINGLES)
def test_ten_types_boundaries_and_contexts(tmp_path, extension):
    contexts = ["", "", "f", "f", 'a "b"\n---\n\\ é\0', "\udcff"]
    episodes = [ten_types(context) for context in contexts]
    assert_same(through(tmp_path, extension, episodes, all_specs(episodes[0])), episodes)


@pytest.mark.parametrize("extension", ["log", "tfrecord", "pb"])
def test_binary_formats_need_no_specs_and_keep_a_nans_payload(tmp_path, extension):
    episode = ten_types("f").replace(reward_name="score", advice_spec=ADVICE, ports={"int8": 3})
    episode["float32"].view(np.uint32)[0, 0] = [0x7F800001, 0xFFC12345, 0x7FFFFFFF]
    episode["float64"].view(np.uint64)[0, 0] = [0x7FF0000000000001, 0xFFF8000000012345, 2**63 - 1]
    (back,) = through(tmp_path, extension, [episode])
    assert_same([back], [episode])
    assert (back.specs, back.advice_spec) == (episode.specs, ADVICE)


@pytest.mark.parametrize("extension", ["log", "tfrecord", "pb", "txt"])
@pytest.mark.parametrize("reward_name", [None, "delta"])
def test_a_feature_called_reward_stays_a_feature(tmp_path, extension, reward_name):
    episode = Episode({"reward": np.float32([[1], [2]])})
    if reward_name:
        episode = episode.replace(rewards=np.int64([[3], [4]]), reward_name=reward_name)
    assert_same(through(tmp_path, extension, [episode]), [episode])


@pytest.mark.parametrize("extension", ["tfrecord", "pb", "txt"])
def test_strings_and_bools(tmp_path, extension):
    words = np.array([[b"", bytes(range(256))], [b"a\0", b"x" * 300]], object)
    episode = Episode({"words": words, "flag": [True, False]})
    assert_same(through(tmp_path, extension, [episode], episode.specs), [episode])


@pytest.mark.parametrize("extension", ["log", "tfrecord", "txt"])
def test_a_context_with_no_events_is_no_episode(tmp_path, extension):
    episodes = [counting(0, "a"), counting(2, "b"), counting(0, "c")]
    assert_same(through(tmp_path, extension, episodes), episodes[1:2])


@st.composite
def any_episode(draw):
    events, columns = draw(st.integers(1, 4)), {}
    for name in draw(st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=4, unique=True)):
        dtype = np.dtype(draw(st.sampled_from(TEN_TYPES)))
        elements = {"allow_nan": False} if dtype.kind == "f" else {}
        if dtype == np.float64:
            elements |= {"min_value": -3e38, "max_value": 3e38}
        shape = (events, *draw(arrays.array_shapes(min_dims=0, max_side=5)))
        columns[name] = draw(arrays.arrays(dtype, shape, elements=elements))[::-1]
    return Episode(columns, context=draw(st.text(max_size=6)))


@pytest.mark.parametrize("extension", ["log", "tfrecord", "txt"])
@given(episode=any_episode())
def test_any_episode(tmp_path_factory, extension, episode):
    assert_same(through(tmp_path_factory.mktemp("log"), extension, [episode], episode.specs), [episode])


@pytest.mark.parametrize("extension", ["log", "tfrecord", "pb", "txt"])
@given(episode=any_episode(), data=st.data())
def test_each_episode_may_have_its_own_layout(tmp_path_factory, extension, episode, data):
    rewards = np.arange(len(episode), dtype=">f4")[::-1]
    expected = episode.replace(rewards=rewards.astype("=f4"), reward_name="the reward")
    layouts = [data.draw(in_any_layout(episode)) for _ in range(3)]
    episodes = [
        Episode.from_records(rows, rewards, episode.context, reward_name="the reward") for rows in layouts
    ]
    found = through(tmp_path_factory.mktemp("log"), extension, episodes, all_specs(expected))
    assert_same(found, [expected] * 3)


@pytest.mark.parametrize("extension", ["log", "tfrecord.gz", "txt"])
@pytest.mark.parametrize("name", ["inliner", "eviction", "priority"])
def test_real_logs(tmp_path, shared, extension, name):
    episodes = list(read_log(shared / f"logs/{name}.log"))
    assert_same(through(tmp_path, extension, episodes, episodes[0].specs), episodes)


@pytest.mark.parametrize("extension", ["pb", "txt"])
def test_doubles_of_a_long_episode(tmp_path, extension):
    values = np.arange(900).reshape(300, 3) / 7
    episode = Episode({"f": np.float32(values), "d": values, "e": values.round()}, values[:, 0])
    assert_same(through(tmp_path, extension, [episode], all_specs(episode)), [episode])


def test_a_spec_may_ask_for_the_other_kind_of_number(tmp_path):
    specs = [TensorSpec("a", "double", ()), TensorSpec("b", "uint8_t", (2, 1))]
    (back,) = through(tmp_path, "txt", [counting(2, start=7)], specs)
    assert_same([back], [Episode({"a": [7.0, 8.0], "b": np.uint8([[[7], [7]], [[8], [8]]])})])


def test_without_specs_text_gives_flat_columns(tmp_path):
    (back,) = through(tmp_path, "txt", [ten_types().select(["int8", "float32"])])
    assert back.specs == (TensorSpec("int8", "int64_t", (6,)), TensorSpec("float32", "float", (6,)))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (TensorSpec("a", "int64_t", (2,)), "'a' has 1 value.* its spec is int64_t \\[2\\]"),
        (TensorSpec("a", "int8_t", (1,)), "'a': 200 is out of range"),
        (TensorSpec("a", "bool", (1,)), "'a': 200 is out of range"),
        (TensorSpec("b", "int8_t", (2,)), "'b': 200 is out of range"),
        (TensorSpec("a", "string", (1,)), "its spec is string"),
    ],
)
def test_specs_that_do_not_fit_are_refused(tmp_path, spec, message):
    with pytest.raises(LogFormatError, match=message):
        through(tmp_path, "txt", [counting(1, start=200)], [spec])


@pytest.mark.parametrize("format", ["tfrecord", "pb", "text"])
def test_a_lone_list_of_bytes_called_reward_survives(tmp_path, format):
    write_log(tmp_path / "log", Episode({}, rewards=[[b"good"], [b"bad"]]), format)
    (episode,) = read_log(tmp_path / "log")
    assert episode.rewards.tolist() == [[b"good"], [b"bad"]]
