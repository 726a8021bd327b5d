import gzip
import tracemalloc
import zlib

import numpy as np
import pytest
from log_fuzzing import as_tfrecord
from log_samples import assert_same, counting, ten_types

from tfutils import Episode, LogWriter, read_log, write_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.sequence_example import tfrecord
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder

EPISODES = [counting(2, name, start) for start, name in enumerate("fgh")]
RECORDS = [as_tfrecord(Encoder().encode(episode)) for episode in EPISODES]
GOLDEN = (
    b"\x1c\x01\x00\x00\x00\x00\x00\x00\xce\xf1\x04\xc5"
    b"\n\xd8\x01"
    b'\n\x99\x01\n\rtfutils.specs\x12\x87\x01\n\x84\x01\n\x81\x01{"specs":['
    b'{"name":"n","type":"int8_t","port":0,"shape":[2]},'
    b'{"name":"d","type":"double","port":0,"shape":[1]}],"reward":"reward"}'
    b"\n\x18\n\x0ftfutils.context\x12\x05\n\x03\n\x01f"
    b"\n \n\x10tfutils.double/d\x12\x0c\n\n\n\x08\x9a\x99\x99\x99\x99\x99\xb9?"
    b"\x12?"
    b"\n\x16\n\x01n\x12\x11\n\x0f\x1a\r\n\x0b\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x02"
    b"\n\x0f\n\x01d\x12\n\n\x08\x12\x06\n\x04\xcd\xcc\xcc="
    b"\n\x14\n\x06reward\x12\n\n\x08\x12\x06\n\x04\x00\x00\x80>"
    b"\t\xf6`\x9d"
)
GOLDEN_EPISODE = Episode({"n": np.int8([[-1, 2]]), "d": [[0.1]]}, np.float32([[0.25]]), "f")


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "a.tfrecord").write_bytes(data)
        return list(read_log(tmp_path / "a.tfrecord", **options))

    return read


def records_of(tf, path):
    dataset = tf.data.TFRecordDataset(str(path), "GZIP" * (path.suffix == ".gz"))
    return [record for batch in dataset.batch(1000).as_numpy_iterator() for record in batch]


def test_golden_bytes(tmp_path, read):
    write_log(tmp_path / "b.tfrecord", GOLDEN_EPISODE)
    assert (tmp_path / "b.tfrecord").read_bytes() == GOLDEN
    assert_same(read(GOLDEN), [GOLDEN_EPISODE])
    write_log(tmp_path / "b.pb", GOLDEN_EPISODE)
    assert (tmp_path / "b.pb").read_bytes() == GOLDEN[12:-4]


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz"])
def test_tensorflow_reads_what_we_write(tf, shared, tmp_path, name):
    episodes = list(read_log(shared / "logs/eviction.log"))[:30]
    with LogWriter(tmp_path / name) as writer:
        for episode in episodes:
            writer.write(episode)
            writer.flush()  # in gzip, each flush ends a member
    lists = {spec.name: tf.io.FixedLenSequenceFeature(spec.shape, spec.dtype) for spec in episodes[0].specs}
    named = {"tfutils.context": tf.io.FixedLenFeature([], tf.string)}
    for record, episode in zip(records_of(tf, tmp_path / name), episodes, strict=True):
        context, columns = tf.io.parse_single_sequence_example(record, named, lists)
        name = context["tfutils.context"].numpy().decode()
        assert_same([Episode({key: columns[key].numpy() for key in lists}, context=name)], [episode])


def test_tensorflow_reads_an_empty_gzip_log(tf, tmp_path):
    write_log(tmp_path / "a.tfrecord.gz", [])
    assert records_of(tf, tmp_path / "a.tfrecord.gz") == list(read_log(tmp_path / "a.tfrecord.gz")) == []


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_we_read_tensorflows_shards(tf, tmp_path, compression):
    episodes = [counting(300, start=shard * 1000 - 200) for shard in range(3)]
    for shard, episode in enumerate(episodes):
        example = tf.train.SequenceExample()
        for a, b in zip(episode["a"], episode["b"], strict=True):
            example.feature_lists.feature_list["a"].feature.add().int64_list.value.extend(a)
            example.feature_lists.feature_list["b"].feature.add().float_list.value.extend(b)
        with tf.io.TFRecordWriter(str(tmp_path / f"train-{shard:05}-of-00003"), compression) as writer:
            writer.write(example.SerializeToString())
    assert_same(read_log(tmp_path / "train-*", episodes[0].specs), episodes)


