import io

import numpy as np
import pytest

from tfutils import Episode, TensorSpec, read_log, write_log
from tfutils.errors import LogFormatError


def shards(folder, *cells, name="w"):
    for index, cell in enumerate(cells):
        text = f'{{"k": 0, "{name}": {cell}}}\n' if index % 2 else f"k,{name}\n0,{cell}\n"
        (folder / f"part{index}.{'jsonl' if index % 2 else 'csv'}").write_text(text)
    return folder


def typed_values(episodes):
    return [(episode["w"].dtype.name, episode["w"].item()) for episode in episodes]


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "2", "1.5"], "float64", [1, 2, 1.5]),
        (["1.5", 2**60], "float64", [1.5, 2**60]),
        (["true", "7"], "int64", [1, 7]),
        (["3", 2**64 - 1], "uint64", [3, 2**64 - 1]),
    ],
)
def test_a_guess_holds_for_all_the_files(tmp_path, cells, dtype, values):
    shards(tmp_path, *cells)
    for path in (tmp_path, tmp_path / "part*", sorted(tmp_path.iterdir())):
        assert typed_values(read_log(path)) == [(dtype, value) for value in values]


def test_rewards_and_late_columns_too(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"w": 1, "reward:size": 2}\n')
    (tmp_path / "b.jsonl").write_text(
        '{"episode": 0, "k": 1}\n{"episode": 1, "w": 0.5, "reward:size": 0.5}\n'
    )
    first = next(read_log(tmp_path))
    assert (first["w"].dtype, first.rewards.dtype, first.reward_name) == (np.float64, np.float64, "size")
    assert (first["w"].item(), first.rewards.item()) == (1, 2)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([2**53 + 1, "0.5"], "9007199254740993 would be rounded"),
        (["-1", 2**64 - 1], "-1 is out of range"),
        (["12", '"main"'], "needs strings"),
    ],
)
def test_no_value_is_changed_to_fit(tmp_path, cells, message):
    with pytest.raises(LogFormatError, match=rf"part0\.csv: .*{message}.*part1\.jsonl.*give it a spec"):
        list(read_log(shards(tmp_path, *cells)))


def test_a_type_that_another_file_states_outranks_a_guess(tmp_path):
    write_log(tmp_path / "z.log", Episode({"w": np.float32([[4]])}))
    shards(tmp_path, "1", "0.5")
    assert typed_values(read_log(tmp_path)) == [("float32", 1), ("float32", 0.5), ("float32", 4)]
    given = [TensorSpec("w", "double", (1,))]
    assert typed_values(read_log(tmp_path, given)) == [("float64", 1), ("float64", 0.5), ("float32", 4)]


def test_a_pipe_takes_the_files_type_or_is_refused(tmp_path, monkeypatch):
    def read(piped, cell):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped))))
        return typed_values(read_log(["-", shards(tmp_path, cell)]))

    assert read(b'{"w": 1}\n', "0.5") == [("float64", 1), ("float64", 0.5)]
    with pytest.raises(LogFormatError, match=r"0\.5 is not an integer.*give it a spec"):
        read(b'{"w": 0.5}\n', "1")


def test_damage_and_progress_are_reported_once(tmp_path):
    shards(tmp_path, "1", "0.5")
    with open(tmp_path / "part1.jsonl", "a") as file:
        file.write('{"k": 0, "w": ')
    damage, counts = [], []
    episodes = list(read_log(tmp_path, salvage=damage.append, progress=counts.append))
    assert typed_values(episodes) == [("float64", 1), ("float64", 0.5)]
    assert (len(damage), sum(counts)) == (1, sum(file.stat().st_size for file in tmp_path.iterdir()))
