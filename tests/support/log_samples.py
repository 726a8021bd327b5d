"""Episodes that are hard to keep, and a comparison that misses nothing."""

import numpy as np
from hypothesis import strategies as st

from tfutils import Episode, TensorSpec

TEN_TYPES = ["float32", "float64", *(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))]


def edge_values(dtype):
    """Twelve values. Doubles stay within float's range, which a float_list demands."""
    if np.dtype(dtype).kind == "f":
        tiny, large = np.finfo(dtype).smallest_subnormal, np.finfo(np.float32).max
        values = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, tiny, large, 0.1, 1 / 3, -2.5e-30, 16777217]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [low, high, low + 1, high - 1, 0, 1, 10, 127, high // 2, high // 2 + 1, low // 3, 100]
    return np.array(values, dtype)


def ten_types(context=""):
    columns = {name: edge_values(name).reshape(2, 2, 3) for name in TEN_TYPES}
    return Episode(columns, np.array([[0.25], [-8]], np.float32), context)


def all_specs(episode):
    return [*episode.specs, *filter(None, [episode.reward_spec])]


def counting(events, context="", start=0):
    values = np.arange(start, start + events).reshape(-1, 1)
    return Episode({"a": values, "b": values.astype(np.float32).repeat(2, axis=1)}, context=context)


def _content(array):
    return array.dtype, array.shape, array.tolist() if array.dtype.hasobject else array.tobytes()


def fingerprint(episode):
    rewards = None if episode.rewards is None else (episode.reward_name, _content(episode.rewards))
    columns = [(name, _content(episode[name])) for name in episode]
    return episode.context, len(episode), columns, rewards, episode.foreign


def assert_same(episodes, expected):
    assert [fingerprint(episode) for episode in episodes] == [fingerprint(episode) for episode in expected]


ADVICE = TensorSpec("decision", "int64_t", (1,))


def _with_offsets(fields, order, gap):
    offsets, size = {}, gap
    for name in order:
        offsets[name], size = size, size + fields[name].itemsize + gap
    layout = {"names": list(fields), "formats": list(fields.values()), "itemsize": size}
    return np.dtype(layout | {"offsets": [offsets[name] for name in fields]})


@st.composite
def in_any_layout(draw, episode):
    """The episode's records: reordered in memory, aligned, with gaps, strided or in the other byte order."""
    fields = {name: episode.record_dtype[name] for name in episode}
    if draw(st.booleans()):
        fields = {name: dtype.newbyteorder(draw(st.sampled_from("<>"))) for name, dtype in fields.items()}
    dtype = _with_offsets(fields, draw(st.permutations(list(fields))), draw(st.sampled_from([0, 0, 3, 8])))
    if draw(st.integers(0, 3)) == 0:
        dtype = np.dtype(list(fields.items()), align=True)
    step = draw(st.sampled_from([1, 1, 2, -1]))
    records = np.full(len(episode) * abs(step) * dtype.itemsize, 0xAB, np.uint8).view(dtype)[::step]
    for name in episode:
        records[name] = episode[name]
    return records
