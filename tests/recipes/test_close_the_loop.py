import shutil
import subprocess
import sys

from compiling import write_source

from tfutils import ModelEvaluator


def test_a_policy_is_learned_and_tried_on_unseen_files(root, require, tmp_path):
    require(shutil.which("clang-22"), "clang-22 is not installed")
    sources = [write_source(tmp_path / f"m{salt}.c", salt) for salt in (3, 5, 8)]
    out = tmp_path / "out"
    recipe = [sys.executable, root / "logging" / "close_the_loop.py", out, *sources, "--epochs", "25"]
    done = subprocess.run(recipe, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "on 100.0% of" in done.stdout and "m3.c" in done.stdout and "m5.c" not in done.stdout
    model = ModelEvaluator(out / "policy")
    assert [spec.name for spec in model.output_specs] == ["inlining_decision", "logits"]
    assert "<svg" in (out / "comparison.html").read_text()
