"""The top-level specs/ folder."""

import json
import shutil

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfutils import ModelEvaluator, load_output_specs, load_specs
from tfutils.errors import SpecError
from tfutils.llvm import advisor_features
from tfutils.llvm.drivers import driver_for
from tfutils.llvm.hosting.advisors import ADVISORS
from tfutils.llvm.hosting.probe import advisor_header
from tfutils.model.contracts.contract import load_contract
from tfutils.specs import ELEMENT_TYPES


@pytest.fixture(scope="module")
def schema(root):
    content = json.loads((root / "specs/schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(content)
    return jsonschema.Draft202012Validator(content)


def ready_made(root, advisor):
    (decision,) = load_output_specs(root / "specs" / advisor)
    return load_specs(root / "specs" / advisor / "features.json"), decision.spec.renamed(decision.name)


@pytest.mark.parametrize("advisor", ADVISORS)
@pytest.mark.parametrize("compiler", ["clang-19", "clang-22"])
def test_they_are_what_the_compiler_sends_and_asks_for(root, require, compiler, advisor):
    require(shutil.which(compiler), f"{compiler} is not installed")
    advice = advisor_header(driver_for([compiler]), ADVISORS[advisor]).advice
    assert ready_made(root, advisor) == (advisor_features(compiler, advisor), advice)


@pytest.mark.parametrize("advisor", ADVISORS)
def test_they_agree_with_the_built_in_kinds(root, advisor):
    contract = load_contract(advisor)
    assert ready_made(root, advisor) == (list(contract.features), contract.decision)


def test_they_open_a_real_policy(root, shared):
    folder = root / "specs/eviction"
    specs = load_specs(folder / "features.json"), load_output_specs(folder)
    model = ModelEvaluator(shared / "policies/eviction", *specs, engine="tensorflow")
    model.inputs["mask"][0, 5] = 1
    assert model.evaluate()["index_to_evict"].tolist() == [5]


def test_the_schema_takes_real_files(root, shared, schema):
    paths = [*root.glob("specs/*/*.json"), *shared.glob("policies/*/output_spec.json")]
    assert len(paths) == 10
    for path in paths:
        schema.validate(json.loads(path.read_text()))


def test_the_schema_knows_every_spelling_of_a_type(schema):
    spellings = {*ELEMENT_TYPES, *(dtype.name for dtype in ELEMENT_TYPES.values() if dtype.kind != "O")}
    assert set(schema.schema["$defs"]["spec"]["properties"]["type"]["enum"]) == spellings


ODD = [
    None,
    True,
    -1,
    0,
    2,
    2.0,
    2.5,
    "",
    "a",
    "float32",
    "half",
    {},
    [],
    [0],
    [2.0],
    ["2"],
    [1] * 32,
    [1] * 33,
]
SPEC = {"name": "a", "type": "int8_t", "shape": [2, 3], "port": 1}


def altered(entry):
    """The entry with up to two keys added, changed or dropped."""
    keys = st.sampled_from([*SPEC, "logging_name", "tensor_spec", "other"])
    changes = st.dictionaries(keys, st.sampled_from([..., *ODD]), max_size=2)
    return changes.map(lambda new: {key: value for key, value in (entry | new).items() if value is not ...})


NESTED = altered(SPEC).flatmap(lambda spec: altered({"logging_name": "b", "tensor_spec": spec}))
ENTRIES = altered(SPEC) | NESTED | st.sampled_from(ODD)


@settings(max_examples=1000)
@given(content=ENTRIES | st.lists(ENTRIES, max_size=2))
def test_the_schema_agrees_with_load_specs(schema, tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "drawn-specs.json"
    path.write_text(json.dumps(content))
    if schema.is_valid(content):
        load_specs(path)
    else:
        with pytest.raises(SpecError):
            load_specs(path)
