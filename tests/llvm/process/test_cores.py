import itertools
import os
import subprocess
import threading

import pytest
from compiling import wait_until

from tfutils.llvm.process.cores import sharing_a_core


@pytest.fixture
def allowed():
    if len(cores := os.sched_getaffinity(0)) < 2:
        pytest.skip("there is one core")
    return cores


@pytest.fixture
def compiler():
    with open("channel", "w") as file, subprocess.Popen(["sleep", "60"], stdout=file) as process:
        yield process.pid
        process.kill()


def test_a_talking_pair_shares_one_core_and_gets_all_back(allowed, compiler):
    with sharing_a_core(compiler, os.path.realpath("channel"), itertools.count(0, 100).__next__):
        wait_until(lambda: len(os.sched_getaffinity(0) | os.sched_getaffinity(compiler)) == 1, 10)
    assert os.sched_getaffinity(0) == os.sched_getaffinity(compiler) == allowed


def test_a_silent_pair_is_left_alone(allowed, compiler):
    looks = []
    with sharing_a_core(compiler, os.path.realpath("channel"), lambda: looks.append(None) or 0):
        wait_until(lambda: len(looks) > 3 or os.sched_getaffinity(0) != allowed)
        assert os.sched_getaffinity(0) == allowed


def test_a_process_that_is_not_asking_is_never_held(allowed, compiler):
    looks = []
    with sharing_a_core(compiler, "another file", lambda: looks.append(None) or 100 * len(looks)):
        wait_until(lambda: os.sched_getaffinity(compiler) != allowed or len(looks) > 3)
        assert os.sched_getaffinity(compiler) == allowed


def test_what_starts_during_a_hold_is_released_too(allowed, compiler):
    done, inherited, threads, children = threading.Event(), [], [], []

    def start_while_held():
        threads.append(threading.Thread(target=done.wait))
        threads[-1].start()
        children.append(subprocess.Popen(["sleep", "60"]))
        inherited.append(os.sched_getaffinity(threads[-1].native_id) | os.sched_getaffinity(children[-1].pid))
        return len(inherited[-1]) == 1

    try:
        with sharing_a_core(compiler, os.path.realpath("channel"), itertools.count(0, 100).__next__):
            wait_until(lambda: len(os.sched_getaffinity(0)) == 1 and start_while_held(), 10)
        tasks = [*(thread.native_id for thread in threads), *(child.pid for child in children)]
        assert all(os.sched_getaffinity(task) == allowed for task in tasks)
    finally:
        done.set()
        for child in children:
            child.kill()
            child.wait()
