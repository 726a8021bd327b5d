import os
import subprocess

import numpy as np
import pytest
from compiling import text_size

from tfutils import llvm
from tfutils.errors import CompilerError

env_checker = pytest.importorskip("gymnasium.utils.env_checker")


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|not having a spec|unconventional shape)")
@pytest.mark.parametrize("advisor", ["inliner", "eviction", "priority"])
def test_check_env(clang, advisor):
    with llvm.CompilerEnv([clang, "-O2", "-c", "a.c"], advisor, measure=text_size) as env:
        env_checker.check_env(env)
    assert os.listdir() == ["a.c"]


def test_an_episode_is_the_compilation_that_run_gives(any_clang):
    command = [any_clang, "-Oz", "-c", "a.c"]
    subprocess.run([*command, "-o", "plain.o"], check=True)
    [episode] = llvm.run(command, lambda _: 1)
    with llvm.CompilerEnv(command) as env:
        features, _ = env.reset()
        seen, rewards, ended = [], [], False
        while not ended:
            seen.append(features["callee_users"])
            features, reward, ended, _, _ = env.step(np.int64(1))
            rewards.append(reward)
    assert np.array_equal(seen, episode["callee_users"])
    assert rewards == [0] * (len(episode) - 1) + [
        1 - (text_size("a.o") + 0.01) / (text_size("plain.o") + 0.01)
    ]


def test_an_illegal_action_ends_the_episode(clang):
    with llvm.CompilerEnv([clang, "-O2", "-c", "a.c"], "eviction", measure=text_size) as env:
        env.reset()
        assert env.step(env.action_space.sample(env.action_masks()))[1:3] == (0, False)
        _, reward, ended, _, info = env.step(env.action_masks().argmin())
        assert (reward, ended) == (-1, True) and "event 1: illegal reply" in info["error"]
        with pytest.raises(Exception, match="call reset"):
            env.step(0)


def test_a_command_that_asks_nothing_is_refused(clang):
    with pytest.raises(CompilerError, match="asks the inliner advisor nothing"):
        llvm.CompilerEnv([clang, "-O0", "-c", "a.c"])
