import numpy as np
import pytest
from log_fuzzing import as_tfrecord
from log_samples import assert_same, counting

from tfutils import Episode, TensorSpec, read_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder


@pytest.fixture
def example(tf):
    def example(**features):
        message = tf.train.Example()
        for key, values in features.items():
            values = np.ravel(values).tolist()
            kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0])]
            getattr(message.features.feature[key], kind).value.extend(values)
        return message.SerializeToString()

    return example


@pytest.fixture
def read(tmp_path):
    def read(*messages, **options):
        (tmp_path / "data").write_bytes(as_tfrecord(*messages))
        return list(read_log(tmp_path / "data", **options))

    return read


@pytest.mark.parametrize(("count", "compression"), [(1, ""), (1500, "GZIP"), (1500, "ZLIB")])
def test_each_record_is_an_event(tf, example, tmp_path, count, compression):
    random = np.random.default_rng(0)
    columns = {
        "n": random.integers(-(2**63), 2**63, (count, 1)),
        "word": np.array([[b"w%d" % index] for index in range(count)], object),
        "x": random.random((count, 40), np.float32),
    }
    rewards = random.random((count, 1), np.float32)
    with tf.io.TFRecordWriter(str(tmp_path / "data"), compression) as writer:
        for index in range(count):
            writer.write(example(reward=rewards[index], **{key: columns[key][index] for key in columns}))
    assert_same(read_log(tmp_path / "data"), [Episode(columns, rewards)])


def test_features_bind_by_name_and_specs_give_types_and_shapes(example, read):
    messages = example(a=1) + example(b=[2, 3]), example(b=[5, 6]) + example(a=4)
    specs = [TensorSpec("b", "int8_t", (2, 1)), TensorSpec("a", "float", ())]
    expected = Episode({"b": np.int8([[[2], [3]], [[5], [6]]]), "a": np.float32([1, 4])})
    assert_same(read(*messages, specs=specs), [expected])


def test_episode_and_context_part_episodes(example, read):
    rows = [(0, b"f"), (0, b"f"), (1, b"f"), (1, b"g")]
    messages = [example(episode=number, context=name, a=index) for index, (number, name) in enumerate(rows)]
    found = [(episode.context, list(episode), episode["a"].tolist()) for episode in read(*messages)]
    assert found == [("f", ["a"], [[0], [1]]), ("f", ["a"], [[2]]), ("g", ["a"], [[3]])]
    with pytest.raises(LogFormatError, match=r"record 1, .*'episode' tells episodes apart"):
        read(messages[0], example(context=b"f", a=1))
    (tensors,) = read(example(episode=[1, 2], context=0.5))
    assert (tensors["episode"].tolist(), tensors["context"].tolist()) == ([[1, 2]], [[0.5]])


def test_a_feature_that_is_ragged_or_absent_stays_with_its_events(tf, example, read):
    messages = example(a=0, early=7), example(a=1, late=8), example(a=2, late=[9, 10])
    (episode,) = read(*messages)
    steps = {
        key: [list(step.int64_list.value) for step in tf.train.FeatureList.FromString(value).feature]
        for key, value in episode.foreign.feature_lists.items()
    }
    assert steps == {"early": [[7], [], []], "late": [[], [8], [9, 10]]}
    assert episode["a"].tolist() == [[0], [1], [2]]
    with pytest.raises(LogFormatError, match=r"'early' does not have 1 value\(s\) for each event"):
        read(*messages, specs=[TensorSpec("early", "int64_t", (1,))])


def test_a_bad_record_is_named_and_salvage_keeps_the_others(example, read):
    messages = example(a=0), example(a=1)[:-1], example(a=2)
    with pytest.raises(LogFormatError, match="record 1, byte offset"):
        read(*messages)
    assert read(*messages, salvage=lambda error: None)[0]["a"].tolist() == [[0], [2]]


def test_a_record_with_lists_tells_what_the_others_are(example, read):
    plain, sequence = example(a=1), Encoder().encode(counting(2))
    first, second = read(plain, sequence)
    assert (first.foreign.names, len(second)) == (["a"], 2)
    with pytest.raises(LogFormatError, match=r"record 1500, .*began with plain Examples"):
        read(*[plain] * 1500, sequence)
