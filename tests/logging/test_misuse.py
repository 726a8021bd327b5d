"""A mistake in a call to the public API never passes unseen, and is never a bare Python error."""

import io

import numpy as np
import pytest
from log_samples import ADVICE, counting

from tfutils import (
    Episode,
    LoggedFeatureSpec,
    Logger,
    LogWriter,
    TensorSpec,
    TFUtilsError,
    as_dataset,
    load_output_specs,
    load_specs,
    read_log,
    write_log,
)
from tfutils.logging.stats import summarize

SPEC = TensorSpec("a", "int64_t", (1,))


@pytest.fixture(autouse=True)
def _folder_with_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log("a.log", counting(2))


CALLS = {
    "TensorSpec name": lambda wrong: TensorSpec(wrong, "float", ()),
    "TensorSpec type": lambda wrong: TensorSpec("a", wrong, ()),
    "TensorSpec shape": lambda wrong: TensorSpec("a", "float", wrong),
    "from_json": TensorSpec.from_json,
    "LoggedFeatureSpec": LoggedFeatureSpec,
    "load_specs": load_specs,
    "load_output_specs": load_output_specs,
    "Logger": Logger,
    "Logger reward": lambda wrong: Logger([SPEC], wrong),
    "log_tensor_value": lambda wrong: Logger([SPEC]).log_tensor_value(wrong, 1),
    "log_event": lambda wrong: Logger([SPEC], ADVICE).log_event(wrong),
    "log_events": lambda wrong: Logger([SPEC], ADVICE).log_events(wrong),
    "log_evaluation": lambda wrong: Logger([SPEC]).log_evaluation(wrong, wrong),
    "print": lambda wrong: Logger([SPEC]).print(wrong),
    "episode": lambda wrong: Logger([SPEC]).episode(wrong),
    "Episode": Episode,
    "from_records": Episode.from_records,
    "column": lambda wrong: counting(1)[wrong],
    "select": lambda wrong: counting(1).select(wrong),
    "read_log": read_log,
    "read_log specs": lambda wrong: read_log("a.log", wrong),
    "read_log format": lambda wrong: read_log("a.log", format=wrong),
    "read_log progress": lambda wrong: read_log("a.log", progress=wrong),
    "write_log": lambda wrong: write_log(wrong, []),
    "write_log episodes": lambda wrong: write_log("b.log", wrong),
    "write_log format": lambda wrong: write_log("b.log", [], wrong),
    "LogWriter": LogWriter,
    "as_dataset": as_dataset,
    "summarize": summarize,
}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_of_the_wrong_type(name):
    for wrong in (3.5, 99, b"a.log", [[None]], object(), np.array(2.5), np.array([0.5, 1.5]), {"x": None}):
        with pytest.raises(TFUtilsError):
            CALLS[name](wrong)


def test_near_misses():
    for call in (
        lambda: Logger(SPEC),
        lambda: Logger("specs.json"),
        lambda: Logger([SPEC]).print("a.txt"),
        lambda: Episode({"depth": [1]}).select("depth"),
        lambda: read_log("a.log", SPEC),
        lambda: write_log(io.BytesIO(), counting(1), "log"),
        lambda: write_log(counting(1), "b.log"),
        lambda: summarize("a.log"),
    ):
        with pytest.raises(TFUtilsError, match="expected"):
            call()


def test_an_attribute_that_would_have_no_effect_cannot_be_set():
    with LogWriter("b.log") as writer:
        for owner, names in [
            (SPEC, "name dtype shape port type"),
            (LoggedFeatureSpec(SPEC), "spec name logging_name"),
            (Logger([SPEC]), "feature_specs reward_spec include_reward"),
            (writer, "path format episodes events atomic"),
            (counting(1), "columns specs reward_spec reward"),
        ]:
            for name in names.split():
                with pytest.raises(AttributeError):
                    setattr(owner, name, None)


def test_what_an_episode_lets_be_set_is_checked_and_written():
    (episode,) = read_log("a.log")
    with pytest.raises(TFUtilsError, match="3 rewards for 2 events"):
        episode.rewards = [1, 2, 3]
    episode.rewards, episode.reward_name, episode.context, episode.advice_spec = [1, 2], "gain", "f", ADVICE
    episode.ports["a"] = 1
    write_log("b.log", episode)
    untouched, back = read_log(["a.log", "b.log"])
    assert (back.rewards.tolist(), back.reward_name, back.context) == ([1, 2], "gain", "f")
    assert (back.advice_spec, back.ports, untouched.ports) == (ADVICE, {"a": 1}, {})
