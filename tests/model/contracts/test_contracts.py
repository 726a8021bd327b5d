import json

import pytest

from tfutils.errors import SpecError
from tfutils.model.contracts.contract import built_in_kinds, load_contract


def test_a_built_in_kind_is_a_file_like_any_other(root, tmp_path):
    assert len(built_in_kinds()) == 7
    for kind in built_in_kinds():
        copy = tmp_path / "mine"
        copy.write_bytes((root / f"tfutils/model/contracts/kinds/{kind}.json").read_bytes())
        assert vars(load_contract(copy)) == vars(load_contract(kind)) | {"name": str(copy)}


def test_an_unknown_kind():
    with pytest.raises(SpecError, match="Did you mean 'inliner'"):
        load_contract("inlining")
    with pytest.raises(SpecError, match=r"absent\.json: No such file"):
        load_contract("absent.json")


def output(**fields):
    return {"outputs": [{"name": "y", **fields}]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "expected an object"),
        ({"outputs": []}, "asks for nothing"),
        ({"features": [], "for_llvm": True}, "true needs"),
        ({"features": [], "for_llvm": "no"}, "true or false"),
        ({"output": []}, "Did you mean 'outputs'"),
        ({"outputs": {"y": {}}}, "allowed: a list"),
        ({"outputs": [{"name": "y"}] * 2}, "more than once"),
        (output(name=3), '"name" is 3'),
        (
            output(dtype="float"),
            r"\"outputs\" entry 0 \('y'\): 'dtype' is not a key here. Did you mean 'type'",
        ),
        (output(type="real"), "\"type\" is 'real'"),
        (output(rank="2"), "\"rank\" is '2'"),
        (output(rank=10**9), '"rank" is 1000000000'),
        (output(rank=2, shape=[1]), '"shape" has 1 size'),
        (output(shape=["3"]), "\"shape\" holds '3'"),
        (output(shape=[0]), '"shape" holds 0'),
        ({"decision": {"name": "d"}}, '"decision": "type" is missing'),
        (output() | {"extra_features": [{"name": "a", "type": "float", "shape": []}]}, "no effect"),
    ],
)
def test_a_bad_contract_is_refused_with_the_place(tmp_path, content, message):
    (tmp_path / "c.json").write_text(json.dumps(content))
    with pytest.raises(SpecError, match=rf"c\.json: .*{message}"):
        load_contract(tmp_path / "c.json")
