import io
import pickle
import tempfile

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from log_samples import TEN_TYPES, assert_same, edge_values, in_any_layout, ten_types

from tfutils import Episode, LoggedFeatureSpec, Logger, TensorSpec, read_log, write_log
from tfutils.errors import DataError, LogFormatError, SpecError
from tfutils.specs import checked_value

DEPTH = TensorSpec("depth", "int64_t", (2,))
WEIGHT = TensorSpec("weight", "float", (1,))
REWARD = TensorSpec("reward", "float", (1,))
EVENT = {"depth": [1, 2], "weight": 0.5}

LLVM_12_TEXT = """\
feature_lists: {
  feature_list: {
    key: "depth" value: {
      feature: { int64_list: { value: [7, -1] } }
      feature: { int64_list: { value: [0, 12] } }
    }
  }
  feature_list: {
    key: "reward" value: {
      feature: { float_list: { value: [2.500000e-01] } }
      feature: { float_list: { value: [-8.000000e+00] } }
    }
  }
}
"""


def one_event():
    log = Logger([DEPTH, WEIGHT], REWARD)
    log.log_event(EVENT, reward=1)
    return log


def printed(dtype, values):
    log = Logger([TensorSpec("x", dtype, (len(values),))])
    log.log_tensor_value(0, values)
    return log.to_text().partition("[")[2].partition("]")[0].split(", ")


def test_text_is_llvm_12s_layout(capsys):
    log = Logger([LoggedFeatureSpec(DEPTH.renamed("action_depth"), "depth")], REWARD)
    log.log_tensor_value(0, [7, -1])
    log.log_reward(0.25)
    log.log_event({"depth": [0, 12]}, reward=-8)
    text, binary = io.StringIO(), io.BytesIO()
    for file in (text, binary, None):
        log.print(file)
    assert log.to_text() == text.getvalue() == binary.getvalue().decode() == LLVM_12_TEXT
    assert capsys.readouterr().out == LLVM_12_TEXT


def test_a_log_of_no_events_is_empty(tf):
    log = Logger([DEPTH], REWARD)
    assert (log.to_text(), log.to_bytes(), len(log.episode())) == ("", b"", 0)
    assert log.to_proto() == tf.train.SequenceExample()


def test_floats_have_seven_digits_or_as_many_as_they_need():
    values = [0.1, 1 / 3, 16777216, 1e-45, -0.0, np.inf, -np.inf, np.nan, -np.nan]
    expected = "1.000000e-01 3.3333334e-01 1.6777216e+07 1.401298e-45 -0.000000e+00 inf -inf nan -nan"
    assert printed("float", values) == expected.split()
    assert printed("double", [0.1, 1 / 3, 1e300]) == [
        "1.000000e-01",
        "3.333333333333333e-01",
        "1.000000e+300",
    ]


@pytest.mark.parametrize("dtype", TEN_TYPES)
def test_text_proto_and_bytes_agree_for_each_type(tf, dtype):
    values = edge_values(dtype)
    log = Logger([TensorSpec("x", dtype, (2, 3))])
    log.log_events({"x": values.reshape(2, 2, 3)})
    is_float = values.dtype.kind == "f"
    expected = values.astype(np.float32 if is_float else np.int64)  # uint64 wraps: bit for bit
    parsed = text_format.Parse(log.to_text(), tf.train.SequenceExample())
    for message in (log.to_bytes(), log.to_proto().SerializeToString(), parsed.SerializeToString()):
        lists = {"x": tf.io.FixedLenSequenceFeature([6], expected.dtype)}
        found = tf.io.parse_single_sequence_example(message, None, lists)[1]["x"].numpy().ravel()
        np.testing.assert_array_equal(found, expected)
        assert (np.signbit(found) == np.signbit(expected))[expected == expected].all()


def test_doubles_keep_their_bytes_in_the_context_only_if_floats_would_change_them():
    log = Logger([TensorSpec("exact", "double", ()), TensorSpec("fine", "double", ())])
    log.log_events({"exact": [0.5, np.inf], "fine": [0.5, 0.1]})
    context = log.to_proto().context.feature
    assert list(context) == ["tfutils.double/fine"]
    assert np.frombuffer(context["tfutils.double/fine"].bytes_list.value[0], "<f8").tolist() == [0.5, 0.1]


