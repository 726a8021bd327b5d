"""The project as a newcomer meets it: its examples, its links, and installed copies."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def clone(root, tmp_path, monkeypatch):
    """A working folder with what the examples read, and the `tfutils` command on the path."""
    for name in ("testdata", "specs"):
        shutil.copytree(root / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/specs.md", "docs/models.md", "docs/logger.md"])
def test_python_examples(root, clone, page):
    found = examples(root / page, "python")
    assert found
    for example in found:
        exec(compile(example, page, "exec"), {})


@pytest.mark.parametrize("page", ["README.md", "docs/models.md"])
def test_shell_examples(root, clone, require, page):
    found = examples(root / page, "sh")
    assert found
    for example in found:
        require("clang-22" not in example or shutil.which("clang-22"), "clang-22 is not installed")
        done = subprocess.run(["sh", "-e"], input=example, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "inlining_decision" in done.stdout


def test_links_lead_somewhere(root):
    for page in [*root.glob("*.md"), *root.glob("docs/*.md"), root / "specs/README.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                ], page


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(root, clone, require, source):
    def pip(*words):
        subprocess.run(
            [sys.executable, "-m", "pip", *words, "--quiet", "--no-deps", "--no-build-isolation"], check=True
        )

    if source == "wheel":
        pip("wheel", root, "--wheel-dir", clone)
    else:
        require((root / ".git").exists(), "this is not a git checkout")
    pip(
        "install",
        *(clone.glob("*.whl") if source == "wheel" else [f"git+{root.as_uri()}"]),
        "--target",
        "site",
    )
    assert {path.name.partition("-")[0] for path in (clone / "site").iterdir()} == {"bin", "tfutils"}
    assert (clone / "site/tfutils/py.typed").exists()

    def run(*command):
        return subprocess.check_output(
            command, env=os.environ | {"PYTHONPATH": str(clone / "site")}, text=True
        )

    assert run(sys.executable, "-c", "import tfutils; print(tfutils.__file__)").startswith(
        str(clone / "site")
    )
    assert 'key: "inlining_decision"' in run(
        "site/bin/tfutils", "eval", "testdata/policy", "testdata/events.jsonl"
    )
    assert "meets kind 'inliner'" in run(
        "site/bin/tfutils", "validate", "testdata/policy", "--kind", "inliner"
    )
