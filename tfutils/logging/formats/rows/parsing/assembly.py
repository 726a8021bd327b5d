"""Gathers the rows that a kernel has read into episodes: runs with the same `episode` and `context`."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.logging.episode import REWARD, Episode
from tfutils.logging.formats.rows.names import LABELS, Role, unmarked
from tfutils.logging.formats.rows.parsing.cell_kernels import SPAN_BITS
from tfutils.logging.formats.rows.parsing.layout import STRING, Layout

_SPAN_SIZE = (1 << SPAN_BITS) - 1


class Assembler:
    """`decode` gives the text in a cell."""

    def __init__(self, decode: Callable[[bytes, Role], str]) -> None:
        self._decode = decode
        self._open: _OpenEpisode | None = None

    def add(self, layout: Layout, count: int, text: bytes) -> Iterator[Episode | tuple[DataError, int]]:
        """Takes the first rows in the layout's memory. Yields the episodes that end, and faults with their
        positions in `text`."""

        def cell(span: int, role: Role) -> str:
            start = span >> SPAN_BITS
            return "" if span < 0 else self._decode(text[start : start + (span & _SPAN_SIZE)], role)

        spans = layout.spans[:count]
        spans[:, layout.absent_labels] = -1
        is_start = np.ones(count + 1, bool)
        is_start[1:-1] = (spans[1:, 0] != spans[:-1, 0]) | (spans[1:, 1] != spans[:-1, 1])
        texts, faults = _texts(spans[:, len(LABELS) :], cell) if layout.texts else (None, {})
        for row in faults:
            is_start[row : row + 2] = True
        bounds = np.flatnonzero(is_start)
        runs = zip(pairwise(bounds.tolist()), spans[bounds[:-1], : len(LABELS)].tolist(), strict=True)
        for (first, stop), (number, context) in runs:
            try:
                if first in faults:
                    raise faults[first]
                label = cell(number, Role.EPISODE).removesuffix(".0"), unmarked(cell(context, Role.CONTEXT))
                if not label[0] and number >= 0:
                    raise DataError("'episode' is empty")
                if self._open is None or self._open.label != label:
                    if self._open:
                        yield self._open.finish()
                    self._open = _OpenEpisode(label, layout)
                self._open.add(layout, first, stop, texts)
            except DataError as error:
                # The text that changed lies in the run's first row; the others repeat an earlier one's span.
                yield error, int(spans[first].max()) >> SPAN_BITS

    def finish(self) -> list[Episode]:
        return [self._open.finish()] if self._open else []


class _OpenEpisode:
    def __init__(self, label: tuple[str, str], layout: Layout) -> None:
        self.label = label
        self._layout = layout
        self._count = 0
        self._records = bytearray()
        self._rewards = bytearray()
        self._texts: list[NDArray[np.object_]] = []

    def add(self, layout: Layout, start: int, stop: int, texts: NDArray[np.object_] | None) -> None:
        """Copies rows out of the layout's memory."""
        if layout is not self._layout and not self._takes(layout):
            return
        self._count += stop - start
        self._records += layout.records[start:stop].data
        if layout.reward:
            self._rewards += layout.rewards[start:stop].data
        if texts is not None:
            self._texts.append(texts[start:stop])

    def finish(self) -> Episode:
        layout, context = self._layout, self.label[1]
        records = np.ndarray(self._count, layout.record_dtype, self._records)
        rewards, name = None, REWARD
        if spec := layout.reward:
            rewards, name = np.ndarray((self._count, *spec.shape), spec.dtype, self._rewards), spec.name
        if not layout.texts:
            return Episode.from_records(records, rewards, context, reward_name=name)
        ends = np.cumsum([spec.element_count for spec in layout.texts])
        parts = iter(np.split(np.concatenate(self._texts), ends, axis=1))
        columns = {
            spec.name: next(parts).reshape(-1, *spec.shape) if spec.dtype == STRING else records[spec.name]
            for spec in layout.features
        }
        return Episode(columns, rewards, context, reward_name=name)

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


def _texts(
    spans: NDArray[np.int64], cell: Callable[[int, Role], str]
) -> tuple[NDArray[np.object_], dict[int, DataError]]:
    """The strings at these spans, and the faults by row."""
    distinct, indices = np.unique(spans, return_inverse=True)
    strings, errors = [], {}
    for index, span in enumerate(distinct.tolist()):
        try:
            strings.append(cell(span, Role.FEATURE).encode())
        except (DataError, UnicodeError) as error:
            strings.append(b"")
            errors[index] = DataError(str(error))
    places = np.argwhere(np.isin(indices, list(errors))).tolist()
    return np.array(strings, object)[indices], {row: errors[indices[row, column]] for row, column in places}