def test_a_double_beyond_floats_range_prints_but_is_no_proto():
    log = Logger([TensorSpec("big", "double", ())])
    log.log_tensor_value("big", 1e300)
    with pytest.raises(LogFormatError, match=r"'big': 1e\+300 is out of range"):
        log.to_proto()
    assert "1.000000e+300" in log.to_text()


@given(st.text(min_size=1))
def test_any_key_is_escaped(tf, name):
    log = Logger([TensorSpec(name, "int8_t", ())])
    log.log_event({name: 1})
    assert list(text_format.Parse(log.to_text(), tf.train.SequenceExample()).feature_lists.feature_list) == [
        name
    ]


def test_a_final_reward_follows_zeros():
    log = Logger([WEIGHT], REWARD)
    with pytest.raises(DataError, match="at least one event"):
        log.log_final_reward(1)
    log.log_events({"weight": [1, 2, 3]})
    log.log_final_reward(3.5)
    with pytest.raises(DataError, match="have a reward already"):
        log.log_final_reward(1)
    assert log.episode().rewards.tolist() == [[0], [0], [3.5]]


@pytest.mark.parametrize("arguments", [(), (REWARD, False)])
def test_a_reward_is_refused_where_there_is_none(arguments):
    log = Logger([DEPTH, WEIGHT], *arguments)
    log.log_event(EVENT)
    for call in (
        lambda: log.log_reward(1),
        lambda: log.log_final_reward(1),
        lambda: log.log_event(EVENT, reward=0),
        lambda: log.log_events({"depth": [[1, 2]], "weight": [1]}, [1]),
    ):
        with pytest.raises(DataError, match="has no reward"):
            call()
    assert len(log.episode()) == 1 and "reward" not in log.to_text()


def record(fields, *values):
    return np.array([values], fields)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: log.log_tensor_value(0, [1, 2, 3]), "needs 2 element"),
        (lambda log: log.log_tensor_value(0, 1), "needs 2 element"),
        (lambda log: log.log_tensor_value(0, [1, 2.5]), "2.5 is not an integer"),
        (lambda log: log.log_tensor_value(0, [1, np.nan]), "nan is not an integer"),
        (lambda log: log.log_tensor_value(0, [1, 2**63]), "out of range"),
        (lambda log: log.log_tensor_value(0, np.array([1, 2**63], np.uint64)), "out of range"),
        (lambda log: log.log_tensor_value(1, 1e39), "out of range"),
        (lambda log: log.log_tensor_value(1, "1"), "needs numbers"),
        (lambda log: log.log_tensor_value(1, None), "needs numbers"),
        (lambda log: log.log_tensor_value(2, 1), "no feature 2"),
        (lambda log: log.log_tensor_value("dept", 1), "Did you mean 'depth'"),
        (lambda log: log.log_reward([1, 2]), "needs 1 element"),
        (lambda log: log.log_event({"depth": [1, 2]}, 1), "'weight' is missing"),
        (lambda log: log.log_event(EVENT | {"weight": [1, 2]}, 1), "'weight' needs 1"),
        (lambda log: log.log_event(EVENT, reward="high"), "needs numbers"),
        (lambda log: log.log_event([[1, 2], 0.5]), "expected a mapping"),
        (lambda log: log.log_event(np.zeros(3)), "expected a mapping"),
        (lambda log: log.log_event(record([("depth", "i8", 2)], [1, 2])), "'weight' is missing"),
        (lambda log: log.log_event(record([("depth", "f4", 2), ("weight", "f4")], [1, 0.5], 1)), "integer"),
        (lambda log: log.log_event(np.zeros(2, [("depth", "i8", 2), ("weight", "f4")])), "one record, not 2"),
        (lambda log: log.log_events({"depth": [[1, 2]], "weight": [1, 2]}), "'weight' has 2 event"),
        (lambda log: log.log_events({"depth": [[1, 2]], "weight": [1]}, [1, 2]), "'reward' has 2 event"),
    ],
)
def test_a_refused_call_leaves_the_log_as_it_was(call, message):
    log = one_event()
    with pytest.raises(DataError, match=message):
        call(log)
    assert log.to_text() == one_event().to_text()


