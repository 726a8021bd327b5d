import json
import shutil

import pytest

from tfutils import ModelEvaluator, load_specs
from tfutils.cli.main import main


@pytest.fixture
def inspect(capsys):
    def run(*words, status=0):
        assert main(["inspect", *map(str, words)]) == status
        return "".join(capsys.readouterr())

    return run


def test_the_report(inspect, shared):
    folder = shared / "public/llvm12-inliner"
    report = json.loads(inspect(folder, "--json"))
    assert (report["tag_sets"], report["signature"], report["engine"]) == ([["serve"]], "action", "native")
    assert report["output_spec"] == {"agrees": True, "problem": None}
    action = report["signatures"]["action"]
    assert len(action["unused_inputs"]) == 4
    assert action["outputs"] == [
        {
            "key": "inlining_decision",
            "name": "StatefulPartitionedCall",
            "port": 0,
            "type": "int64_t",
            "shape": [1],
        }
    ]
    lines = [" ".join(line.split()) for line in inspect(folder).splitlines()]
    assert "unused input step_type action_step_type 0 int32_t [1]" in lines
    assert lines[-2:] == [
        "output_spec.json: agrees with the graph",
        "Engine: native (every op has a native form)",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llvm-mock-inliner", "DISAGREES: output_spec.json entry 'inlining_decision' has type int64_t"),
        ("acpo-inline-dummy", "'float64_t'"),
        ("serving-counter", "Engine: none (choose one of its signatures: get_counter,"),
        (
            "estimator-taxi",
            "Engine: tensorflow (the native engine cannot take it: its input 'inputs' is a string)",
        ),
        ("tf1-train-serve-tags", "Tag sets: serve,train"),
    ],
)
def test_awkward_models_are_described(inspect, shared, name, expected):
    assert expected in inspect(shared / "public" / name)


def test_written_specs_are_ready_to_use_even_if_the_models_own_are_wrong(inspect, shared, tmp_path):
    folder = shared / "public/llvm-mock-inliner"
    inspect(folder, "--write-specs", tmp_path / "specs")
    specs = [load_specs(tmp_path / "specs" / f"{side}_spec.json") for side in ("input", "output")]
    assert ModelEvaluator(folder, *specs).evaluate().keys() == ("inlining_decision",)


def test_spec_files_are_never_overwritten(inspect, root, tmp_path):
    folder = shutil.copytree(root / "testdata/policy", tmp_path / "policy")
    assert "would be overwritten" in inspect(folder, "--write-specs", folder, status=1)
    assert not (folder / "input_spec.json").exists()


def test_the_cached_report_follows_the_model(inspect, root, tmp_path):
    folder = shutil.copytree(root / "testdata/policy", tmp_path / "policy")
    assert "agrees" in inspect(folder)
    (folder / "output_spec.json").write_text("[]")
    assert "DISAGREES" in inspect(folder)
