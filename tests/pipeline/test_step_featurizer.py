import json
import pickle
import resource
import subprocess
import sys

import numpy as np
import pytest

from tfutils import Episode, TensorSpec
from tfutils.errors import DataError, SpecError, TFUtilsError
from tfutils.pipeline import (
    Cast,
    Feature,
    Featurizer,
    Normalize,
    Quantiles,
    Reshape,
    StepFeaturizer,
    load_featurizer,
    save_featurizer,
)

SIZE = {"name": "size", "type": "int64_t", "shape": [2]}
DEPTH = {"name": "depth", "type": "float", "shape": []}
QUANTILES = {"step": "quantiles", "file": "size.buckets", "sqrt": False, "z_score": False}
FEATURES = [
    {**SIZE, "output": "x", "steps": [QUANTILES, {"step": "reshape", "shape": [-1]}]},
    {**DEPTH, "output": "x", "steps": [{"step": "normalize", "mean": 1, "std": 2}]},
    {**DEPTH, "steps": [{"step": "cast", "type": "int32_t"}], "description": "used twice"},
]


@pytest.fixture
def load(tmp_path):
    def load(features, buckets="1\n5\n"):
        (tmp_path / "size.buckets").write_text(buckets)
        (tmp_path / "f.json").write_text(json.dumps({"features": features}))
        return load_featurizer(tmp_path / "f.json")

    return load


def test_only_process_input_is_needed():
    batch = object()
    assert Featurizer().batch_template(4) is None
    assert Featurizer().process_batch(batch) is batch
    with pytest.raises(NotImplementedError, match="process_input"):
        Featurizer().process_input(1)


@pytest.mark.parametrize(
    "raw",
    [
        [{"size": [1, 9], "depth": 4.5, "other": 7}],
        {"size": [[1, 9]], "depth": [[4.5]], "other": np.array([7])},
        Episode({"size": [[1, 9]], "depth": [4.5], "other": [7]}),
    ],
)
def test_from_raw_data_to_model_inputs(load, raw):
    featurizer = load(FEATURES)
    result = featurizer.process_batch(featurizer.process_input(raw))
    assert {name: (column.dtype.name, column.tolist()) for name, column in result.items()} == {
        "x": ("float32", [[0.5, 0.25, 1, 1, 1.75]]),
        "depth": ("int32", [4]),
        "other": ("int64", [7]),
    }


def test_no_rows_give_an_empty_batch(load):
    featurizer = load(FEATURES)
    assert featurizer.process_batch(featurizer.process_input([]))["x"].shape == (0, 5)


def test_the_template_starts_with_the_batch_size(load):
    assert load(FEATURES).batch_template(8) == {
        "size": TensorSpec("size", "int64_t", (8, 2)),
        "depth": TensorSpec("depth", "float", (8,)),
    }


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ({"sizes": [[1, 2]], "depth": [1]}, "Did you mean 'sizes'"),
        ({"size": [[1, 2.5]], "depth": [1]}, "2.5 is not an integer"),
        ([{"size": [1], "depth": 1}], "needs 2 element"),
    ],
)
def test_raw_data_is_checked(load, raw, message):
    with pytest.raises(DataError, match=message):
        load(FEATURES).process_input(raw)


def test_survives_saving_and_pickling(load, tmp_path):
    featurizer = load(FEATURES)
    save_featurizer(tmp_path / "saved.json", featurizer)
    (tmp_path / "size.buckets").unlink()
    for copy in (load_featurizer(tmp_path / "saved.json"), pickle.loads(pickle.dumps(featurizer))):
        assert copy.features == featurizer.features
        assert copy.cache_key() == featurizer.cache_key()


def test_the_cache_key_covers_the_whole_configuration(load):
    spec = TensorSpec("a", "float", [2])
    steps = [
        *(Normalize(0, 1), Normalize(1e-300, 1), Normalize(0, 2), Cast("float"), Cast("double")),
        *(
            Reshape([2]),
            Reshape([2, 1]),
            Quantiles(range(2000)),
            Quantiles([*range(1000), *range(999, 1999)]),
        ),
        *(
            Quantiles([1]),
            Quantiles([1], sqrt=False),
            Quantiles([1], z_score=False),
            Quantiles([1], log=True),
        ),
    ]
    features = [
        *(Feature(spec, [step]) for step in steps),
        *(Feature(spec), Feature(spec, output="b"), Feature(spec.renamed("b"))),
    ]
    assert len({StepFeaturizer([feature]).cache_key() for feature in features}) == len(features)
    assert load(FEATURES, "1\n5\n").cache_key() != load(FEATURES, "1\n6\n").cache_key()


