import json
import shutil

import pytest

from tfutils.cli.main import main


@pytest.fixture
def validate(root, capsys):
    def run(*words):
        status = main(["validate", str(root / "testdata/policy"), *map(str, words)])
        return status, "".join(capsys.readouterr())

    return run


def test_every_problem_and_nothing_else_goes_to_stderr(cli, root):
    result = cli("validate", "testdata/policy", "--kind", "priority", cwd=root)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        "tfutils validate: error: testdata/policy does not meet kind 'priority':",
        "  - the first entry of output_spec.json is 'inlining_decision', not 'priority'",
        "  - the decision, 'inlining_decision', has type int64_t, not float",
        "  - it needs input 'callee_basic_block_count', which is not sent",
        "  - it needs input 'callee_users', which is not sent",
        "  - it needs input 'nr_ctant_params', which is not sent",
    ]


def test_a_model_of_the_kind(validate):
    status, output = validate("--kind", "inliner")
    assert status == 0
    assert output.endswith("policy meets kind 'inliner'.\n")


def test_a_real_compiler_says_what_it_sends(validate, require, tmp_path):
    require(shutil.which("clang-19"), "clang-19 is not installed")
    decision = {"name": "inlining_decision", "type": "int64_t", "shape": [1]}
    (tmp_path / "c.json").write_text(json.dumps({"decision": decision, "features": []}))
    assert validate("--kind", tmp_path / "c.json")[0] == 1
    assert validate("--kind", tmp_path / "c.json", "--compiler", "clang-19")[0] == 0


@pytest.mark.parametrize(
    ("kind", "message"), [("embedding", "--compiler is for an advisor"), ("inliner", "no-such-clang")]
)
def test_a_compiler_that_cannot_be_asked(validate, kind, message):
    status, output = validate("--kind", kind, "--compiler", "no-such-clang")
    assert status == 1
    assert message in output
