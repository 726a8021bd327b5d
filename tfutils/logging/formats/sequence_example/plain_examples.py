"""Plain `tf.train.Example`s as events, one a record. As in rows, `episode` and `context` part episodes.

An episode's features are joined into the lists of one SequenceExample, so they mean what its lists mean.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from tfutils.errors import LogFormatError
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, MAX_FEATURES, Source
from tfutils.logging.formats.sequence_example.codec import survey
from tfutils.logging.formats.sequence_example.codec.decoder import Decoder, Record
from tfutils.logging.formats.sequence_example.codec.entries import Entries, as_text, position_of
from tfutils.logging.formats.sequence_example.codec.wire import (
    BYTES_LIST,
    FIRST,
    SECOND,
    delimited,
    header,
    map_entry,
)

_header = lru_cache(maxsize=4096)(header)
_ABSENT = header(FIRST, 0)  # a step with no values


class _Event(NamedTuple):
    record: int
    offset: int
    episode: bytes
    context: str
    features: dict[str, bytes]  # each a serialized Feature


def read_examples(messages: Iterable[Record], source: Source) -> Iterator[Episode]:
    decoder = Decoder(source.specs)
    for (_, context), run in groupby(_events(messages, source), lambda event: (event.episode, event.context)):
        lists: dict[str, bytearray] = {}
        for count, event in enumerate(run):
            if lists.keys() != event.features.keys():
                lists |= {key: bytearray(_ABSENT * count) for key in event.features.keys() - lists.keys()}
                if len(lists) > MAX_FEATURES or len(lists) * count * len(_ABSENT) > MAX_EXAMPLE_BYTES:
                    problem = f"an episode's limits are {MAX_FEATURES} features and 2 GiB"
                    raise source.error(problem, event.record, event.offset)
            for key, steps in lists.items():
                feature = event.features.get(key, b"")
                steps += _header(FIRST, len(feature)) + feature
        # A map has no order of its own, and protobuf's differs from one process to the next.
        message = delimited(SECOND, b"".join(map_entry(key, bytes(lists.pop(key))) for key in sorted(lists)))
        try:
            episode = decoder.decode(message, context=context)
        except LogFormatError as error:
            source.damaged(f"in the episode that ends here, {error}", event.record, event.offset)
            continue
        if episode is not None:
            yield episode


def _events(messages: Iterable[Record], source: Source) -> Iterator[_Event]:
    entries = Entries()
    signature, rows = None, {}
    labels: list[str] | None = None
    for record, offset, message in messages:
        try:
            if (found := entries.survey(message)) != signature:
                rows, signature = entries.rows_by_key()[0], found
            if entries.table[survey.HAS_LISTS]:
                raise LogFormatError("this is a SequenceExample, but the file began with plain Examples")
            fitting = [key for key in ("episode", "context") if key in rows and _is_label(entries, key, rows)]
            if labels is None:
                labels = [key for key in fitting if key not in source.specs]
            if misfits := set(labels).difference(fitting):
                raise LogFormatError(f"{min(misfits)!r} tells episodes apart, but is not one value here")
            context = as_text(entries.note(rows["context"])) if "context" in labels else ""
        except LogFormatError as error:
            source.damaged(str(error), record, offset + position_of(error))
            continue
        features = dict(zip(rows, entries.values(), strict=True))
        values = {key: features.pop(key) for key in labels}
        yield _Event(record, offset, values.get("episode", b""), context, features)


def _is_label(entries: Entries, key: str, rows: dict[str, int]) -> bool:
    """An episode's number is any one value, and its name is one string."""
    is_single = entries.word(rows[key], survey.WIDTH) == 1
    return is_single and (key == "episode" or entries.value(rows[key])[0] == BYTES_LIST)