def test_each_record_has_its_own_specs(tmp_path):
    episodes = [counting(1), ten_types(), counting(2).select(["b"]), ten_types("f")]
    write_log(tmp_path / "a.tfrecord", episodes)
    assert_same(read_log(tmp_path / "a.tfrecord"), episodes)


def test_other_peoples_records_convert_whole(tf, shared, tmp_path):
    (source,) = (shared / "public/seqex-tfx").iterdir()
    episodes = list(read_log(source))
    originals = [tf.train.SequenceExample.FromString(record) for record in records_of(tf, source)]
    assert len(episodes) == len(originals) == 15_000
    write_log(f"{tmp_path}/folder/pb/", episodes[:300], "pb")
    write_log(f"{tmp_path}/folder/text/", episodes[300:600], "text")
    write_log(tmp_path / "a.tfrecord", [*read_log(tmp_path / "folder/*"), *episodes[600:]])
    for record, original in zip(records_of(tf, tmp_path / "a.tfrecord"), originals, strict=True):
        example = tf.train.SequenceExample.FromString(record)
        assert (example.context, example.feature_lists) == (original.context, original.feature_lists)


@pytest.mark.parametrize("extension", ["log", "jsonl", "csv", "parquet"])
def test_a_format_that_cannot_hold_them_refuses_by_name(shared, tmp_path, extension):
    with pytest.raises(LogFormatError, match=r"cannot hold the context feature '\w+'"):
        write_log(tmp_path / f"a.{extension}", read_log(shared / "public/seqex-tfx"))
    assert not list(tmp_path.iterdir())


def test_zlib_streams_may_be_joined_empty_or_cut(read):
    assert_same(read(b"".join(map(zlib.compress, [RECORDS[0], b"", *RECORDS[1:]]))), EPISODES)
    assert read(zlib.compress(b"")) == []
    packed = zlib.compress(b"".join(RECORDS), 0)
    for size in range(19, len(packed)):
        with pytest.raises(LogFormatError, match=r"byte offset \d+: .*zlib stream is cut"):
            read(packed[:size])
    assert_same(read(packed[:-20], salvage=lambda error: None), EPISODES[:2])


def test_every_changed_byte_is_found_and_costs_one_record(read):
    data, size = b"".join(RECORDS), len(RECORDS[0])
    for position in range(len(data)):
        record = position // size
        corrupt = data[:position] + bytes([data[position] ^ 0x10]) + data[position + 1 :]
        with pytest.raises(LogFormatError, match=f"record {record}, byte offset {record * size}: .*checksum"):
            read(corrupt)
        assert_same(read(corrupt, salvage=lambda error: None), EPISODES[:record] + EPISODES[record + 1 :])


def test_a_cut_record_is_found_even_if_others_follow(read):
    for size in range(1, len(RECORDS[1])):
        cut = RECORDS[0] + RECORDS[1][:size]
        with pytest.raises(LogFormatError, match=f"record 1, byte offset {len(RECORDS[0])}: .*cut short"):
            read(cut)
        assert_same(read(cut + RECORDS[2], salvage=lambda error: None), EPISODES[::2])


@pytest.mark.parametrize(("size", "message"), [(1 << 60, "the limit is 2 GiB"), (1 << 30, "cut short")])
def test_a_huge_length_allocates_nothing(read, size, message):
    length = size.to_bytes(8, "little")
    tracemalloc.start()
    with pytest.raises(LogFormatError, match=message):
        read(length + tfrecord._checksum(length) + bytes(1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def test_a_cut_gzip_is_an_error_and_what_came_before_is_kept(read):
    packed = gzip.compress(b"".join(RECORDS), 0)
    for size in range(3, len(packed)):
        with pytest.raises(LogFormatError, match=r"byte offset \d+: .*gzip stream is cut"):
            read(packed[:size])
    assert_same(read(packed[:-20], salvage=lambda error: None), EPISODES[:2])


def test_a_first_length_that_spells_gzips_magic(read):
    def padded(size):
        return Episode({"s": np.array([[bytes(size)]], object)})

    episode = padded(2 * 0x088B1F - len(Encoder().encode(padded(0x088B1F))))
    data = as_tfrecord(Encoder().encode(episode))
    assert data.startswith(b"\x1f\x8b\x08")
    assert_same(read(data), [episode])
