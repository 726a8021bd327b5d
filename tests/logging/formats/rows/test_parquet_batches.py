import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from log_samples import assert_same, counting

from tfutils import LogWriter, read_log, write_log
from tfutils.errors import LogFormatError
from tfutils.logging.formats.rows import arrow_reading


@pytest.mark.parametrize("batch_values", [7, 900, 1 << 21])
def test_long_and_short_episodes_keep_their_bounds(tmp_path, monkeypatch, batch_values):
    monkeypatch.setattr(arrow_reading, "_BATCH_VALUES", batch_values)
    episodes = [counting(events, start=events) for events in (700, *[1, 2, 3] * 20, 400, 1)]
    write_log(tmp_path / "a.parquet", episodes)
    assert_same(read_log(tmp_path / "a.parquet"), episodes)


def test_columns_can_be_changed_in_place(tmp_path):
    with LogWriter(tmp_path / "a.parquet") as writer:
        writer.write(counting(500))
        writer.flush()
        (unclosed,) = read_log(tmp_path / "a.parquet")
    for episode in (unclosed, *read_log(tmp_path / "a.parquet")):
        episode["a"][:] += 1
        assert episode["a"].ravel().tolist() == list(range(1, 501))


@pytest.mark.parametrize("name", ["a", "reward"])
def test_lists_may_not_change_their_length_between_row_groups(tmp_path, name):
    pq.write_table(pa.table({name: [[1], [2], [3, 4]]}), tmp_path / "a.parquet", row_group_size=2)
    with pytest.raises(LogFormatError, match=f"row 2, .*the lists of '{name}' differ in length"):
        list(read_log(tmp_path / "a.parquet"))