@pytest.mark.parametrize("arguments", [([DEPTH, DEPTH],), ([REWARD], REWARD), ([],)])
def test_specs_need_distinct_names(arguments):
    with pytest.raises(SpecError, match=r"duplicate names|at least one"):
        Logger(*arguments)


def test_unequal_counts_raise_at_print_and_the_data_stays():
    log = one_event()
    log.log_tensor_value("depth", [3, 4])
    with pytest.raises(DataError, match=r"'weight' has 1 event\(s\), but 'depth' has 2"):
        log.print(io.StringIO())
    log.log_tensor_value("weight", 2)
    with pytest.raises(DataError, match=r"'reward' has 1 event\(s\), but 'depth' has 2"):
        log.to_text()
    log.log_reward(0)
    assert log.episode()["depth"].tolist() == [[1, 2], [3, 4]]


def test_a_whole_event_is_never_torn_across_two_rows():
    packed = record([("depth", "i8", 2), ("weight", "f4")], [5, 6], 7)
    log = Logger([DEPTH, WEIGHT], REWARD)
    log.log_event(packed, 1)
    log.log_tensor_value("depth", [3, 4])
    for call, event in [
        (log.log_event, packed),
        (log.log_event, EVENT),
        (log.log_events, np.array([packed])),
    ]:
        with pytest.raises(DataError, match="what the earlier events lack"):
            call(event)
    log.log_tensor_value("weight", 2)
    log.log_event(packed)
    with pytest.raises(DataError, match=r"'reward' has 1 event\(s\), but 'depth' has 3"):
        log.log_event(packed, reward=4)
    log.log_reward(2)
    log.log_reward(3)
    log.log_event(packed, reward=4)
    assert log.episode()["weight"].ravel().tolist() == [7, 2, 7, 7]
    assert log.episode().rewards.ravel().tolist() == [1, 2, 3, 4]


LAYOUTS = [
    np.dtype([("depth", "i8", 2), ("weight", "f4", (1,))]),
    np.dtype([("op:0", "u1"), ("weight", "f4"), ("depth", "i8", (1, 2))], align=True),
    np.dtype([("weight", "f8"), ("depth", ">i2", 2), ("note", object)]),
]


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(LAYOUTS)), max_size=30))
def test_every_way_of_logging_copies_and_keeps_the_order(ways):
    log = Logger([DEPTH, WEIGHT], REWARD)
    for step, (way, layout) in enumerate(ways):
        rows = np.zeros(1, layout)
        rows["depth"], rows["weight"] = [step, -step], step / 2
        if way == 0:
            log.log_reward(step)
            log.log_tensor_value("weight", rows["weight"])
            log.log_tensor_value(np.int64(0), rows["depth"])
        elif way == 1:
            log.log_events(rows, [step])
        else:
            forms = [
                rows[0],
                rows.reshape(()),
                rows.view(np.recarray)[0],
                {"depth": rows["depth"], "weight": step / 2},
            ]
            log.log_event(forms[way - 2], step)
        rows["depth"] = 99
    steps = np.arange(len(ways)).reshape(-1, 1)
    expected = {"depth": steps * [1, -1], "weight": np.float32(steps / 2)}
    assert_same([pickle.loads(pickle.dumps(log)).episode()], [Episode(expected, np.float32(steps))])


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_reused_record_is_copied_each_time(layout):
    log, reused = Logger([DEPTH]), np.zeros(1, layout)
    for step in range(60_000):  # more than is kept before repacking
        reused["depth"] = step
        log.log_event(reused[0] if step % 3 else reused.reshape(()))
    assert log.episode()["depth"][:, 1].tolist() == list(range(60_000))


