"""Gathers the rows that a kernel has read into episodes: runs with the same `episode` and `context`."""

import sys
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.logging.columns.events import Events, joined
from tfutils.logging.columns.keys import LABELS, REWARD, Role, unmarked
from tfutils.logging.episode import Episode, unchecked_episode
from tfutils.logging.formats.rows.parsing.cell_kernels import SPAN_BITS
from tfutils.logging.formats.rows.parsing.layout import STRING, Layout
from tfutils.specs import record_dtype

Decode = Callable[[bytes, bool], str]  # the text in a cell, given whether it is an episode or a context
_SPAN_SIZE = (1 << SPAN_BITS) - 1


class Assembler:
    """`byte_count` is the size of all the values that it has taken."""

    def __init__(self, decode: Decode) -> None:
        self.byte_count = 0
        self._decode = decode
        # The episode that later rows may add to.
        self._label: tuple[bytes, str] | None = None
        self._layout: Layout
        self._pieces: list[Events] = []

    def add(self, layout: Layout, count: int, text: bytes) -> Iterator[list[Episode] | tuple[DataError, int]]:
        """Copies the first rows out of the layout's memory. Yields the episodes that end, and faults with
        their positions in `text`."""
        decode, spans = self._decode, layout.spans[:count]
        for column in layout.absent_labels:
            spans[:, column] = 0
        is_start = np.ones(count + 1, bool)
        is_start[1:-1] = (spans[1:, 0] != spans[:-1, 0]) | (spans[1:, 1] != spans[:-1, 1])
        records, rewards = layout.copy_of_rows(count)
        self.byte_count += records.nbytes + (0 if rewards is None else rewards.nbytes)
        faults: dict[int, DataError] = {}
        if layout.texts:
            texts, faults = _texts(text, spans[:, len(LABELS) :], decode)
            records = _with_texts(records, texts, layout)
            self.byte_count += texts.nbytes + sum(map(sys.getsizeof, texts.flat))
        for row in faults:
            is_start[row : row + 2] = True
        (bounds,) = is_start.nonzero()
        starts, ended = bounds.tolist(), []
        labels = iter(_cells(text, spans.take(bounds[:-1], axis=0)[:, : len(LABELS)].ravel()))  # in pairs
        for first, stop, number, context in zip(starts, starts[1:], labels, labels, strict=False):
            try:
                if first in faults:
                    raise faults[first]
                if not number.isdigit() and layout.has_episode:
                    number = decode(number, True).removesuffix(".0").encode(errors="surrogatepass")
                    if not number:
                        raise DataError("'episode' is empty")
                label = number, unmarked(decode(context, True)) if context else ""
                if label != self._label:
                    if self._label:
                        ended.append(self._close(self._label[1]))
                    self._label, self._layout = label, layout
                elif layout is not self._layout and not self._takes(layout):
                    continue
            except DataError as error:
                yield ended
                ended = []
                # The text that changed lies in the run's first row; the others repeat an earlier one's span.
                yield error, int(spans[first].max()) >> SPAN_BITS
                continue
            self._pieces.append((records[first:stop], None if rewards is None else rewards[first:stop]))
        yield ended

    def finish(self) -> list[Episode]:
        return [self._close(self._label[1])] if self._label else []

    def _close(self, context: str) -> Episode:
        pieces, self._pieces, reward = self._pieces, [], self._layout.reward
        records, rewards = pieces[0] if len(pieces) == 1 else joined(pieces)
        return unchecked_episode(records, rewards, context, reward.name if reward else REWARD)

    def _takes(self, new: Layout) -> bool:
        """False if only types differ. A guess has then widened, and the file will be read again."""
        old = self._layout
        for key in old.shapes | new.shapes:
            if old.shapes.get(key) != new.shapes.get(key):
                here, above = (_described(layout, key) for layout in (new, old))
                raise DataError(f"{key[1]!r:.80} {here} here, but {above} in the episode's earlier rows")
        return (old.features, old.reward) == (new.features, new.reward)


def _described(layout: Layout, key: tuple[Role, str]) -> str:
    return f"has shape {list(layout.shapes[key])}" if key in layout.shapes else "is absent"


def _with_texts(numbers: NDArray[np.void], texts: NDArray[np.object_], layout: Layout) -> NDArray[np.void]:
    parts = iter(np.split(texts, np.cumsum([spec.element_count for spec in layout.texts]), axis=1))
    records = np.empty(len(texts), record_dtype(layout.features))
    for spec in layout.features:
        is_text = spec.dtype == STRING
        records[spec.name] = next(parts).reshape(-1, *spec.shape) if is_text else numbers[spec.name]
    return records


def _cells(text: bytes, spans: NDArray[np.int64]) -> list[bytes]:
    starts = spans >> SPAN_BITS
    stops = starts + (spans & _SPAN_SIZE)
    return [text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]


def _texts(
    text: bytes, spans: NDArray[np.int64], decode: Decode
) -> tuple[NDArray[np.object_], dict[int, DataError]]:
    """The strings at these spans, and the faults by row."""
    distinct, indices = np.unique(spans, return_inverse=True)
    strings, errors = [], {}
    for index, raw in enumerate(_cells(text, distinct)):
        try:
            strings.append(decode(raw, False).encode())
        except (DataError, UnicodeError) as error:
            strings.append(b"")
            errors[index] = DataError(str(error))
    places = np.argwhere(np.isin(indices, list(errors))).tolist()
    return np.array(strings, object)[indices], {row: errors[indices[row, column]] for row, column in places}
