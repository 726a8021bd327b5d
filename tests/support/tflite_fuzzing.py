"""What must hold for any bytes that are called a TFLite file: an answer, or an error of tfutils."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from tflite_cases import CASES, RANDOM_CASES
from tflite_models import one_op, packed, table

from tfutils import ModelEvaluator
from tfutils.errors import TFUtilsError
from tfutils.model.engines.tflite_front_end import TFLiteFrontEnd
from tfutils.model.folder import ModelFiles
from tfutils.model.request import Request

_MAX_RUN_SIZE = 1 << 16  # a larger tensor is legal, but slow
_run = set()


def seeds():
    for number, case in enumerate(CASES + RANDOM_CASES):
        model, _ = one_op(*case)
        graph = model.subgraphs[0]
        if number % 2:
            sides = {
                side: [
                    table("TensorMap", name=f"key{index}", tensorIndex=index)
                    for index in getattr(graph, side)
                ]
                for side in ("inputs", "outputs")
            }
            model.signatureDefs = [table("SignatureDef", signatureKey="action", **sides)]
        yield packed(model)


def check(content):
    """Returns whether the bytes are a model. Each new form of graph is also compiled and run."""
    files = ModelFiles(Path("fuzzed"), {"model.tflite": content}, hashlib.sha256(content).hexdigest())
    try:
        graph, _ = TFLiteFrontEnd(Request(files)).lower()
    except TFUtilsError:
        return False
    nodes = graph.nodes()
    form = tuple((type(node), getattr(node, "op", None), node.dtype, node.shape) for node in nodes)
    if form not in _run and max(graph.input_record.itemsize, *(node.size for node in nodes)) <= _MAX_RUN_SIZE:
        _run.add(form)
        with suppress(TFUtilsError), ModelEvaluator(files) as model:
            model.evaluate()
            model.evaluate_batch(
                {each.name: np.ones((7, *each.spec.shape), each.spec.dtype) for each in model.input_specs}
            )
    return True
