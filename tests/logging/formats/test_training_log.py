import struct
import tracemalloc

import numpy as np
import pytest
from log_samples import ADVICE, assert_same, counting, ten_types

from tfutils import Episode, LogWriter, read_log, write_log
from tfutils.errors import LogFormatError

HEADER = (
    b'{"features":[{"name":"n","type":"int16_t","port":0,"shape":[1]}],'
    b'"score":{"name":"reward","type":"float","port":0,"shape":[1]},'
    b'"advice":{"name":"decision","type":"int64_t","port":0,"shape":[1]}}\n'
)


def event(number, value, score=0.0):
    raw = (number, struct.pack("=h", value), number, struct.pack("=f", score))
    return b'{"observation":%d}\n%b\n{"outcome":%d}\n%b\n' % raw


def episode(context, values, scores):
    return Episode({"n": np.int16(values)[:, None]}, np.float32(scores)[:, None], context, advice_spec=ADVICE)


F, G = b'{"context":"f"}\n', b'{"context":"g"}\n'
GOLDEN = HEADER + F + event(0, 0x0A0A) + event(1, -2, 0.5) + G + event(0, 3, 1) + F + event(2, 4, 2)
EPISODES = [episode("f", [0x0A0A, -2], [0, 0.5]), episode("g", [3], [1]), episode("f", [4], [2])]


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (tmp_path / "a.log").write_bytes(data)
        return list(read_log(tmp_path / "a.log", **options))

    return read


@pytest.fixture(scope="module")
def log_reader(tf):
    from compiler_opt.rl import log_reader

    return log_reader


def test_golden_bytes(tmp_path, read):
    write_log(tmp_path / "b.log", EPISODES)
    assert (tmp_path / "b.log").read_bytes() == GOLDEN
    assert_same(read(GOLDEN), EPISODES)


def test_contexts_in_a_row_or_at_the_end_are_no_episodes(read):
    assert_same(read(HEADER + F + G + event(0, 3, 1) + F + F), EPISODES[1:2])
    assert read(b"") == read(HEADER) == []


def test_logs_may_be_joined(read):
    assert_same(read(GOLDEN + GOLDEN), EPISODES * 2)


@pytest.mark.parametrize(("name", "events"), [("inliner", 9062), ("eviction", 1425), ("priority", 18627)])
def test_real_logs_read_as_ml_compiler_opt_reads_them(shared, log_reader, name, events):
    path = shared / f"logs/{name}.log"
    ours = [(item.context, row.tobytes()) for item in read_log(path) for row in item.to_records()]
    theirs = [
        (row.context, b"".join(value._buffer for value in row.feature_values))
        for row in log_reader.read_log(path)
    ]
    assert len(ours) == events and ours == theirs


def test_clangs_own_log_is_written_back_byte_for_byte(shared, tmp_path):
    write_log(tmp_path / "a.log", read_log(shared / "logs/inliner.log"))
    assert (tmp_path / "a.log").read_bytes() == (shared / "logs/inliner.log").read_bytes()


def test_ml_compiler_opt_converts_our_log_to_the_same_lists(tf, shared, log_reader, tmp_path):
    real = list(read_log(shared / "logs/eviction.log"))[:20]
    scored = [item.replace(rewards=np.arange(len(item), dtype=np.float32)[:, None]) for item in real]
    # Its conversion fails on a uint64 past int64.
    typed = [ten_types("f").replace(columns=ten_types().columns | {"uint64": np.uint64([[1], [2]])})]
    for episodes in (scored, typed):
        write_log(tmp_path / "a.log", episodes)
        write_log(tmp_path / "a.tfrecord", read_log(tmp_path / "a.log"))
        theirs = log_reader.read_log_as_sequence_examples(tmp_path / "a.log")
        records = tf.data.TFRecordDataset(str(tmp_path / "a.tfrecord")).as_numpy_iterator()
        assert list(theirs) == [item.context for item in episodes]
        for record, example in zip(records, theirs.values(), strict=True):
            ours = tf.train.SequenceExample.FromString(record).feature_lists
            assert ours.SerializeToString(deterministic=True) == example.feature_lists.SerializeToString(
                deterministic=True
            )


