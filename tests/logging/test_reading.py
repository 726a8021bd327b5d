import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
import zlib

import pytest
from log_samples import assert_same, counting

from tfutils import TFUtilsError, read_log, write_log
from tfutils.errors import LogFormatError

EPISODE = counting(3, "f")


@pytest.mark.parametrize("format", ["log", "tfrecord", "pb", "text", "jsonl", "csv", "parquet", "log.gz"])
def test_content_outranks_the_extension_even_in_a_pipe(tmp_path, format):
    write_log(tmp_path / "a.txt", EPISODE, format)
    assert_same(read_log(tmp_path / "a.txt", EPISODE.specs), [EPISODE])
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=write_log, args=(tmp_path / "pipe", EPISODE, format))
    writer.start()
    assert_same(read_log(tmp_path / "pipe", EPISODE.specs), [EPISODE])
    writer.join()


def test_a_given_format_outranks_the_content(tmp_path):
    write_log(tmp_path / "a.log", EPISODE)
    with pytest.raises(LogFormatError, match="checksum"):
        list(read_log(tmp_path / "a.log", format="tfrecord"))
    with pytest.raises(LogFormatError, match="Did you mean 'tfrecord'"):
        read_log(tmp_path / "a.log", format="tfrcord")


def test_folders_globs_and_lists_come_in_natural_order(tmp_path):
    folder = tmp_path / "run[1]"
    folder.mkdir()
    for number in (10, 9, 1):
        write_log(folder / f"part{number}.log", counting(1, str(number)))
    (folder / ".partial").write_text("hidden")
    for path in (folder, tmp_path / "run*/part*.log", [folder / "part1.log", folder.parent / "*/*[09].log"]):
        assert [episode.context for episode in read_log(path)] == ["1", "9", "10"]


def test_a_folder_of_folders_is_not_an_empty_log(tmp_path):
    assert list(read_log(tmp_path)) == []
    write_log(f"{tmp_path}/monday/", EPISODE)
    with pytest.raises(LogFormatError, match=r"holds no files.*give '.*/\*'"):
        read_log(tmp_path)
    assert_same(read_log(tmp_path / "*", EPISODE.specs), [EPISODE])


def test_an_open_file_is_not_a_list_of_paths(tmp_path):
    write_log(tmp_path / "a.jsonl", EPISODE)
    with open(tmp_path / "a.jsonl") as file, pytest.raises(TFUtilsError, match="expected a log's path"):
        read_log(file)


@pytest.mark.parametrize("name", ["absent.log", "absent-*"])
def test_an_absent_file_is_an_error_at_once(tmp_path, name):
    with pytest.raises(TFUtilsError, match=r"No such file.*absent"):
        read_log(tmp_path / name)


def test_unknown_content_is_shown(tmp_path):
    (tmp_path / "a.out").write_bytes(b"\x7fELF\2\1\1" + bytes(99))
    with pytest.raises(LogFormatError, match=r"a\.out: .*ELF.*none of the formats"):
        list(read_log(tmp_path / "a.out"))


def test_zlib_is_for_tfrecords_and_text_may_look_like_it(tmp_path):
    (tmp_path / "a.csv").write_bytes(zlib.compress(b"a\n" + b"1\n" * 50))
    with pytest.raises(LogFormatError, match=r"a\.csv: it is compressed with zlib, and is no TFRecord"):
        list(read_log(tmp_path / "a.csv"))
    (tmp_path / "a.csv").write_text("x^2,y\n4,2\n")
    assert next(read_log(tmp_path / "a.csv"))["x^2"].tolist() == [[4]]


@pytest.mark.parametrize(("kind", "message"), [("zip", "zip archive"), ("bztar", "bzip2"), ("xztar", "xz")])
def test_other_packings_are_named(tmp_path, kind, message):
    write_log(tmp_path / "a.csv", EPISODE)
    os.rename(shutil.make_archive(tmp_path / "packed", kind, tmp_path, "a.csv"), tmp_path / "b.csv")
    with pytest.raises(LogFormatError, match=message):
        list(read_log(tmp_path / "b.csv"))


@pytest.mark.parametrize("format", ["text", "jsonl", "csv"])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_text_formats_as_windows_saves_them(tmp_path, format, encoding):
    episode, path = counting(20_000, "größe \N{GRINNING FACE}"), tmp_path / "a"
    write_log(path, episode, format)
    path.write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    assert_same(read_log(path, episode.specs), [episode])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(LogFormatError, match=r"byte offset .*whole UTF-16"):
        list(read_log(path))


def test_progress_adds_up_to_the_files_size(tmp_path):
    write_log(tmp_path / "a.log.gz", counting(50_000))
    counts = []
    list(read_log(tmp_path / "a.log.gz", progress=counts.append))
    assert sum(counts) == (tmp_path / "a.log.gz").stat().st_size


@pytest.mark.parametrize("format", ["log", "tfrecord", "tfrecord.gz"])
def test_memory_follows_the_episode_not_the_file(tmp_path, format):
    def peak(episodes):
        tracemalloc.start()
        write_log(tmp_path / "a", (counting(2000) for _ in range(episodes)), format)
        write_log(tmp_path / "b", read_log(tmp_path / "a"), format)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    write_log(tmp_path / "a", EPISODE, format)
    list(read_log(tmp_path / "a"))  # compiles
    assert peak(500) < peak(50) + 2e6  # the file grows by 18 MB or more


def test_nothing_heavy_is_imported(root, tmp_path):
    script = """if True:
        import sys, tfutils
        log = tfutils.Logger([tfutils.TensorSpec("a", "float", ())])
        log.log_event({"a": 1})
        log.to_bytes()
        for name in ("a.log", "a.tfrecord"):
            tfutils.write_log(name, log.episode())
            assert len(next(tfutils.read_log(name))) == 1
        print(*sorted({"tensorflow", "pyarrow", "google.protobuf"} & set(sys.modules)))
    """
    environment = os.environ | {"PYTHONPATH": str(root)}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"\n"
