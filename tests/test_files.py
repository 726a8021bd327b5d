import os

import pytest
from full_disk import files_of_at_most

from tfutils import Episode, TFUtilsError
from tfutils.logging.stats import summarize
from tfutils.logging.stats_report import write_vocabulary
from tfutils.pages import write_page


def contents(folder):
    return {name: (folder / name).read_bytes() for name in os.listdir(folder)}


def test_a_full_disk_leaves_no_part_of_a_page(tmp_path):
    write_page(tmp_path / "old.html", "Old", [])
    before = contents(tmp_path)
    for name in ("old.html", "new.html"):
        with pytest.raises(TFUtilsError, match=f"too large.*{name}"), files_of_at_most(100):
            write_page(tmp_path / name, "New", [])
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_no_mixed_vocabulary(tmp_path):
    write_vocabulary(tmp_path, summarize([Episode({"short": [1], "long": [1]})]))
    before, later = contents(tmp_path), summarize([Episode({"short": [2], "long": [1 / 3]})])
    with pytest.raises(TFUtilsError, match=r"long\.buckets"), files_of_at_most(5000):
        write_vocabulary(tmp_path, later)
    assert contents(tmp_path) == before
