import subprocess
import sys

import numpy as np

from tfutils import read_log, write_log


def test_decisions_are_counted_and_compared(root, tmp_path):
    (episode,) = read_log(root / "testdata/events.jsonl")
    recorded = {"inlining_decision": np.array([1, 1, 1, 1, 0, 1])}
    write_log(tmp_path / "a.log", [episode.replace(columns=episode.columns | recorded)])
    command = [
        sys.executable,
        root / "logging/evaluate_a_policy.py",
        root / "testdata/policy",
        tmp_path / "a.log",
    ]
    assert subprocess.check_output(command, text=True).splitlines() == [
        "inlining_decision = 0: 3 of 6 events",
        "inlining_decision = 1: 3 of 6 events",
        "0 where the log has 1: 2",
    ]
