import pickle
import shutil
from dataclasses import replace

import pytest
from small_models import save_function

from tfutils import TensorSpec
from tfutils.errors import ModelError, SpecError
from tfutils.model.contracts.contract import load_contract
from tfutils.model.contracts.validation import ValidationError, validate_model


def problems(path, kind, **options):
    try:
        validate_model(path, kind, **options)
    except ValidationError as error:
        return error.problems
    return []


def entry(name, type="int64_t", shape=(1,), port=0, op="PartitionedCall"):
    return {"logging_name": name, "tensor_spec": {"name": op, "port": port, "type": type, "shape": shape}}


@pytest.fixture
def text_model(tf, tmp_path):
    def save(name, sizes):
        def function(inputs):
            return {name: tf.zeros(tf.concat([tf.shape(inputs["ids"])[:1], sizes], 0), tf.float16)}

        return save_function(tmp_path, function, {"ids": ("int32", [None, None])})

    return save


@pytest.mark.parametrize(
    ("name", "sizes", "kinds"),
    [
        ("last_hidden_state", [5, 8], {"embedding", "sentence-embedding"}),
        ("last_hidden_state", [8], set()),
        ("logits", [2], {"sequence-classification"}),
        ("logits", [5, 2], {"token-classification"}),
    ],
)
def test_a_text_model_is_of_the_kinds_that_its_output_says(text_model, name, sizes, kinds):
    model = text_model(name, sizes)
    every = ["embedding", "sentence-embedding", "sequence-classification", "token-classification"]
    assert {kind for kind in every if not problems(model, kind)} == kinds


def test_problems_say_what_is_there_instead(text_model):
    model = text_model("logit", [2])
    assert problems(model, "token-classification") == [
        "there is no output 'logits'. Did you mean 'logits', not 'logit'? There is: logit"
    ]
    assert problems(model, {"outputs": [{"name": "logit", "shape": ["batch", "sequence", "labels"]}]}) == [
        "output 'logit' has shape [?, 2] (rank 2), not [batch, sequence, labels]"
    ]


def test_a_contract_of_ones_own(tf, tmp_path):
    inputs = {"ids": ("int32", [None, 7]), "mask": ("bool", [None, 9]), "anything": ("float32", None)}
    model = save_function(tmp_path, lambda inputs: {"out": inputs["ids"]}, inputs)
    met = [{"name": "ids", "type": ["int64", "int32"], "shape": [4, "length"]}, {"name": "anything"}]
    assert problems(model, {"inputs": met, "outputs": [{"name": "out", "shape": [None, "length"]}]}) == []
    broken = [{"name": "mask", "type": "float", "shape": [-1, "length"]}, {"name": "anything", "rank": 1}]
    assert problems(model, {"inputs": [met[0], *broken], "outputs": [{"name": "out", "shape": [1, 8]}]}) == [
        "input 'mask' has type bool, not float",
        "length is 9 in input 'mask', but 7 in input 'ids'",
        "input 'anything' was saved without a rank, so it cannot be shown to be [?]",
        "output 'out' has shape [?, 7], not [1, 8]",
    ]


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("policies/inliner", "inliner"),
        ("policies/eviction-sampling", "eviction"),
        ("public/llvm12-inliner", "inliner"),
    ],
)
def test_real_policies_are_of_one_kind_only(shared, model, kind):
    assert problems(shared / model, kind) == []
    assert len(problems(shared / model, "priority")) > 10


def test_an_output_spec_that_names_the_wrong_op(shared):
    assert problems(shared / "public/llvm-mock-inliner", "inliner") == [
        "output_spec.json entry 'inlining_decision' has type int64_t, but StatefulPartitionedCall:0 is string"
    ]


def test_every_problem_of_a_policy_comes_at_once(tf, tmp_path):
    inputs = {
        "li_sizes": ("int64", [1]),
        "stage": ("int32", [1]),
        "weight": ("float32", [1, 3]),
        "step_type": ("int32", [None]),
        "unsent_but_unused": ("float32", [1]),
    }

    def function(inputs):
        used = [
            tf.reduce_sum(tf.cast(tensor, tf.int64)) for key, tensor in inputs.items() if "unused" not in key
        ]
        return {"priority": tf.add_n(used)[None]}

    model = save_function(tmp_path, function, inputs, [entry("logits", port=3), entry("priority")])
    with pytest.raises(ValidationError, match="does not meet kind 'priority':\n  - the first") as caught:
        validate_model(model, "priority")
    assert pickle.loads(pickle.dumps(caught.value)).problems == [
        "the first entry of output_spec.json is 'logits', not 'priority'",
        "output_spec.json entry 'PartitionedCall' has port 3, but its ports are 0",
        "it needs input 'li_sizes', which is not sent. Did you mean 'li_size'?",
        "it needs input 'step_type', which stays zero only in a model that has all of "
        "discount, reward, step_type",
        "input 'weight' has shape [1, 3], but is sent as [1]",
    ]


