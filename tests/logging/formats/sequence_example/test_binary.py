"""The logs of LLVM 13 to 15: one bare SequenceExample, or a Struct of them."""

import base64

import numpy as np
import pytest
from google.protobuf import struct_pb2
from log_fuzzing import as_struct
from log_samples import assert_same, counting, ten_types

from tfutils import Episode, read_log, write_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.interface import MAX_FEATURES
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    FIRST,
    FLOAT_LIST,
    INT64_LIST,
    SECOND,
    delimited,
    map_entry,
)


@pytest.fixture
def read(tmp_path):
    def read(data, name="log", **options):
        (tmp_path / name).write_bytes(data)
        return list(read_log(tmp_path / name, **options))

    return read


def test_protobuf_writes_our_bytes_too(tf, tmp_path, read):
    write_log(tmp_path / "a.pb", counting(200, start=-5).select(["a"]))
    example = tf.train.SequenceExample()
    for value in range(-5, 195):
        example.feature_lists.feature_list["a"].feature.add().int64_list.value.append(value)
    assert (tmp_path / "a.pb").read_bytes() == example.SerializeToString()
    assert read(example.SerializeToString())[0]["a"].ravel().tolist() == list(range(-5, 195))


def test_numbers_need_not_be_packed(read):
    integers = delimited(INT64_LIST, b"\x08\x01" + delimited(FIRST, b"\x02\x03"))
    floats = delimited(FLOAT_LIST, b"\x0d" + np.float32(0.5).tobytes())
    lists = map_entry("i", delimited(FIRST, integers)) + map_entry("f", delimited(FIRST, floats))
    assert_same(read(delimited(SECOND, lists)), [Episode({"i": [[1, 2, 3]], "f": np.float32([[0.5]])})])


def test_every_cut_is_an_error(read):
    message = Encoder().encode(counting(2, "f"))
    for size in range(1, len(message)):
        with pytest.raises(LogFormatError, match=r"a\.pb: record 0, byte offset"):
            read(message[:size], "a.pb")


def test_two_joined_examples_are_not_merged(read):
    with pytest.raises(LogFormatError, match="comes twice"):
        read(Encoder().encode(counting(2)) * 2)


def test_a_saved_model_is_no_log(root):
    with pytest.raises(LogFormatError, match="not one of a SequenceExample"):
        list(read_log(root / "testdata/policy/saved_model.pb"))


def test_stale_exact_doubles_are_refused(tf, read):
    example = tf.train.SequenceExample.FromString(Encoder(described=True).encode(ten_types()))
    example.feature_lists.feature_list["float64"].feature[0].float_list.value[0] = 5
    with pytest.raises(LogFormatError, match="does not match the list"):
        read(example.SerializeToString())


def test_too_many_lists_are_refused(read):
    step = delimited(FIRST, delimited(BYTES_LIST, delimited(FIRST, b"")))
    for count in (MAX_FEATURES + 1, 3 * MAX_FEATURES):
        with pytest.raises(LogFormatError, match=f"limit.* {MAX_FEATURES}"):
            read(delimited(SECOND, b"".join(map_entry(str(index), step) for index in range(count))))


def test_an_episode_past_protobufs_limit_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("tfutils.logging.formats.sequence_example.codec.encoder.MAX_EXAMPLE_BYTES", 1000)
    with pytest.raises(LogFormatError, match=r"split it, or write a \.log"):
        write_log(tmp_path / "a.pb", counting(100))


def test_a_struct_of_functions(read):
    episodes = [counting(2, "f"), counting(9000, "g")]
    struct = struct_pb2.Struct()
    struct["empty"] = ""
    for episode in episodes:
        struct[episode.context] = base64.b64encode(Encoder().encode(episode.replace(context=""))).decode()
    assert_same(sorted(read(struct.SerializeToString()), key=len), episodes)


def test_a_damaged_struct(read):
    message = Encoder().encode(counting(1))
    data = as_struct({"f": message, "g": message[:-1], "h": message})
    with pytest.raises(LogFormatError, match=r"record 1, byte offset \d+: a field is cut"):
        read(data)
    damage = []
    assert_same(read(data + data[:9], salvage=damage.append), [counting(1, "f"), counting(1, "h")])
    assert "record 3" in str(damage[1]) and "cut short" in str(damage[1])


def test_a_struct_is_not_written(tmp_path):
    with pytest.raises(LogFormatError, match="can be read but not written"):
        write_log(tmp_path / "a", counting(1), "struct")


@pytest.mark.parametrize("dtype", ["int64", "int16"])
def test_a_long_integer_anywhere_among_short_ones(tmp_path, dtype):
    values = (np.arange(19) + np.eye(20, 19, dtype=int) * 300).astype(dtype)
    write_log(tmp_path / "a.pb", Episode({"a": values, "b": -values}))
    (episode,) = read_log(tmp_path / "a.pb")
    assert episode["a"].tolist() == (-episode["b"]).tolist() == values.tolist()
