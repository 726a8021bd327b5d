import io
import sys

import numpy as np
import pytest
from google.protobuf import text_format
from log_fuzzing import ODD_TEXT
from log_samples import assert_same, counting

from tfutils import Episode, TensorSpec, read_log, write_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.sequence_example.codec.encoder import Encoder

GOLDEN = b"""\
# context: "f\\n"
# reward: "size"
feature_lists: {
  feature_list: {
    key: "\\303\\251\\"" value: {
      feature: { bytes_list: { value: ["a\\000", ""] } }
    }
  }
  feature_list: {
    key: "size" value: {
      feature: { int64_list: { value: [-3] } }
    }
  }
}
"""
GOLDEN_EPISODE = Episode({'é"': np.array([[b"a\0", b""]], object)}, [[-3]], "f\n", reward_name="size")


@pytest.fixture
def read(tmp_path):
    def read(text, *specs, **options):
        (tmp_path / "a.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(read_log(tmp_path / "a.txt", specs, **options))

    return read


def one_list(feature):
    return f'feature_lists {{ feature_list {{ key: "x" value {{ feature {{ {feature} }} }} }} }}'


def as_example(tf, episode):
    return tf.train.SequenceExample.FromString(Encoder().encode(episode.replace(context="")))


def test_golden_bytes(tmp_path, read):
    write_log(tmp_path / "b.pbtxt", GOLDEN_EPISODE)
    assert (tmp_path / "b.pbtxt").read_bytes() == GOLDEN
    assert_same(read(GOLDEN), [GOLDEN_EPISODE])


def test_a_bom_and_crlf_change_nothing(read):
    assert_same(
        read(b"\xef\xbb\xbf" + (GOLDEN + b"---\n" + GOLDEN).replace(b"\n", b"\r\n")), [GOLDEN_EPISODE] * 2
    )


def test_llvm_15s_reference_log(tf, shared):
    path = shared / "public/log-llvm15-regalloc/sequence_example.pbtxt"
    (episode,) = read_log(path)
    assert len(episode) == 23 and len(episode.columns) + (episode.rewards is not None) == 23
    assert as_example(tf, episode) == text_format.Parse(path.read_text(), tf.train.SequenceExample())


@pytest.mark.parametrize(
    "options", [{}, {"as_one_line": True}, {"pointy_brackets": True}, {"use_short_repeated_primitives": True}]
)
@pytest.mark.parametrize("as_utf8", [False, True])
def test_every_layout_that_protobuf_prints(tf, read, options, as_utf8):
    example = tf.train.SequenceExample()
    example.context.feature["é\n"].bytes_list.value.extend([bytes(range(256)), b""])
    example.context.feature["unset"].Clear()
    lists = example.feature_lists.feature_list
    lists["empty"].Clear()
    for step in range(3):
        lists["ragged"].feature.add().int64_list.value.extend([-(2**63)] * step)
        lists["floats"].feature.add().float_list.value.extend([step / 3, -np.inf, 1e-42, 3.4028235e38])
    (episode,) = read(text_format.MessageToString(example, as_utf8=as_utf8, **options))
    assert list(episode) == ["floats"] and as_example(tf, episode) == example


def test_the_corners_of_the_grammar(tf, read):
    (episode,) = read(ODD_TEXT)
    example = as_example(tf, episode)
    assert example.context.feature["c"].bytes_list.value == ["AAé😀\n".encode(), b"ab"]
    assert example.feature_lists.feature_list["r"].feature[0].int64_list.value == [-31, 15, 9, 2**63 - 1]
    np.testing.assert_array_equal(episode["x"], np.float32([[1.5, -np.inf, np.nan, 0.0005, 1]]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            one_list("int64_list { value: 9223372036854775808 }"),
            "offset 78: expected an integer within int64",
        ),
        (one_list("int64_list { value: 1.5 }"), "expected an integer"),
        (one_list("int64_list { value: [1 2] }"), "expected a comma"),
        (one_list("int64_list { value 1 }"), "expected a colon"),
        (one_list("float_list { value: 1,5 }"), "expected a field"),
        (one_list("float_list { value: 1e300 }"), "out of range for float; if it is a double, give its spec"),
        (one_list('bytes_list { value: "\\q" }'), "expected a quoted string"),
        (one_list("int64_list { } float_list { }"), "has not been given yet"),
        (one_list("int64_list { value: 1 }") * 2, "has not been given yet"),
        ('feature_lists { feature_list { key: "x" } feature_list { key: "x" } }', "'x' comes twice"),
        ('features { feature { key: "x" } }', r"plain tf\.train\.Example"),
        ('# context: "f"\n', "cut short"),
    ],
)
def test_bad_text_is_located(read, text, message):
    with pytest.raises(LogFormatError, match=message):
        read(text)


@pytest.mark.parametrize("form", ["{:d}", "{:#x}", "0{:o}"])
@pytest.mark.parametrize("sign", ["", "-"])
def test_an_integer_never_wraps_around(read, form, sign):
    edges = [2**63, 2**64, 2**65, 10**19, 10 * 2**64]
    for magnitude in (edge + step for edge in edges for step in range(-2, 5)):
        text, value = (
            one_list(f"int64_list {{ value: {sign}{form.format(magnitude)} }}"),
            int(f"{sign}{magnitude}"),
        )
        if -(2**63) <= value < 2**63:
            assert read(text)[0]["x"].item() == value
        else:
            with pytest.raises(LogFormatError, match="within int64"):
                read(text)


def test_every_cut_of_the_message_is_an_error(read):
    for size in range(GOLDEN.index(b"feature_lists"), len(GOLDEN) - 1):
        with pytest.raises(LogFormatError, match=r"a\.txt: record 0, byte offset"):
            read(GOLDEN[:size])


def test_a_spec_keeps_a_doubles_digits(read):
    (episode,) = read(one_list("float_list { value: [1e300, 0.1] }"), TensorSpec("x", "double", (2,)))
    assert episode["x"].tolist() == [[1e300, 0.1]]


def test_we_split_the_stream_that_protobuf_rejects(tf, capsysbinary, monkeypatch):
    episodes = [counting(2, "f"), counting(1), counting(9000, "g")]
    write_log("-", episodes)
    stream = capsysbinary.readouterr().out
    assert stream.count(b"\n---\n") == 2
    with pytest.raises(text_format.ParseError):
        text_format.Merge(stream[:2000], tf.train.SequenceExample())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stream))))
    assert_same(read_log("-"), episodes)


def test_salvage_keeps_the_episodes_around_a_bad_one(read):
    damage = []
    stream = b"---\n".join([GOLDEN, GOLDEN.replace(b"-3", b"-?"), GOLDEN])
    assert_same(read(stream, salvage=damage.append), [GOLDEN_EPISODE] * 2)
    assert f"record 1, byte offset {stream.index(b'-?')}:" in str(*damage)
