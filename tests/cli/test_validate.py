import json
import shutil

import pytest
from small_models import save_function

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
        "  - it needs input 'callee_basic_block_count', which is not sent",
        "  - it needs input 'callee_users', which is not sent",
        "  - it needs input 'nr_ctant_params', which is not sent",
    ]


def test_a_model_of_the_kind(validate):
    status, output = validate("--kind", "inliner")
    assert status == 0
    assert output.endswith("policy meets kind 'inliner'.\n")


@pytest.mark.parametrize("compiler", ["clang-19", "clang-22"])
def test_a_real_compiler_says_what_it_sends(validate, require, tmp_path, compiler):
    require(shutil.which(compiler), f"{compiler} is not installed")
    decision = {"name": "inlining_decision", "type": "int64_t", "shape": [1]}
    (tmp_path / "c.json").write_text(json.dumps({"decision": decision, "features": []}))
    assert validate("--kind", tmp_path / "c.json")[0] == 1
    assert validate("--kind", tmp_path / "c.json", "--compiler", compiler)[0] == 0


@pytest.mark.parametrize("compiler", ["clang-19", "clang-22"])
@pytest.mark.parametrize("kind", ["inliner", "eviction"])
def test_real_policies_suit_real_compilers(shared, require, compiler, kind):
    require(shutil.which(compiler), f"{compiler} is not installed")
    assert main(["validate", str(shared / "policies" / kind), "--kind", kind, "--compiler", compiler]) == 0


@pytest.mark.parametrize(("compiler", "status"), [("clang-19", 1), ("clang-22", 0)])
def test_only_a_later_compiler_can_send_its_own_decision(require, tmp_path, capsys, compiler, status):
    require(shutil.which(compiler), f"{compiler} is not installed")
    inputs = {"inlining_default": ("int64", [1])}
    decision = {"name": "PartitionedCall", "type": "int64_t", "shape": [1]}
    output_spec = [{"logging_name": "inlining_decision", "tensor_spec": decision}]
    save_function(tmp_path, lambda inputs: {"d": 1 - inputs["inlining_default"]}, inputs, output_spec)
    assert main(["validate", str(tmp_path), "--kind", "inliner", "--compiler", compiler]) == status
    assert capsys.readouterr().err.count("'inlining_default', which is not sent") == status


@pytest.mark.parametrize(
    ("name", "type", "output", "message"),
    [
        ("node_count", "int64_t", "callee_users", "meets kind"),
        ("nodes", "int64_t", "callee_users", "it needs input 'nodes', which is not sent"),
        ("node_count", "int32_t", "callee_users", "'node_count' has type int32_t, but is sent as int64_t"),
        ("node_count", "int64_t", "users", "'users', which is not an input of the model"),
    ],
)
def test_a_featurizer_stands_between_the_compiler_and_the_model(
    validate, tmp_path, name, type, output, message
):
    steps = [{"step": "cast", "type": "int64_t"}]
    feature = {"name": name, "type": type, "shape": [1], "steps": steps, "output": output}
    (tmp_path / "f.json").write_text(json.dumps({"features": [feature]}))
    status, printed = validate("--kind", "inliner", "--featurizer", tmp_path / "f.json")
    assert message in printed
    assert status == (name != "node_count" or output != "callee_users")
    assert status or "LLVM runs no featurizer" in printed


ONE, USERS = ("int64", [None]), "callee_users"


@pytest.mark.parametrize(
    ("inputs", "outputs", "status"),
    [
        ({USERS: ONE}, ["inlining_decision", "logits"], 0),
        ({USERS: ("float32", [None, 1]), "unsent": ONE}, ["inlining_decision"], 0),
        ({f"action_{USERS}": ("int32", [])}, ["inlining_decision"], 1),
        ({USERS: ONE}, ["output_0"], 1),
        ({USERS: ONE}, ["inlining_decision", "confidence"], 1),
        ({USERS: ("int64", [None, 2])}, ["inlining_decision"], 1),
        ({USERS: ("int64", [None, None])}, ["inlining_decision"], 1),
        ({USERS: ONE, "label": ("string", [None])}, ["inlining_decision"], 1),
        ({"step_type": ("int32", [None])}, ["inlining_decision"], 1),
    ],
)
def test_it_passes_what_run_can_use(tf, require, tmp_path, inputs, outputs, status):
    def function(tensors):
        return dict.fromkeys(outputs, tf.cast(tf.reduce_sum(tensors[next(iter(inputs))]) > 1, tf.float32))

    require(shutil.which("clang-22"), "clang-22 is not installed")
    model = str(save_function(tmp_path / "model", function, inputs))
    (tmp_path / "a.c").write_text("int f(int x) { return x * x; } int g(int x) { return f(x) + f(x + 1); }")
    command = ["clang-22", "-Oz", "-c", str(tmp_path / "a.c"), "-o", str(tmp_path / "a.o")]
    assert main(["run", "--model", model, "--", *command]) == status
    assert main(["validate", model, "--kind", "inliner"]) == status


@pytest.mark.parametrize(
    ("kind", "message"), [("embedding", "--compiler is for an advisor"), ("inliner", "no-such-clang")]
)
def test_a_compiler_that_cannot_be_asked(validate, kind, message):
    status, output = validate("--kind", kind, "--compiler", "no-such-clang")
    assert status == 1
    assert message in output
