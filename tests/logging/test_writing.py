import contextlib
import errno
import io
import os
import random
import select
import signal
import stat
import subprocess
import sys
import time

import pytest
from full_disk import files_of_at_most
from log_samples import assert_same, counting

from tfutils import LogWriter, TFUtilsError, read_log, write_log
from tfutils.errors import LogFormatError

STREAMS = ["log", "log.gz", "tfrecord", "tfrecord.gz"]


def failing(*episodes):
    yield from episodes
    raise KeyboardInterrupt


def numbered(index):
    return counting(1 + index * 997 % 3000, f"f{index}", start=index * 1_000_003)


@pytest.mark.parametrize("name", ["a.log", "a.tfrecord.gz", "a.txt", "folder/"])
def test_a_failed_write_leaves_nothing_and_harms_nothing(tmp_path, name):
    path = f"{tmp_path}/{name}"
    with pytest.raises(KeyboardInterrupt):
        write_log(path, failing(counting(50_000)))
    assert not list(tmp_path.iterdir())
    write_log(path, counting(2))
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KeyboardInterrupt):
        write_log(path, failing(counting(50_000)))
    assert sorted(tmp_path.rglob("*")) == before
    assert_same(read_log(path), [counting(2)])


def test_replacing_a_log_keeps_its_mode_and_the_link_to_it(tmp_path):
    write_log(tmp_path / "a.log", counting(1))
    (tmp_path / "a.log").chmod(0o600)
    (tmp_path / "link.log").symlink_to("a.log")
    write_log(tmp_path / "link.log", counting(2))
    assert stat.S_IMODE((tmp_path / "a.log").stat().st_mode) == 0o600
    assert_same(read_log(tmp_path / "a.log"), [counting(2)])


@pytest.mark.parametrize("name", ["a.pb", "a.pbtxt"])
def test_several_episodes_need_a_folder(tmp_path, name):
    with pytest.raises(LogFormatError, match=f"{name}: episode 1 \\('g'\\): .*FOLDER/"):
        write_log(tmp_path / name, [counting(1, "f"), counting(1, "g")])


@pytest.mark.parametrize("atomic", [False, True])
def test_a_folder_holds_only_the_last_log_and_other_peoples_files(tmp_path, atomic):
    write_log(tmp_path, [counting(1)] * 3)
    (tmp_path / "notes").touch()
    with LogWriter(tmp_path, atomic=atomic) as writer:
        writer.write(counting(2, "../f"))
    assert sorted(os.listdir(tmp_path)) == ["episode-000000.pbtxt", "notes"]
    assert_same(read_log(tmp_path), [counting(2, "../f")])


@pytest.mark.parametrize("format", ["tfrecord", "text.gz"])
def test_a_folder_never_holds_two_series(tmp_path, format):
    write_log(tmp_path, counting(1))
    with pytest.raises(LogFormatError, match=r"holds a log of \.pbtxt files"):
        write_log(tmp_path, read_log(tmp_path), format)
    assert_same(read_log(tmp_path), [counting(1)])


def test_misuse_is_named(tmp_path):
    with pytest.raises(LogFormatError, match="does not tell the format"):
        LogWriter(tmp_path / "a.bin")
    with pytest.raises(LogFormatError, match="compressed already"):
        LogWriter(tmp_path / "a.parquet.gz")
    with pytest.raises(TFUtilsError, match=r"No such file.*absent/a\.log"):
        write_log(tmp_path / "absent/a.log", [])
    with LogWriter(tmp_path / "a.log") as writer, pytest.raises(TFUtilsError, match="expected an Episode"):
        writer.write({"a": [1]})
    with pytest.raises(LogFormatError, match="closed"):
        writer.write(counting(1))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", [*(f"a.{extension}" for extension in STREAMS), "folder/"])
def test_what_was_flushed_survives_a_kill_at_any_moment(tmp_path, name):
    path, delays = f"{tmp_path}/{name}", random.Random(1)
    write_log(path, numbered(0))  # so that the children need not compile
    for _ in range(int(os.environ.get("TFUTILS_TEST_KILLS", "6"))):
        flushes, report = os.pipe()
        if (child := os.fork()) == 0:
            try:
                writer = LogWriter(path)
                for index in range(100_000):
                    writer.write(numbered(index))
                    if index % 40 == 0:  # rarely enough for the buffer to spill in between
                        writer.flush()
                        os.write(report, b".")
            finally:
                os._exit(1)
        select.select([flushes], [], [], 60)
        time.sleep(delays.random() / 20)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(report)
        with open(flushes, "rb") as file:
            flushed = (len(file.read()) - 1) * 40 + 1
        kept = list(read_log(path, salvage=lambda error: None))
        assert len(kept) >= flushed > 0
        assert_same(kept[:-1], map(numbered, range(len(kept) - 1)))
        # An LLVM log has no end marker, so an episode that was not flushed may be there in part.
        last, whole = kept[-1].to_records().tobytes(), numbered(len(kept) - 1).to_records().tobytes()
        assert whole.startswith(last) if ".log" in name and len(kept) > flushed else whole == last


@pytest.mark.parametrize("format", [*STREAMS, "pb", "text"])
@pytest.mark.parametrize("events", [1, 200_000])
def test_a_full_disk_is_an_error(format, events):
    if not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    with pytest.raises(TFUtilsError, match="No space left") as caught:
        write_log("/dev/full", counting(events), format)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize("format", STREAMS)
def test_a_disk_that_fills_midway_costs_only_what_was_not_flushed(tmp_path, format):
    path = tmp_path / f"a.{format}"
    write_log(path, numbered(0))
    with files_of_at_most(200_000), pytest.raises(TFUtilsError, match="too large"):
        write_log(path, map(numbered, range(100)))
    assert os.listdir(tmp_path) == [path.name]
    assert_same(read_log(path), [numbered(0)])

    writer, flushed = LogWriter(path), 0
    with files_of_at_most(200_000), pytest.raises(TFUtilsError, match="too large"):
        for flushed in range(100):
            writer.write(numbered(flushed))
            writer.flush()
    with pytest.raises(LogFormatError, match="closed"):
        writer.write(numbered(0))
    assert flushed > 1
    assert_same(list(read_log(path, salvage=lambda error: None))[:flushed], map(numbered, range(flushed)))


def test_a_standard_output_without_bytes_is_named():
    with contextlib.redirect_stdout(io.StringIO()), pytest.raises(LogFormatError, match="takes no bytes"):
        write_log("-", counting(1))


@pytest.mark.parametrize("extension", ["log", "tfrecord.gz", "jsonl", "csv.gz", "parquet"])
@pytest.mark.parametrize("ending", ["pass", "del writer; os._exit(0)"])
def test_a_writer_that_is_never_closed_loses_nothing(tmp_path, extension, ending):
    path = tmp_path / f"a.{extension}"
    program = (
        "import os, sys; from tfutils import Episode, LogWriter; "
        "writer = LogWriter(sys.argv[1]); episode = Episode({'n': [1, 2]}); "
        f"writer.write(episode); writer.write(episode); {ending}"
    )
    assert not subprocess.run([sys.executable, "-c", program, path], capture_output=True, check=True).stderr
    assert [episode["n"].ravel().tolist() for episode in read_log(path)] == [[1, 2]] * 2
