"""Fuzzes the readers of featurizers, .buckets files and contracts. Needs atheris; pytest does not run it.

python tests/fuzz/fuzz_configuration.py [-max_total_time=600 and libFuzzer's other options]
"""

import contextlib
import json
import math
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["tfutils"]):
    from tfutils.errors import SpecError
    from tfutils.model.contracts.contract import load_contract
    from tfutils.pipeline import Quantiles, load_featurizer, save_featurizer

SPEC = {"name": "a", "type": "int64_t", "shape": [2, 3]}
STEPS = [
    {"step": "normalize", "mean": [1, 2], "std": [3, 4]},
    {"step": "quantiles", "boundaries": [1, 2], "log": True},
    {"step": "quantiles", "file": "a.buckets", "sqrt": False},
    {"step": "reshape", "shape": [-1]},
    {"step": "cast", "type": "uint8"},
]
FEATURIZER = {"features": [{**SPEC, "steps": STEPS, "output": "x"}, {**SPEC, "name": "b", "steps": []}]}
RULE = {"name": "a", "type": ["float"], "shape": ["batch", None, 2], "rank": 3}
CONTRACT = {"inputs": [RULE], "outputs": [RULE], "decision": SPEC, "features": [SPEC], "extra_features": []}
VALUES = [
    *(None, True, 0, -1, 1, 2.0, 0.5, 2**15, 2**30, 2**64, 10**400, 1e308, 1e-320, -3e38, math.nan, math.inf),
    *("", "a", "x", "\0", "\ud800", "a" * 5000, ".", "string", "bool", "double", "uint64"),
    *([], {}, [[]], [1] * 32, [2**15] * 2, [1e308, -1e308], SPEC, RULE, *STEPS),
]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def damaged(document, choices):
    """The document's text after a few changes to its tree, and perhaps one to its bytes."""
    document = json.loads(json.dumps(document))
    for _ in range(choices.ConsumeIntInRange(1, 4)):
        node, key = choices.PickValueInList(list(places(document)) or [([0], 0)])
        value = json.loads(json.dumps(choices.PickValueInList([*VALUES, node[key], [node[key]]])))
        action = choices.ConsumeIntInRange(0, 3)
        if action == 0:
            del node[key]
        elif action == 1 and isinstance(node, list):
            node.insert(key, value)
        else:
            node[key] = value
    text = json.dumps(document).encode()
    at, noise = choices.ConsumeIntInRange(0, 4 * len(text)), choices.ConsumeBytes(4)
    return text[:at] + noise.replace(b"/", b"") + text[at:] if at < len(text) else text


def check_featurizer(path):
    try:
        featurizer = load_featurizer(path)
    except SpecError:
        return
    save_featurizer(path, featurizer)
    assert load_featurizer(path).cache_key() == featurizer.cache_key()
    specs = [spec for feature in featurizer.features for spec in (feature.spec, feature.result)]
    if all(spec.element_count < 10_000 and not spec.dtype.hasobject for spec in specs):
        template = featurizer.batch_template(2)
        outputs = featurizer.process_batch({name: np.ones(s.shape, s.dtype) for name, s in template.items()})
        assert all(len(output) == 2 for output in outputs.values())


def check_one(data):
    choices = atheris.FuzzedDataProvider(data)
    path, target = FOLDER / "input", choices.ConsumeIntInRange(0, 3)
    if target < 2:
        path.write_bytes(damaged(FEATURIZER, choices))
        check_featurizer(path)
    else:
        path.write_bytes(damaged(CONTRACT, choices) if target == 2 else choices.ConsumeBytes(len(data)))
        with contextlib.suppress(SpecError):
            (load_contract if target == 2 else Quantiles.load)(path)


if __name__ == "__main__":
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        (FOLDER / "a.buckets").write_text("0\n1\n")
        caps = ["-rss_limit_mb=1024", "-timeout=5", "-max_total_time=60", "-max_len=256", "-len_control=0"]
        atheris.Setup([sys.argv[0], *caps, *sys.argv[1:]], check_one)
        atheris.Fuzz()
