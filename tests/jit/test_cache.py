import os

from tfutils.jit import cache


def test_the_oldest_entries_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    (tmp_path / "notes.txt").write_bytes(bytes(9000))
    keys = [cache.cache_key([str(number)]) for number in range(5)]
    for age, key in enumerate(keys):
        cache.store(key, bytes(1000))
        os.utime(tmp_path / key, (age, age))
    assert [cache.load(key) is not None for key in keys] == [False, False, True, True, True]
    assert (tmp_path / "notes.txt").exists()


def test_an_entry_under_another_name_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path))
    cache.store("first", b"code")
    assert cache.load("first") == b"code"
    (tmp_path / "first").rename(tmp_path / "second")
    assert cache.load("second") is None
