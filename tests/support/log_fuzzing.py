"""What must hold for any bytes at all. tests/fuzz/fuzz_logs.py searches with these; the tests sample them.

Kernels get buffers that end, or start, at a page that cannot be touched, so a stray access kills the process.
"""

import contextlib
import ctypes
import gzip
import io
import mmap
import struct
from pathlib import Path
from unittest import mock

import numpy as np
from google.protobuf import text_format
from log_samples import ADVICE, assert_same, counting, ten_types

from tfutils import Episode, TensorSpec, TFUtilsError, read_log, write_log
from tfutils.jit.kernels import address_of
from tfutils.logging.formats.sequence_example import text_parser, text_printer, tfrecord
from tfutils.logging.formats.sequence_example.codec import decoder, encoder, entries
from tfutils.logging.formats.sequence_example.codec.wire import delimited
from tfutils.logging.formats.training_log import stream as training_log
from tfutils.logging.formats.training_log.header import Header

_OTHER_TYPES = {"a": TensorSpec("a", "int8_t", ()), "b": TensorSpec("b", "double", (2,))}
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded_empty(shape, dtype=np.uint8, *, at_start=False):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if np.dtype(dtype).hasobject:
        return np.empty(shape, dtype)
    page = mmap.PAGESIZE
    usable = -(-size // page) * page
    memory = mmap.mmap(-1, usable + 2 * page, mmap.MAP_PRIVATE)
    for offset in (0, page + usable):
        assert _mprotect(address_of(memory) + offset, page, 0) == 0
    return np.ndarray(shape, dtype, memory, page if at_start else page + usable - size)


def guarded(data):
    array = guarded_empty(len(data), at_start=len(data) % 5 == 0)
    array[:] = np.frombuffer(data, np.uint8)
    return array.data


class _GuardedNumpy:
    empty = staticmethod(guarded_empty)

    def __getattr__(self, name):
        return getattr(np, name)


@contextlib.contextmanager
def guarded_outputs():
    with contextlib.ExitStack() as stack:
        for module in (decoder, encoder, entries, text_parser, text_printer, training_log):
            stack.enter_context(mock.patch.object(module, "np", _GuardedNumpy()))
        yield


def _values(example):
    """Without what we add to the context, and with every NaN alike."""

    def feature(item):
        kind = item.WhichOneof("kind")
        return kind, kind and [repr(value) for value in getattr(item, kind).value]

    context = {
        key: feature(item) for key, item in example.context.feature.items() if not key.startswith("tfutils.")
    }
    lists = {
        key: [feature(item) for item in steps.feature]
        for key, steps in example.feature_lists.feature_list.items()
    }
    return context, lists


def check_message(data, example_class):
    """What we accept, protobuf reads alike, also after we have written it as a message and as text."""
    try:
        episode = decoder.Decoder({}).decode(guarded(data))
    except TFUtilsError:
        return
    expected = _values(example_class.FromString(data))
    if episode is None:
        assert not expected[0] and not any(expected[1].values())
    elif b"tfutils." not in data:
        assert _values(example_class.FromString(encoder.Encoder().encode(episode))) == expected
        text = text_printer.TextPrinter().print(encoder.Encoder(for_text=True).encode(episode))
        assert _values(text_format.Parse(bytes(text), example_class())) == expected


def check_text(data, example_class):
    """Where both parsers accept a text, they agree."""
    try:
        parsed = text_parser.TextParser().parse(guarded(data))
        message, doubles = bytes(parsed.message), np.frombuffer(guarded(parsed.doubles.tobytes()))
        with contextlib.suppress(TFUtilsError):
            decoder.Decoder(_OTHER_TYPES).decode(guarded(message), doubles=doubles)
        decoder.Decoder({}).decode(message)
    except TFUtilsError:
        return
    ours = _values(example_class.FromString(message))
    try:
        theirs = text_format.Parse(data, example_class())
    except (text_format.ParseError, UnicodeError) as error:
        assert "out of range" not in str(error)
        return
    if b"\\" not in data:  # Python's parser has escapes of its own; C++'s is the judge of those
        assert ours == _values(theirs)


def check_events(data):
    size, score_size, data = data[0] % 16, data[0] >> 6, guarded(data[1:])
    at, result = address_of(data), np.zeros(2, np.int64)
    scores = guarded_empty(len(data))
    count = training_log.take_events(at, at + len(data), size, score_size, -1, at, scores, result)
    assert count * (size + score_size) <= result[0] - at <= len(data)


def check_file(data, format=None):
    """Reading gives episodes or one of our errors; salvaging never raises, and keeps at least as many."""
    episodes, damage = [], []
    try:
        with _as_stdin(data):
            episodes.extend(read_log("-", format=format))
    except TFUtilsError as error:
        assert "byte offset" in str(error), error
        is_damaged = True
    else:
        is_damaged = False
    with _as_stdin(data):
        salvaged = list(read_log("-", format=format, salvage=damage.append))
    assert bool(damage) == is_damaged
    assert_same(salvaged[: len(episodes)], episodes)
    for episode in salvaged:
        assert len(episode.specs) == len(episode.columns)


def _as_stdin(data):
    return mock.patch("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))


def as_tfrecord(*messages):
    length = struct.Struct("<Q").pack
    return b"".join(
        length(len(item)) + tfrecord._checksum(length(len(item))) + item + tfrecord._checksum(item)
        for item in messages
    )


def as_struct(messages):
    import base64

    return b"".join(
        delimited(
            0x0A, delimited(0x0A, name.encode()) + delimited(0x12, delimited(0x1A, base64.b64encode(item)))
        )
        for name, item in messages.items()
    )


ODD_TEXT = rb"""# context: "f"
context < feature { key: 'c' value { bytes_list { value: ["\x41\101\u00e9\U0001F600\n", 'a' "b"] } } }; >
feature_lists: { feature_list: [{ value {
feature [{ int64_list { value: -0x1F, value: [017, 9, 9223372036854775807] } }, {}] } key: "r" },
{ key: "x" value { feature { float_list {
value: [1.5f, -inf, NaN, .5e-3, 1.00000000000000000000000001] } } } }] }
"""


def seeds(folder):
    """Sound inputs for each target."""
    small = counting(2, "f").replace(rewards=np.ones((2, 1), np.float32), advice_spec=ADVICE)
    strings = Episode({"s": [[b"a", b"\xff"]], "d": [0.1]})
    files = {}
    for name, episodes in {
        "log": [small, small],
        "tfrecord": [small, strings],
        "pb": [ten_types()],
        "txt": [small],
    }.items():
        write_log(Path(folder) / f"seed.{name}", episodes)
        files[name] = (Path(folder) / f"seed.{name}").read_bytes()
    messages = [
        encoder.Encoder(described=described).encode(item) for item in (small, strings) for described in (0, 1)
    ]
    messages += [files["pb"], bytes(text_parser.TextParser().parse(memoryview(ODD_TEXT)).message)]
    events = files["log"][len(Header(small.specs, small.reward_spec, ADVICE).to_line()) :].partition(b"\n")[2]
    return {
        "message": messages,
        "text": [files["txt"], ODD_TEXT],
        "events": [b"\0" + events, b'\x41{"observation":0}\na\n{"outcome":0}\nb\n{"observation":1}\n'],
        "log": [files["log"]],
        "tfrecord": [files["tfrecord"]],
        "struct": [as_struct({"f": messages[0], "g": b""})],
        "any": [*files.values(), ODD_TEXT + b"---\n" + files["txt"], gzip.compress(files["log"], mtime=0)],
    }


def targets(example_class):
    return {
        "message": lambda data: check_message(data, example_class),
        "text": lambda data: check_text(data, example_class),
        "events": lambda data: check_events(data or b"\0"),
        "log": lambda data: check_file(data, "log"),
        "tfrecord": lambda data: check_file(data, "tfrecord"),
        "struct": lambda data: check_file(data, "struct"),
        "any": check_file,
    }
