import itertools
import threading
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfutils import Episode, read_log, write_log
from tfutils.errors import DataError, SpecError
from tfutils.pipeline import BatchInfo, batch


def numbered(count):
    return [{"n": n} for n in range(count)]


def values(batches, name="n"):
    return [item[name].tolist() for item in batches]


def unchanged(columns, info):
    return columns


@given(st.lists(st.integers(0, 6), max_size=6), st.integers(1, 8), st.booleans(), st.integers(1, 3))
def test_every_source_gives_the_same_batches(lengths, size, drop_remainder, workers):
    numbers = np.arange(sum(lengths))
    expected = [numbers[start : start + size].tolist() for start in range(0, len(numbers), size)]
    expected = [part for part in expected if len(part) == size or not drop_remainder]
    sources = [
        numbered(len(numbers)),
        {"n": numbers},
        {"n": numbers.tolist()},
        numbers.view([("n", numbers.dtype)]),
        Episode({"n": numbers}),
        [Episode({"n": part}) for part in np.split(numbers, np.cumsum(lengths, dtype=int))],
    ]
    for rows in sources:
        assert (
            values(batch(rows, size, drop_remainder=drop_remainder, workers=workers, epochs=2))
            == expected * 2
        )


def test_a_log_gives_its_rewards_and_can_be_read_for_several_epochs(tmp_path):
    episodes = [Episode({"n": [1, 2, 3]}, np.float32([0, 0, 1])), Episode({"n": [4]}, np.float32([2]), "b")]
    write_log(tmp_path / "a.log", episodes)
    assert values(batch(tmp_path / "a.log", 2, epochs=2), "reward") == [[0, 0], [1, 2]] * 2
    assert values(batch(read_log(tmp_path / "a.log"), 3)) == [[1, 2, 3], [4]]


def test_rewards_do_not_hide_a_column_of_their_name():
    with pytest.raises(DataError, match="both a column and rewards named 'reward'"):
        next(batch(Episode({"reward": [1]}, [2.0]), 1))


@pytest.mark.parametrize("rows", [numbered(7), Episode({"n": np.arange(7)})])
def test_size_as_a_function_is_asked_once_for_each_batch(rows):
    asked = []
    batches = batch(rows, lambda info: asked.append(info) or info.overall_batch + 2, epochs=2)
    assert values(batches) == [[0, 1], [2, 3, 4], [5, 6], [0, 1, 2, 3, 4], [5, 6]]
    assert asked == [(0, 0, 0), (0, 1, 1), (0, 2, 2), (1, 0, 3), (1, 1, 4)]


def test_a_dropped_remainder_is_not_counted():
    batches = batch(numbered(3), 2, drop_remainder=True, epochs=2, map=lambda _, info: {"info": info})
    assert [item["info"] for item in batches] == [
        BatchInfo(0, 0, 0),
        BatchInfo(epoch=1, batch=0, overall_batch=1),
    ]


def test_reads_no_further_than_it_must():
    counter = itertools.count()
    batches = batch(({"n": n} for n in counter), 3)
    assert next(counter) == 0
    assert next(batches)["n"].tolist() == [1, 2, 3]
    assert next(counter) == 4


def test_an_iterator_cannot_give_several_epochs():
    with pytest.raises(SpecError, match="read only once"):
        batch(iter(numbered(3)), 2, epochs=2)

    class Disguised:
        rows = iter(numbered(3))

        def __iter__(self):
            return self.rows

    with pytest.raises(DataError, match="epoch 1 has no rows"):
        list(batch(Disguised(), 2, epochs=2))


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"size": 2.0},
        {"size": True},
        {"workers": 0},
        {"workers": 10**9},
        {"epochs": -1},
        {"map": 3},
        {"columns": 3},
        {"columns": []},
        {"pad": 0},
        {"pad": {"n": [4]}},
        {"pad": {"n": (3, 4)}},
        {"pad": {"n": ([-2], 0)}},
    ],
)
def test_bad_arguments_are_refused_at_once(options):
    with pytest.raises(SpecError, match=f"^{next(iter(options))}"):
        batch(numbered(1), **{"size": 1, **options})


