import numpy as np
import pytest

from tfutils import LoggedFeatureSpec, Logger, ModelEvaluator, TensorSpec
from tfutils.errors import DataError

REWARD = TensorSpec("reward", "float", (1,))


@pytest.fixture(scope="module", params=["native", "tensorflow"])
def model(root, request):
    with ModelEvaluator(root / "testdata/policy", engine=request.param) as model:
        yield model


def log_three(model, log):
    decisions = []
    for blocks in (1, 500, 2):
        model.inputs["callee_basic_block_count"] = blocks
        model.inputs["callee_users"] = blocks + 1
        result = model.evaluate()
        log.log_evaluation(model, result, reward=blocks / 2)
        decisions.append(result[0].item())
    assert set(decisions) == {0, 1}
    return decisions


def test_one_call_logs_the_inputs_and_the_result(model):
    log = Logger(model.logged_specs, REWARD)
    decisions = log_three(model, log)
    episode = log.episode()
    assert list(episode) == [spec.name for spec in model.logged_specs]
    assert episode["callee_users"].ravel().tolist() == [2, 501, 3]
    assert episode["inlining_decision"].ravel().tolist() == decisions
    assert episode.rewards.ravel().tolist() == [0.5, 250, 1]


def test_features_may_be_fewer_renamed_and_of_another_type(model):
    specs = [
        LoggedFeatureSpec(model.output_specs[0].spec, "action"),
        TensorSpec("callee_users", "int16_t", ()),
    ]
    log = Logger(specs, REWARD)
    decisions = log_three(model, log)
    assert log.episode()["action"].ravel().tolist() == decisions
    assert log.episode()["callee_users"].tolist() == [2, 501, 3]
    model.inputs["callee_users"] = 1 << 20
    with pytest.raises(DataError, match="out of range"):
        log.log_evaluation(model, model.evaluate(), 0)
    assert len(log.episode()) == 3


def test_a_feature_that_the_model_lacks_is_named(model):
    with pytest.raises(DataError, match=r"no input or output 'callee_user'\. Did you mean 'callee_users'"):
        Logger([TensorSpec("callee_user", "int64_t", ())]).log_evaluation(model, model.evaluate())


def test_a_batchs_result_is_refused(model):
    with pytest.raises(DataError, match="not one evaluation"):
        Logger(model.logged_specs).log_evaluation(model, [np.zeros((2, 1), np.int64)])
