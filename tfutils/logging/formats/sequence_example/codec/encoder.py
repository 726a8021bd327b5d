"""Episodes to the wire format.

The kernel writes from the end of its buffer backwards, so that each length is known before it is due.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, LogFormatError
from tfutils.jit.kernels import address_of, helper, kernel
from tfutils.jit.primitives import copy, load64, narrow_float, store8, store32
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, MAX_FEATURES, MAX_LINE_BYTES
from tfutils.logging.formats.numbers import load_sized
from tfutils.logging.formats.sequence_example.codec.notes import (
    CONTEXT_KEY,
    DOUBLES_PREFIX,
    SPECS_KEY,
    Description,
)
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    DOUBLE_LIST,
    FIRST,
    FLOAT_LIST,
    INT64_LIST,
    SECOND,
    delimited,
    header,
    map_entry,
    put_varint,
    varint_size,
)
from tfutils.specs import TensorSpec, checked_elements

# A row of the kernel's table, in bytes.
_KEY, _KEY_SIZE, _IS_REWARD, _OFFSET, _STRIDE, _COUNT, _KIND, _SIZE, _IS_SIGNED, _ROW = range(0, 80, 8)
_HEADER_BYTES = 11  # a tag and a length, at most
_SPAN = np.dtype(np.uint64)  # stands for a string: where it starts in a blob, and above that its size


@helper
def _prepend_header(out: int, tag: int, end: int) -> int:
    size = end - out
    if size < 0x80:
        store8(store8(out - 2, tag), size)
        return out - 2
    out -= 1 + varint_size(size)
    put_varint(store8(out, tag), size)
    return out


@helper
def _load_integer(at: int, size: int, is_signed: int) -> int:
    if size == 8:
        return load64(at)
    spare = (64 - 8 * size) * is_signed
    return (load_sized(at, size) << spare) >> spare


@helper
def _prepend_values(out: int, at: int, count: int, kind: int, size: int, is_signed: int, blob: int) -> int:
    end = out
    if kind == DOUBLE_LIST or (kind == FLOAT_LIST and size == 4):
        out -= count * size
        copy(out, at, count * size)
        return _prepend_header(out, FIRST, end)
    for index in range(count - 1, -1, -1):
        value = _load_integer(at + index * size, size, is_signed)
        if kind == INT64_LIST:
            out -= varint_size(value)
            put_varint(out, value)
        elif kind == FLOAT_LIST:
            out -= 4
            store32(out, narrow_float(value))
        else:
            copy(out - (value >> 32), blob + (value & 0xFFFFFFFF), value >> 32)
            out = _prepend_header(out - (value >> 32), FIRST, out)
    return out if kind == BYTES_LIST else _prepend_header(out, FIRST, end)


@kernel
def _encode_lists(
    buffer: int,
    capacity: int,
    table: int,
    lists: int,
    keys: int,
    events: int,
    records: int,
    rewards: int,
    blob: int,
) -> int:
    """Returns where in the buffer the entries of a FeatureLists start."""
    out = buffer + capacity
    for index in range(lists - 1, -1, -1):
        row = table + index * _ROW
        first = (rewards if load64(row + _IS_REWARD) else records) + load64(row + _OFFSET)
        stride, count, kind = load64(row + _STRIDE), load64(row + _COUNT), load64(row + _KIND)
        size, is_signed = load64(row + _SIZE), load64(row + _IS_SIGNED)
        entry_end = out
        for event in range(events - 1, -1, -1):
            end = out
            out = _prepend_values(out, first + event * stride, count, kind, size, is_signed, blob)
            out = _prepend_header(_prepend_header(out, kind, end), FIRST, end)
        key_end = _prepend_header(out, SECOND, entry_end)
        out = key_end - load64(row + _KEY_SIZE)
        copy(out, keys + load64(row + _KEY), key_end - out)
        out = _prepend_header(_prepend_header(out, FIRST, key_end), FIRST, entry_end)
    return out - buffer


class _Layout:
    """All that depends only on an episode's specs."""

    def __init__(
        self,
        dtype: np.dtype[np.void],
        specs: tuple[TensorSpec, ...],
        reward: TensorSpec | None,
        advice: TensorSpec | None,
        for_text: bool,
    ) -> None:
        fields: Any = dtype.fields
        places = [(spec, 0, fields[spec.name][1], dtype.itemsize) for spec in specs]
        if reward and reward.name in fields:
            raise LogFormatError(
                f"a SequenceExample cannot hold both a feature and a reward named {reward.name!r}"
            )
        if reward:
            places.append((reward, 1, 0, reward.byte_size))
        self.names = [spec.name for spec, *_ in places]
        self.doubles = [spec.name for spec, *_ in places if spec.dtype == np.float64]
        self.description = Description.of(specs, reward, advice)
        self.note = b"" if self.description == Description() else _note(SPECS_KEY, self.description.to_json())
        keys, rows, self.event_bytes = bytearray(), [], 0
        for spec, *place in places:
            key, size = spec.name.encode(), spec.element_byte_size
            floats = DOUBLE_LIST if size == 8 and for_text else FLOAT_LIST
            kind = {"O": BYTES_LIST, "f": floats}.get(spec.dtype.kind, INT64_LIST)
            rows.append([len(keys), len(key), *place, spec.element_count, kind, size, spec.dtype.kind == "i"])
            keys += key
            self.event_bytes += 3 * _HEADER_BYTES + spec.element_count * (size if kind == floats else 10)
        if len(rows) > MAX_FEATURES or len(keys) + len(self.note) > MAX_LINE_BYTES:
            raise LogFormatError(
                f"the limits are {MAX_FEATURES} features and {MAX_LINE_BYTES} bytes of specs"
            )
        self.keys, self.table = bytes(keys), np.array(rows, np.int64).tobytes()
        self.fixed_bytes = len(keys) + 3 * _HEADER_BYTES * len(rows)