def test_a_size_function_must_give_a_size():
    with pytest.raises(SpecError, match=r"size\(BatchInfo\(epoch=0, batch=1, overall_batch=1\)\) is 0"):
        list(batch(numbered(3), lambda info: 1 - info.batch))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"a": 1}, {"a": 2}, {"b": 3}], "row 2 lacks column 'a'"),
        ([{"a": 1}, {"a": 2, "b": 3}], "row 1 has column 'b'"),
        ([{"a": 1}, [1]], r"row 1 is \[1\]"),
        ([1], "row 0 is 1"),
        (3, "expected rows"),
        ({"a": 1}, "one value per row"),
        ({"a": {1, 2}}, "one value per row"),
        ({"a": [1, 2, None], "b": np.arange(3)}, "column 'a', row 2"),
        ({"a": [[1], [2], [3], [4, 5]], "b": np.arange(4)}, "column 'a', row 3"),
        ({"a": [1], "b": [1, 2]}, "'a' has 1 and 'b' has 2"),
        ([Episode({"a": [1, 2, 3]}), Episode({"b": [1]})], "row 3 lacks column 'a'"),
        ([Episode({"a": [1]}), {"a": 1}], "another Episode"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(DataError, match=message):
        list(batch(rows, 2))


def test_a_generator_may_refill_one_buffer():
    def rows():
        row = {"array": np.zeros(1), "list": [0]}
        for n in range(3):
            row["array"][0] = row["list"][0] = n
            yield row

    (result,) = batch(rows(), 3)
    assert result["array"].tolist() == result["list"].tolist() == [[0], [1], [2]]


def test_changing_a_batch_leaves_the_log_alone():
    def doubled(columns, info):
        columns["n"] *= 2
        return columns

    assert values(batch(Episode({"n": [1, 2]}), 2, map=doubled, epochs=2)) == [[2, 4], [2, 4]]


def test_map_gets_the_chosen_columns_and_replaces_them():
    rows = [{"a": 1, "b": 2, "c": 3}] * 2
    (result,) = batch(rows, 2, columns=["a", "c"], map=lambda chosen, _: {"sum": sum(chosen.values())})
    assert {name: column.tolist() for name, column in result.items()} == {"b": [2, 2], "sum": [4, 4]}


@pytest.mark.parametrize("rows", [[{"ab": 1, "c": None}], Episode({"ab": [1], "c": [2]}, [1.0])])
def test_columns_without_map_are_the_ones_kept(rows):
    assert list(next(batch(rows, 1, columns="ab"))) == ["ab"]


@pytest.mark.parametrize(
    ("function", "columns", "message"),
    [
        (lambda *_: None, None, "must return a mapping"),
        (lambda chosen, _: {"b": chosen["a"]}, "a", "'b', a column that it was not given"),
        (lambda chosen, _: {"a": chosen["a"][:1]}, "a", "without the 2 row"),
        (unchanged, "aa", "Did you mean 'a'"),
    ],
)
def test_map_cannot_misalign_a_batch(function, columns, message):
    with pytest.raises(DataError, match=message):
        next(batch([{"a": 1, "b": 2}] * 2, 2, map=function, columns=columns))


def test_workers_run_together_and_keep_the_order():
    second_is_done = threading.Event()

    def first_waits_for_second(columns, info):
        if info.batch == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return columns

    assert values(batch(numbered(9), 1, map=first_waits_for_second, workers=2)) == [[n] for n in range(9)]


def test_workers_read_ahead_boundedly_and_stop_with_the_consumer():
    counter, threads = itertools.count(), set()

    def note_thread(columns, info):
        threads.add(threading.current_thread())
        return columns

    for _ in batch(({"n": n} for n in counter), 10, map=note_thread, workers=3):
        time.sleep(0.1)
        break
    assert next(counter) == 60
    assert threads
    assert not any(thread.is_alive() for thread in threads)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("culprit", ["rows", "map"])
def test_an_exception_arrives_after_the_batches_before_it(workers, culprit):
    def check(place, n):
        if (place, n) == (culprit, 2):
            raise KeyError(place)

    rows = (check("rows", n) or {"n": n} for n in range(9))
    batches = batch(rows, 1, map=lambda columns, info: check("map", info.batch) or columns, workers=workers)
    assert values(itertools.islice(batches, 2)) == [[0], [1]]
    with pytest.raises(KeyError, match=culprit):
        next(batches)


@pytest.mark.parametrize("workers", [1, 2])
def test_memory_does_not_follow_the_number_of_rows(workers):
    rows = ({"x": np.zeros(1000)} for _ in range(10_000))  # 80 MB in all
    tracemalloc.start()
    try:
        assert sum(len(item["x"]) for item in batch(rows, 10, map=unchanged, workers=workers)) == 10_000
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_a_mapping_may_mix_arrays_text_and_ragged_lists():
    columns = {"ids": [[1], [], [2, 3]], "n": np.arange(3), "name": np.array(["a", "bc", "d"]), "r": range(3)}
    batches = [
        {name: column.tolist() for name, column in item.items()} for item in batch(columns, 2, pad=True)
    ]
    assert batches == [
        {"ids": [[1], [0]], "n": [0, 1], "name": ["a", "bc"], "r": [0, 1]},
        {"ids": [[2, 3]], "n": [2], "name": ["d"], "r": [2]},
    ]
    assert list(batches[0]) == list(columns)


def test_one_long_text_does_not_widen_the_others():
    rows = [{"text": "a" * 100_000}] + [{"text": "b"}] * 999
    tracemalloc.start()
    try:
        assert values(batch(rows, 1000), "text") == [[row["text"] for row in rows]]
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_padding_past_the_limit_is_refused():
    with pytest.raises(DataError, match=r"column 'n'.*the limit is 1 GiB"):
        next(batch([{"n": [1]}], 1, pad={"n": ([10**12], 0)}))


def test_several_logs_are_read_again_for_each_epoch(tmp_path):
    paths = [tmp_path / "a.log", str(tmp_path / "b.tfrecord")]
    write_log(paths[0], Episode({"n": [0, 1, 2]}))
    write_log(paths[1], Episode({"n": [3, 4]}))
    assert values(batch(paths, 4, epochs=2)) == [[0, 1, 2, 3], [4]] * 2
