"""The steps of docs/your-own-model.md, as a newcomer would paste them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tfutils import Episode, ModelEvaluator, read_log


def test_the_steps_lead_from_collect_to_explain(root, require, tmp_path):
    require(shutil.which("clang-22") and os.path.isdir("/usr/src/googletest"), "no clang-22 or googletest")
    script = ""
    for language, text in re.findall(
        r"```(\w+)\n(.*?)```", (root / "docs/your-own-model.md").read_text("utf-8"), re.S
    ):
        if language == "python":
            (tmp_path / text.split()[1]).write_text(text)
        else:
            script += text
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    events = Episode.concatenate(read_log(tmp_path / "heuristic.tfrecord"))
    decisions = ModelEvaluator(tmp_path / "policy").evaluate_batch(events)["inlining_decision"]
    commoner = max(events["inlining_decision"].mean(), 1 - events["inlining_decision"].mean())
    assert (decisions == events["inlining_decision"]).mean() > commoner
    assert "mine.py:tree" in done.stdout
    assert "cost_estimate" in (tmp_path / "why.html").read_text("utf-8")
