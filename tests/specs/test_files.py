import json

import pytest

from tfutils.errors import SpecError
from tfutils.specs import LoggedFeatureSpec, TensorSpec, load_output_specs, load_specs

DEPTH = TensorSpec("depth", "int64_t", (2,))
DECISION = LoggedFeatureSpec(TensorSpec("call", "int64_t", (1,), port=1), "décision")


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        path = tmp_path / "output_spec.json"
        path.write_text(json.dumps(content, indent=2, ensure_ascii=False), encoding, newline="\r\n")
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_entry_keeps_its_kind(saved, encoding):
    assert load_specs(saved([DEPTH.to_dict(), DECISION.to_dict()], encoding)) == [DEPTH, DECISION]


def test_one_spec_needs_no_array(saved):
    assert load_specs(saved(DEPTH.to_dict())) == [DEPTH]


def test_one_tensor_under_two_logging_names(shared):
    (path,) = (shared / "public/spec-llvm12").iterdir()
    tensor = TensorSpec("StatefulPartitionedCall", "int64_t", (1,))
    assert load_output_specs(path, "inlining_decision") == [
        LoggedFeatureSpec(tensor, "inlining_decision"),
        LoggedFeatureSpec(tensor, "fake_extra_output"),
    ]


def test_a_real_bad_spec_names_the_file_the_entry_the_key_and_what_is_allowed(shared):
    message = r"output_spec.json: entry 0 \('inlining_decision'\): \"type\" is 'float64_t'; allowed: float, "
    with pytest.raises(SpecError, match=message):
        load_output_specs(shared / "public/acpo-inline-dummy")


def test_output_specs_come_from_a_folder_or_a_file_and_open_with_the_decision(saved):
    path = saved([DECISION.to_dict(), DEPTH.to_dict()])
    assert (
        load_output_specs(path.parent) == load_output_specs(str(path)) == [DECISION, LoggedFeatureSpec(DEPTH)]
    )
    with pytest.raises(SpecError, match=r"entry 0.*'décision'; allowed: 'depth'"):
        load_output_specs(path, decision_name="depth")
    with pytest.raises(SpecError, match="no entries"):
        load_output_specs(saved([]))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (3, "a spec is an object"),
        ({"logging_name": "x"}, '"tensor_spec" is missing'),
        ({"logging_name": "x", "tensor_spec": [1]}, "a spec is an object"),
        ({"logging_name": 3, "tensor_spec": DEPTH.to_dict()}, '"logging_name" is 3'),
        (DEPTH.to_dict() | {"shape": [-1]}, '"shape" is'),
    ],
)
def test_a_bad_entry_is_located(saved, entry, cause):
    with pytest.raises(SpecError, match=f"output_spec.json: entry 1.*{cause}"):
        load_specs(saved([DEPTH.to_dict(), entry]))


def test_a_bad_file_is_named(saved, tmp_path):
    with pytest.raises(SpecError, match=r"output_spec\.json: No such file"):
        load_output_specs(tmp_path)
    with pytest.raises(SpecError, match=r"output_spec\.json: expected a JSON array"):
        load_specs(saved("depth"))
    (tmp_path / "cut.json").write_text('[\n{"name": ')
    with pytest.raises(SpecError, match=r"cut\.json: not valid JSON.*line 2"):
        load_specs(tmp_path / "cut.json")