@pytest.mark.parametrize("form", [lambda x: x, lambda x: [x], lambda x: [[x]], lambda x: np.array([x])])
@given(number=st.integers(-200, 200) | st.floats(), real=st.integers() | st.floats())
def test_a_mapping_is_checked_as_its_values_are(form, number, real):
    specs = [TensorSpec("n", "int8_t", (1,)), WEIGHT]
    log = Logger(specs)
    event = {"n": form(number), "weight": form(real)}
    try:
        expected = b"".join(checked_value(event[spec.name], spec).tobytes() for spec in specs)
    except DataError:
        with pytest.raises(DataError):
            log.log_event(event)
    else:
        log.log_event(event)
        assert np.isnan(float(real)) or log.episode().to_records().tobytes() == expected


def test_sizes_that_only_add_up_are_refused():
    with pytest.raises(DataError, match="'depth' needs 2"):
        one_event().log_event({"depth": [1], "weight": [2, 3]})


def test_a_masked_record_is_refused():
    rows = np.ones(1, LAYOUTS[0])
    log = Logger([DEPTH, WEIGHT])
    log.log_event(rows[0])
    with pytest.raises(DataError, match="masked"):
        log.log_event(np.ma.array(rows, mask=True).reshape(()))


def test_an_episode_is_a_copy():
    log = one_event()
    episode = log.episode("f")
    episode["depth"][...] = 0
    log.log_event(EVENT, 2)
    assert (episode.context, len(episode), log.episode()["depth"].tolist()) == ("f", 1, [[1, 2], [1, 2]])


def test_an_episodes_rewards_are_logged_with_it():
    log = Logger([DEPTH, WEIGHT], REWARD)
    log.log_events(one_event().episode())
    assert log.to_text() == one_event().to_text()


def test_bools_and_strings():
    log = Logger([TensorSpec("flag", "bool", ()), TensorSpec("word", "string", (2,))])
    log.log_event({"flag": True, "word": ["é", b"\0"]})
    lists = log.to_proto().feature_lists.feature_list
    assert lists["flag"].feature[0].int64_list.value == [1]
    assert lists["word"].feature[0].bytes_list.value == ["é".encode(), b"\0"]


def test_real_eviction_events_survive_as_text(tf, shared):
    records = np.concatenate([episode.to_records() for episode in read_log(shared / "logs/eviction.log")])
    records = records[np.isnan(records["use_def_density"]).reshape(len(records), -1).any(axis=1)][:100]
    log = Logger(Episode.from_records(records).specs)
    for row in records:
        log.log_event(row)
    lists = text_format.Parse(log.to_text(), tf.train.SequenceExample()).feature_lists.feature_list
    assert np.isnan(records["use_def_density"]).any()
    for name in records.dtype.names:
        values = [step.float_list.value or step.int64_list.value for step in lists[name].feature]
        np.testing.assert_array_equal(np.array(values).ravel(), records[name].ravel())


@pytest.mark.parametrize("mode", ["w+", "w+b"])
@pytest.mark.parametrize("opener", [tempfile.NamedTemporaryFile, tempfile.SpooledTemporaryFile])
def test_it_prints_to_wrapped_files(opener, mode):
    log = Logger([DEPTH, WEIGHT])
    log.log_event(EVENT)
    with opener(mode=mode) as file:
        log.print(file)
        file.seek(0)
        assert file.read() == (log.to_text().encode() if "b" in mode else log.to_text())


def test_features_may_be_logged_one_after_the_other():
    log = Logger([DEPTH, WEIGHT])
    log.log_event(np.ones((), LAYOUTS[1]))
    for step in range(2, 5):
        log.log_tensor_value("weight", step)
    with pytest.raises(DataError, match=r"'weight' has 4 event\(s\), but 'depth' has 1"):
        log.episode()
    for step in range(2, 5):
        log.log_tensor_value("depth", [step, step])
    log.log_event(np.full((), 5, LAYOUTS[1]))
    steps = np.arange(1, 6).reshape(-1, 1)
    assert_same([log.episode()], [Episode({"depth": steps * [1, 1], "weight": np.float32(steps)})])


