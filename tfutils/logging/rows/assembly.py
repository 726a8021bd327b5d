"""Gathers the rows that a kernel has read into one episode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError
from tfutils.logging.episode import REWARD, Episode
from tfutils.logging.rows.layout import STRING, Layout
from tfutils.logging.rows.names import Role
from tfutils.specs import record_dtype


class OpenEpisode:
    def __init__(self, label: str, context: str, layout: Layout) -> None:
        self.label = label
        self.context = context
        self._layout = layout
        self._count = 0
        self._records = bytearray()
        self._rewards = bytearray()
        self._texts: list[list[bytes]] = []

    def add(self, layout: Layout, start: int, stop: int, texts: list[bytes]) -> None:
        """Copies rows that all have these `texts` out of the layout's memory."""
        if layout is not self._layout:
            self._change_to(layout)
        self._count += stop - start
        self._records += layout.records[start:stop].data
        if layout.reward:
            self._rewards += layout.rewards[start:stop].data
        if texts:
            self._texts += [texts] * (stop - start)

    def finish(self) -> Episode:
        layout = self._layout
        records = np.ndarray(self._count, layout.record_dtype, self._records)
        rewards, name = None, REWARD
        if spec := layout.reward:
            rewards, name = np.ndarray((self._count, *spec.shape), spec.dtype, self._rewards), spec.name
        if not layout.texts:
            return Episode.from_records(records, rewards, self.context, reward_name=name)
        ends = np.cumsum([spec.element_count for spec in layout.texts])
        parts = iter(np.split(np.array(self._texts, object), ends, axis=1))
        columns = {
            spec.name: next(parts).reshape(-1, *spec.shape) if spec.dtype == STRING else records[spec.name]
            for spec in layout.features
        }
        return Episode(columns, rewards, self.context, reward_name=name)

    def _change_to(self, new: Layout) -> None:
        old = self._layout
        for key in old.shapes | new.shapes:
            if old.shapes.get(key) != new.shapes.get(key):
                here, above = (_described(layout, key) for layout in (new, old))
                raise DataError(f"{key[1]!r} {here} here, but {above} in the episode's earlier rows")
        if old.texts != new.texts:
            names = sorted({spec.name for spec in {*old.texts} ^ {*new.texts}})
            raise DataError(f"{names or 'the columns'} changed between text and numbers within an episode")
        records = self._widened(self._records, old.record_dtype, new.record_dtype)
        if old.reward and new.reward:
            types = record_dtype([old.reward]), record_dtype([new.reward])
            self._rewards = self._widened(self._rewards, *types)
        self._records, self._layout = records, new

    def _widened(self, data: bytearray, old: np.dtype[Any], new: np.dtype[Any]) -> bytearray:
        if old == new:
            return data
        result = bytearray(self._count * new.itemsize)
        before: NDArray[Any] = np.ndarray(self._count, old, data)
        after: NDArray[Any] = np.ndarray(self._count, new, result)
        for name in old.names or ():
            column = before[name]
            after[name] = column
            if (
                column.dtype != after[name].dtype
                and (after[name].astype(object) != column.astype(object)).any()
            ):
                raise DataError(
                    f"no type holds both this value of {name!r} and the earlier ones exactly; give its spec"
                )
        return result


def _described(layout: Layout, key: tuple[Role, str]) -> str:
    return f"has shape {list(layout.shapes[key])}" if key in layout.shapes else "is absent"