def test_a_cut_is_an_error_unless_it_falls_between_events(read):
    starts = [index for index in range(len(GOLDEN)) if GOLDEN.startswith((b'{"obs', b'{"con'), index)]
    ends = [start + len(event(0, 0)) for start in starts if GOLDEN.startswith(b'{"obs', start)]
    for size in range(len(HEADER), len(GOLDEN)):
        whole, damage = sum(end <= size for end in ends), []
        if size not in starts:
            offset = max(start for start in starts if start < size)
            with pytest.raises(
                LogFormatError, match=f"a.log: record {whole}, byte offset {offset}: .*cut short"
            ):
                read(GOLDEN[:size])
        values = [value for item in read(GOLDEN[:size], salvage=damage.append) for value in item["n"].flat]
        assert values == [0x0A0A, -2, 3, 4][:whole]
        assert bool(damage) == (size not in starts)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (event(2, 9), "observation 2 comes where 1 should"),
        (event(1, 9).replace(b"\t", b"\t\t"), "not the 2 bytes that the header describes"),
        (event(1, 9).replace(b'outcome":1', b'outcome":2'), "not followed by its outcome"),
        (b"\0" * 50, "expected a line of JSON"),
        (b'{"other":1}\n', "expected a context or an observation"),
    ],
)
def test_damage_is_located_and_salvage_goes_on_after_it(read, middle, message):
    start = HEADER + F + event(0, 1)
    data = start + middle + G + event(0, 3, 1)
    with pytest.raises(LogFormatError, match=f"record 1, byte offset {len(start)}: .*{message}"):
        read(data)
    with pytest.warns(UserWarning, match=message):
        assert_same(read(data, salvage=True), [episode("f", [1], [0]), EPISODES[1]])


def test_salvage_gives_no_name_rather_than_the_wrong_one(read):
    with pytest.warns(UserWarning):
        episodes = read(GOLDEN.replace(G, b'{"cont\0xt":"g"}\n'), salvage=True)
    assert_same(episodes, [EPISODES[0], EPISODES[1].replace(context=""), EPISODES[2]])


@pytest.mark.parametrize(
    ("shape", "message"),
    [(b"[99999999999]", "at most 1 GiB"), (b"[500000000]", "cut short"), (b"[-1]", "shape")],
)
def test_a_huge_shape_allocates_nothing(read, shape, message):
    read(GOLDEN)
    tracemalloc.start()
    with pytest.raises(LogFormatError, match=message):
        read(GOLDEN.replace(b"[1]", shape, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


def test_an_endless_line_is_refused(read):
    with pytest.raises(LogFormatError, match="longer than the limit"):
        read(HEADER + b'{"context":"' + b"x" * (1 << 24) + b'"}\n')


def test_events_larger_than_the_buffer(tmp_path):
    large = [Episode({"x": np.arange(300_000).reshape(3, -1)}, np.arange(150_000.0).reshape(3, -1))]
    write_log(tmp_path / "a.log", large)
    assert_same(read_log(tmp_path / "a.log"), large)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (counting(1).select(["a"]), "'b' is absent here"),
        (Episode(counting(1).columns | {"a": np.int32([[1]])}), "'a' is .*int32_t.* here and .*int64_t"),
        (counting(1).replace(rewards=[1.0]), "the reward is .* here and absent"),
        (counting(1).replace(advice_spec=ADVICE), "its advice is"),
    ],
)
def test_differing_specs_are_refused_by_name_and_the_log_goes_on(tmp_path, other, message):
    with LogWriter(tmp_path / "a.log") as writer:
        writer.write(counting(2))
        with pytest.raises(LogFormatError, match=f"a.log: episode 1: .*{message}"):
            writer.write(other)
        writer.write(counting(3).select(["b", "a"]))
    assert_same(read_log(tmp_path / "a.log"), [counting(2), counting(3)])


def test_strings_are_refused_by_name(tmp_path):
    with pytest.raises(LogFormatError, match="cannot hold 's', of type string"):
        write_log(tmp_path / "a.log", Episode({"s": ["a"]}))