@given(st.lists(st.tuples(st.integers(0, 3), in_any_layout(ten_types())), max_size=4), st.data())
def test_records_of_any_layout(batches, data):
    source = ten_types()
    specs = data.draw(st.permutations(source.specs))[: data.draw(st.integers(1, 10))]
    log = Logger(specs)
    for way, records in batches:
        if way == 0:
            log.log_events(records)
        elif way == 1:
            log.log_events(Episode.from_records(records))
        else:
            for index in range(len(records)):
                log.log_event(records[index] if way == 2 else records[index, ...])
    expected = {spec.name: np.tile(source[spec.name], (len(batches), 1, 1)) for spec in specs}
    assert_same([log.episode()], [Episode(expected)])


@pytest.mark.parametrize(("name", "key"), [("reward", "reward"), ("gain", "gain"), ("gain", "reward")])
def test_a_reward_among_the_features_is_logged(name, key):
    log = Logger([WEIGHT], REWARD.renamed(name))
    rows = np.array([(0, 2), (0, 3), (0, 4)], [("weight", "f4"), (key, "f4")])
    log.log_event({"weight": 0, key: 1})
    for row in rows:
        log.log_event(row)
    with pytest.raises(DataError, match="had its reward among its features"):
        log.log_reward(9)
    log.log_event(rows[0], reward=5)
    log.log_event(rows[0])
    log.log_events(rows[1:])
    log.log_events({"weight": [0], key: [6]})
    for value in (None, "high"):
        with pytest.raises(DataError, match="needs numbers"):
            log.log_event({"weight": 0, key: value})
    assert log.episode().rewards.ravel().tolist() == [1, 2, 3, 4, 5, 2, 3, 4, 6]


def test_a_reward_key_is_dropped_only_on_request():
    with pytest.raises(DataError, match="has no reward"):
        Logger([WEIGHT]).log_event({"weight": 1, "reward": 3})
    with pytest.raises(DataError, match="has no reward"):
        Logger([WEIGHT]).log_events({"weight": [1], "reward": [3]})
    for log, names in [(Logger([WEIGHT], REWARD, False), ["weight"]), (Logger([REWARD]), ["reward"])]:
        log.log_event({"weight": 1, "reward": 3})
        assert (list(log.episode()), log.episode().rewards) == (names, None)


def test_a_misspelt_key_gets_the_right_name():
    with pytest.raises(DataError, match="Did you mean 'weight', not 'wieght'"):
        one_event().log_event({"depth": [1, 2], "wieght": 1})
    with pytest.raises(DataError, match=r"'weight' is missing\. There is: weights"):
        Logger([WEIGHT, WEIGHT.renamed("weights")]).log_event({"weights": 1})


def test_write_log_takes_loggers(tmp_path):
    log = one_event()
    write_log(tmp_path / "one.log", log)
    write_log(tmp_path / "two.log", [log, log])
    assert_same(read_log(tmp_path), [log.episode()] * 3)


def test_a_logger_counts_whole_events_and_is_true_when_empty():
    log = Logger([TensorSpec("a", "int64_t", (1,)), TensorSpec("b", "int64_t", (1,))])
    assert log and len(log) == 0
    log.log_events({"a": [1, 2], "b": [3, 4]})
    log.log_tensor_value("b", 5)
    assert len(log) == 2
    log.log_tensor_value("a", 6)
    assert len(log) == 3


def test_a_cleared_logger_is_as_new():
    specs = [TensorSpec("a", "int64_t", (1,)), TensorSpec("s", "string", (1,))]
    used, new = (Logger(specs, TensorSpec("reward", "float", (1,))) for _ in range(2))
    used.log_event({"a": 1, "s": "forgotten", "reward": 2})
    earlier = used.episode()
    used.log_tensor_value("a", 3)
    used.clear()
    assert len(used) == 0 and b"forgotten" not in pickle.dumps(used)
    for log in (used, new):
        log.log_event({"a": 4, "s": "kept"})
        log.log_reward(5)
    assert_same([used.episode()], [new.episode()])
    assert earlier["s"].tolist() == [[b"forgotten"]]