def test_a_subclass_with_its_own_numerical_stage_has_no_cache_key(load, tmp_path):
    class Own(StepFeaturizer):
        def process_batch(self, batch):
            return batch

    own, patched = Own(load(FEATURES).features), load(FEATURES)
    patched.process_batch = own.process_batch
    for featurizer in (own, patched):
        assert featurizer.cache_key() is None
        with pytest.raises(SpecError, match="not the code"):
            save_featurizer(tmp_path / "saved.json", featurizer)


def test_a_numerical_stage_without_a_template_is_refused():
    class Own(Featurizer):
        def process_batch(self, batch):
            return batch * 2

    with pytest.raises(SpecError, match="Own has a process_batch, so it must define batch_template"):
        Own().batch_template(1)


def test_a_failed_save_keeps_the_old_file(load, tmp_path):
    featurizer, before = load(FEATURES), (tmp_path / "f.json").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        with pytest.raises(TFUtilsError, match=r"f\.json"):
            save_featurizer(tmp_path / "f.json", featurizer)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "f.json").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.json", "size.buckets"]


def test_a_short_file_cannot_ask_for_endless_boundaries(load):
    features = [{**SIZE, "output": f"x{n}", "steps": [QUANTILES]} for n in range(10_000)]
    with pytest.raises(SpecError, match=r"feature 4 .*the limit is 2,000,000"):
        load(features, "1\n" * 500_000)


def test_needs_no_tensorflow(load, tmp_path):
    key = load(FEATURES).cache_key()
    script = """
import sys
from tfutils.pipeline import load_featurizer
featurizer = load_featurizer(sys.argv[1])
featurizer.process_batch(featurizer.process_input([{"size": [1, 2], "depth": 3}]))
print(featurizer.cache_key(), *{"tensorflow", "llvmlite"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "f.json"], text=True) == f"{key}\n"
    )


def with_step(step, feature=SIZE):
    return [{**feature, "steps": [step]}]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([], '"features" is empty'),
        ({"size": SIZE}, '"features" is .*allowed: a list'),
        (["size"], "feature 0: expected an object"),
        ([{**SIZE, "step": []}], r"feature 0 \('size'\): 'step' is not a key here. Did you mean 'steps'"),
        ([{"name": "size", "shape": [1]}], '"type" is missing'),
        ([{**SIZE, "output": ""}], '"output" is'),
        ([SIZE, {**SIZE, "shape": [3], "output": "b"}], "'size' is listed both as"),
        ([{**SIZE, "shape": [1] * 32}], "the limit is 31"),
        ([SIZE, SIZE], "'size' is listed twice"),
        ([{**SIZE, "output": "x"}, {**DEPTH, "output": "x"}], "joined as 'x'"),
        (with_step("normalize"), "step 0: a step is an object"),
        (with_step({"step": "normalise"}), "Did you mean 'normalize'"),
        (with_step({"step": "normalize", "mean": [0]}), '"std" is missing'),
        (with_step({"step": "normalize", "mean": [0] * 3, "std": [1] * 3}), "step 0: .*do not divide the 2"),
        (with_step({"step": "reshape", "shape": [3]}), "step 0: cannot reshape 2"),
        (with_step({"step": "cast", "type": "float"}, {**SIZE, "type": "string"}), "needs real numbers"),
        (with_step({"step": "quantiles"}), 'either "file" or "boundaries"'),
        (with_step({**QUANTILES, "file": "absent"}), "absent: No such file"),
        (with_step({**QUANTILES, "file": "a\0"}), "null byte"),
        (with_step({**QUANTILES, "sqrt": "false"}), "true or false"),
        ([{**SIZE, "steps": [QUANTILES] * 40}], "at most 1 GiB"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(load, features, message):
    with pytest.raises(SpecError, match=rf"f\.json: .*{message}"):
        load(features)


def test_only_built_in_steps_can_be_listed():
    with pytest.raises(SpecError, match="subclass Featurizer"):
        Feature(TensorSpec("a", "float", [1]), [np.tanh])