_layout = lru_cache(maxsize=64)(_Layout)


class Encoder:
    """`described` adds the specs that a reader could not guess. `for_text` is for the text printer alone."""

    def __init__(self, *, described: bool = False, for_text: bool = False) -> None:
        self._described = described
        self._for_text = for_text
        self._reserve(0)

    def _reserve(self, capacity: int) -> None:
        self._buffer = np.empty(capacity, np.uint8)  # pages that the kernel does not reach cost nothing
        self._address = address_of(self._buffer)

    def encode(self, episode: Episode) -> bytes:
        specs, reward = episode.specs, episode.reward_spec
        records, rewards, blob = _numeric_form(episode)
        layout = _layout(records.dtype, specs, reward, episode.advice_spec, self._for_text)
        capacity = layout.fixed_bytes + len(records) * layout.event_bytes + len(blob)
        if capacity > len(self._buffer):
            self._reserve(capacity)
        start = _encode_lists(
            self._address, capacity, layout.table, len(layout.names), layout.keys,
            len(records), records, rewards, blob,
        )  # fmt: skip
        context, lists = b"" if self._for_text else self._notes(episode, layout), b""
        if episode.foreign:
            if both := [name for name in episode.foreign.feature_lists if name in layout.names]:
                raise LogFormatError(f"there are two lists named {both[0]!r}")
            context += b"".join([map_entry(*item) for item in episode.foreign.context_features.items()])
            lists = b"".join([map_entry(*item) for item in episode.foreign.feature_lists.items()])
        size = capacity - start + len(lists)
        if len(context) + size + 2 * _HEADER_BYTES > MAX_EXAMPLE_BYTES:
            raise LogFormatError("it is past a SequenceExample's limit of 2 GiB; split it, or write a .log")
        parts = (context and delimited(FIRST, context), header(SECOND, size))
        return b"".join((*parts, self._buffer.data[start:capacity], lists))

    def _notes(self, episode: Episode, layout: _Layout) -> bytes:
        notes = [layout.note] if self._described else []
        if episode.context:
            notes.append(_note(CONTEXT_KEY, episode.context.encode(errors="surrogatepass")))
        for name in layout.doubles:
            values: Any = episode.rewards if name not in episode else episode[name]
            try:
                narrowed = checked_elements(values, np.dtype(np.float32), name)
            except DataError as error:
                raise LogFormatError(
                    f"{error}, which is all that a float_list holds; text can print it"
                ) from None
            if narrowed.astype(np.float64).tobytes() != values.tobytes():
                notes.append(_note(DOUBLES_PREFIX + name, values.astype("<f8").tobytes()))
        return b"".join(notes)


def _note(key: str, value: bytes) -> bytes:
    return map_entry(key, delimited(BYTES_LIST, delimited(FIRST, value)))


def _numeric_form(episode: Episode) -> tuple[NDArray[np.void], bytes, bytes]:
    """The records and the rewards' bytes, with spans in place of strings, and the blob that they are in."""
    rewards = episode.rewards
    if not episode.record_dtype.hasobject and (rewards is None or not rewards.dtype.hasobject):
        return episode.to_records(), b"" if rewards is None else rewards.tobytes(), b""
    blob = bytearray()

    def numeric(column: NDArray[Any], name: str) -> NDArray[Any]:
        if not column.dtype.hasobject:
            return column
        spans = []
        for string in column.ravel().tolist():
            if type(string) is not bytes:
                string = checked_elements([string], column.dtype, name)[0]
            spans.append(len(blob) | len(string) << 32)
            blob.extend(string)
            if len(blob) > MAX_EXAMPLE_BYTES:
                raise LogFormatError(f"{name!r} is past a SequenceExample's limit of 2 GiB")
        return np.array(spans, _SPAN).reshape(column.shape)

    columns = {name: numeric(episode[name], name) for name in episode}
    scores = None if rewards is None else numeric(rewards, episode.reward_name)
    records = Episode(columns, scores).to_records()  # with no columns, the rewards count the events
    return records, b"" if scores is None else scores.tobytes(), bytes(blob)