def test_the_decision_must_be_one_number_for_one_event(tf, tmp_path):
    def function(inputs):
        return {"index_to_evict": tf.reshape(inputs["mask"], [-1])}

    model = save_function(tmp_path, function, {"mask": ("int64", [None, 33])}, [entry("index_to_evict")])
    assert problems(model, "eviction") == [
        "output_spec.json entry 'index_to_evict' has shape [1], but these inputs give [33]"
    ]


def test_given_features_replace_the_kinds_own(root):
    features = [TensorSpec(name, "int64_t", [1]) for name in ("callee_users", "callee_basic_block_count")]
    assert problems(root / "testdata/policy", "inliner") == []
    assert problems(root / "testdata/policy", "inliner", features=features) == [
        "it needs input 'nr_ctant_params', which is not sent"
    ]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("output_spec.json", "[", "not valid JSON"),
        ("output_spec.json", "[]", "no entries"),
        ("variables/variables.index", None, "weights are missing"),
    ],
)
def test_a_damaged_folder(root, tmp_path, file, content, message):
    model = shutil.copytree(root / "testdata/policy", tmp_path / "policy")
    (model / file).unlink()
    if content is not None:
        (model / file).write_text(content)
    (problem,) = problems(model, "inliner")
    assert message in problem


def test_mistakes_of_the_caller_are_not_problems_of_the_model(root, tmp_path):
    with pytest.raises(ModelError, match="not a SavedModel"):
        validate_model(tmp_path, "inliner")
    with pytest.raises(ModelError, match="no signature 'other'"):
        validate_model(root / "testdata/policy", "inliner", signature="other")
    with pytest.raises(SpecError, match="TensorSpecs"):
        validate_model(root / "testdata/policy", "inliner", features=["node_count"])
    for options in ({"features": 5}, {"featurizer": "f.json"}, {"tags": 5}, {"signature": 5}):
        with pytest.raises(SpecError, match=next(iter(options))):
            validate_model(root / "testdata/policy", "inliner", **options)


def test_what_only_llvm_would_mind_is_listed_apart(tf, tmp_path):
    def function(inputs):
        return {"inlining_decision": inputs["callee_users"] > 2}

    inputs = {"callee_users": ("float32", [None]), "spare": ("int64", [None])}
    model = save_function(tmp_path / "model", function, inputs)
    inexact = [
        "there is no output_spec.json, whose first entry must be 'inlining_decision'",
        "the decision, 'inlining_decision', has type bool, not int64_t",
        "input 'callee_users' has type float, but is sent as int64_t",
    ]
    assert validate_model(model, "inliner") == [
        *inexact,
        "a TFLite build supplies only its own features, as action_<feature>, and not "
        "serving_default_callee_users, serving_default_spare",
        "an ahead-of-time build takes the signature 'action' of the graph with the one tag 'serve'",
    ]
    # Another caller converts nothing.
    assert problems(model, replace(load_contract("inliner"), for_llvm=False)) == inexact[::2]


def test_an_ahead_of_time_build_goes_by_the_signatures_keys(tf, tmp_path):
    inputs = {"0/observation/li_size": ("int64", [1])}

    def function(inputs):
        return {"action": tf.cast(inputs["0/observation/li_size"], tf.float32)}

    model = save_function(tmp_path, function, inputs, [entry("priority", "float")], "action")
    assert validate_model(model, "priority")[1:] == [
        "an ahead-of-time build fills inputs by the features' bare names, and not 0/observation/li_size",
        "an ahead-of-time build takes the decision from the signature's output 'priority'",
    ]


def test_fractions_do_not_suit_an_integer_input(tf, tmp_path):
    model = save_function(tmp_path, lambda x: {"priority": x["weight"]}, {"weight": ("int64", [1])})
    assert problems(model, "priority") == ["input 'weight' has type int64_t, but is sent as float"]
