import pytest
from log_samples import all_specs, assert_same, counting, ten_types

from tfutils import Episode, TensorSpec, as_dataset, write_log
from tfutils.errors import SpecError
from tfutils.logging.foreign import Foreign


@pytest.mark.parametrize("extension", ["tfrecord.gz", "log"])
@pytest.mark.parametrize("specs", [None, all_specs(ten_types())])
def test_each_pass_gives_every_episode_in_its_own_types(tf, tmp_path, extension, specs):
    for shard in "ab":
        write_log(tmp_path / f"{shard}.{extension}", [ten_types(), ten_types("f")])
    dataset = as_dataset(tmp_path / f"*.{extension}", specs)
    assert dataset.element_spec["uint16"] == tf.TensorSpec((None, 2, 3), tf.uint16)
    for _ in range(2):
        episodes = [
            Episode({name: item[name] for name in ten_types()}, item["reward"])
            for item in dataset.as_numpy_iterator()
        ]
        assert_same(episodes, [ten_types()] * 4)


def test_specs_choose_and_shape_the_tensors(tmp_path):
    write_log(tmp_path / "a.log", [counting(2), counting(3, start=2)])
    dataset = as_dataset([tmp_path / "a.log"], [TensorSpec("a", "int32_t", ())])
    (batch,) = dataset.unbatch().batch(10).as_numpy_iterator()
    assert list(batch) == ["a"] and batch["a"].tolist() == [0, 1, 2, 3, 4]


def test_episodes_keep_their_bounds_across_chunks(tmp_path):
    episodes = [counting(events, start=events) for events in (1, 300_000, 2, 3, 200_000, 100_000, 4)]
    write_log(tmp_path / "a.log", episodes)
    assert_same(map(Episode, as_dataset(tmp_path / "a.log").as_numpy_iterator()), episodes)


def test_strings(tmp_path):
    write_log(tmp_path / "a.tfrecord", [Episode({"s": ["a", "é"]}), Episode({"s": [""]})])
    elements = as_dataset(tmp_path / "a.tfrecord").as_numpy_iterator()
    assert [element["s"].tolist() for element in elements] == [[b"a", "é".encode()], [b""]]


def test_a_missing_feature_names_the_file(tf, tmp_path):
    write_log(tmp_path / "a.log", counting(2))
    with pytest.raises(tf.errors.OpError, match=r"a\.log: episode 0: the episode has no column 'c'"):
        list(as_dataset(tmp_path / "a.log", [TensorSpec("c", "float", ())]))


def test_an_empty_log_needs_specs(tmp_path):
    write_log(tmp_path / "a.log", [])
    with pytest.raises(SpecError, match="give specs"):
        as_dataset(tmp_path / "a.log")


def test_neighbours_may_differ_in_their_other_parts(tmp_path):
    noted = Foreign({"note": b"\x1a\x03\x0a\x01\x07"}, {})
    episodes = [
        Episode({"a": [1], "b": [0.5]}),
        Episode({"b": [0.5, 1.5], "a": [2, 3]}, [1.0, 2.0]),
        Episode({"a": [4]}, foreign=noted),
        Episode({"a": [5, 6]}, foreign=noted),
    ]
    write_log(tmp_path / "a.tfrecord", episodes)
    elements = as_dataset(tmp_path / "a.tfrecord", [TensorSpec("a", "int8_t", ())]).as_numpy_iterator()
    assert [element["a"].tolist() for element in elements] == [[1], [2, 3], [4], [5, 6]]


def test_a_value_that_does_not_fit_names_its_episode(tf, tmp_path):
    write_log(tmp_path / "a.log", [counting(2), counting(2, start=200), counting(2)])
    with pytest.raises(tf.errors.OpError, match=r"a\.log: episode 1: 'a': 200 is out of range"):
        list(as_dataset(tmp_path / "a.log", [TensorSpec("a", "int8_t", ())]))
