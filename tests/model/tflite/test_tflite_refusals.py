"""Files that cannot be run: each is an error that names the cause."""

import random

import numpy as np
import pytest
import tflite_fuzzing
from tflite_cases import floats, integers, options, weights
from tflite_models import one_op, packed, table

from tfutils import ModelEvaluator
from tfutils.errors import ModelError, UnsupportedModelError
from tfutils.model.inspection import inspect_model


def dense():
    return one_op("FULLY_CONNECTED", [floats(1, 4), weights(2, 4), weights(2)], options("FullyConnected"))[0]


def refusal(folder, model, kind=ModelError):
    (folder / "model.tflite").write_bytes(model if isinstance(model, bytes) else packed(model))
    with pytest.raises(kind, match=r"model\.tflite") as raised:
        ModelEvaluator(folder)
    return str(raised.value)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("CONV_2D", [floats(1, 2, 2, 1)]), "no native form of CONV_2D"),
        (("DEQUANTIZE", [np.float16([1])], None, np.float32), "quantised ('x0' is float16)"),
        (("CAST", [floats(1)], None, np.float16), "the type float16"),
        (("EXP", [integers(2)]), "EXP y0: it does not take int64"),
        (("ADD", [floats(2), integers(2)]), "it does not take float32, int64"),
        (("RESHAPE", [floats(2), integers(1)]), "depends on more than shapes"),
        (("ADD", [floats(2), floats(2)], options("Add", fusedActivationFunction=4)), "activation is TANH"),
    ],
)
def test_what_is_not_supported_is_named(case, message, tmp_path):
    assert message in refusal(tmp_path, one_op(*case)[0], UnsupportedModelError)
    report = inspect_model(tmp_path)
    assert report["engine"] is None and message in report["engine_reason"] and report["signatures"]


def test_custom_ops_and_quantised_weights_are_named(tmp_path):
    model = dense()
    vars(model.operatorCodes[0]).update(builtinCode=32, deprecatedBuiltinCode=32, customCode="FlexErf")
    assert "the custom op FlexErf" in refusal(tmp_path, model, UnsupportedModelError)
    model = dense()
    vars(model.subgraphs[0].tensors[1]).update(
        type=9, quantization=table("QuantizationParameters", scale=[0.5])
    )
    assert "quantised ('x1' is int8)" in refusal(tmp_path, model, UnsupportedModelError)


@pytest.mark.parametrize(
    ("part", "fields", "message"),
    [
        ("weights", {"shape": [3, 4]}, "'x1' has 32 bytes, but is float32 [3, 4]"),
        ("weights", {"buffer": 9}, "Buffers has no entry 9"),
        ("weights", {"buffer": 0}, "nothing gives the tensor 'x1' a value"),
        ("weights", {"shape": [2**30, 2**30]}, "has the shape"),
        ("output", {"shape": [1, 3]}, "it gives float32 [1, 2], not float32 [1, 3]"),
        ("output", {"type": 4}, "not int64"),
        ("operator", {"inputs": [0, -2, 2]}, "there is no tensor -2"),
        ("operator", {"inputs": [3, 1, 2]}, "already in use"),
        ("operator", {"inputs": [0]}, "damaged: FULLY_CONNECTED y0"),
        ("operator", {"opcodeIndex": 1}, "there is no op code 1"),
        ("buffer", {"offset": 1 << 40, "size": 32}, "damaged"),
    ],
)
def test_damage_is_named(part, fields, message, tmp_path):
    model = dense()
    (graph,) = model.subgraphs
    parts = {"weights": graph.tensors[1], "output": graph.tensors[3], "operator": graph.operators[0]}
    vars(parts.get(part, model.buffers[1])).update(fields)
    assert message in refusal(tmp_path, model)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    whole = packed(dense())
    for length in range(0, len(whole) - 8, 5):
        refusal(tmp_path, whole[:length])


def test_any_changed_byte_gives_an_answer_or_an_error():
    generator, outcomes = random.Random(0), set()
    for seed in list(tflite_fuzzing.seeds())[::5]:
        for _ in range(12):
            content = bytearray(seed)
            content[generator.randrange(len(content))] = generator.choice([0, 1, 2, 4, 127, 255])
            outcomes.add(tflite_fuzzing.check(bytes(content)))
    assert outcomes == {True, False}
