"""Checks that a model gives what its caller says, and that its exports decide as it does."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import ModelError
from tfutils.learning.exporting.conversion import input_name, quietly
from tfutils.learning.exporting.events import Events
from tfutils.learning.exporting.own_model import MASK, OwnModel
from tfutils.model import ModelEvaluator
from tfutils.model.folder import TFLITE_FILE
from tfutils.notices import say_once
from tfutils.quiet_tensorflow import import_tensorflow

_ROUNDING = 1e-4  # of an output's size: runtimes add in different orders


def own_outputs(own: OwnModel, events: Events) -> NDArray[np.float32]:
    tf = import_tensorflow()
    outputs: NDArray[np.float32] = own.outputs({name: tf.constant(c) for name, c in events.items()}).numpy()
    numbers = outputs[np.isfinite(outputs)]
    if not numbers.size:
        raise ModelError("the model gives only NaN or infinity; did its training diverge?")
    is_fraction = (numbers >= 0) & (numbers <= 1 + _ROUNDING)
    if own.output == "probability" and not is_fraction.all():
        raise ModelError(f'the model gives {numbers[~is_fraction][0]:g}, no probability; is output "logits"?')
    if own.output == "logits" and outputs.shape[1] == 1 and is_fraction.all():
        say_once('the model\'s logits all lie between 0 and 1, where they inline; is output "probability"?')
    if own.output == "decision":
        allowed = events[MASK] == 1 if MASK in events else np.ones((len(outputs), 2), bool)
        is_legal = ((outputs == np.arange(allowed.shape[1])) & allowed).any(axis=1)
        if not is_legal.all():
            event = is_legal.argmin()
            raise ModelError(
                f"the model gives {outputs[event, 0]:g}, but output is 'decision', and only "
                f"{np.flatnonzero(allowed[event]).tolist()} are allowed for that event"
            )
    return outputs


def check_agreement(
    own: OwnModel, events: Events, outputs: NDArray[np.float32], saved_model: Path, tflite: bytes
) -> None:
    with quietly():
        model = ModelEvaluator(saved_model)
    with model:
        _compare(
            own, events, outputs, model.evaluate_batch(events)[own.decision.name].ravel(), "the SavedModel"
        )
        if model.engine != "native":
            say_once(f"the policy will run on TensorFlow, which is much slower: {model.engine_reason}")
    _compare(own, events, outputs, _tflite_decisions(own, events, tflite), TFLITE_FILE)


def _compare(
    own: OwnModel, events: Events, outputs: NDArray[np.float32], decisions: NDArray[Any], subject: str
) -> None:
    expected = own.decide(outputs, events).numpy()
    sizes = np.abs(np.nan_to_num(outputs, posinf=0, neginf=0), dtype=float)
    slack = _ROUNDING * np.maximum(sizes.max(axis=1), np.median(sizes))
    agrees = decisions == expected
    if own.output == "priority":
        agrees |= np.abs(decisions - expected) <= slack
    elif (merits := own.merits(outputs, events)) is not None:
        merits, rows = np.asarray(merits, float), np.arange(len(outputs))
        with np.errstate(invalid="ignore"):
            agrees |= merits[rows, expected] - merits[rows, decisions] <= slack  # all but a tie
    if not agrees.all():
        event = agrees.argmin()
        hint = "Does the model mix the events of a batch, or compute with NaN?"
        if odd := [name for name, column in events.items() if not np.isfinite(column[event]).all()]:
            hint = (
                f"That event has infinity or NaN in {', '.join(odd)}, which runtimes treat differently. "
                "Begin the model with keras.ops.where(abs(x) < 1e30, x, 0), or as you cleaned its data"
            )
        raise ModelError(
            f"{subject} disagrees with the model on {np.sum(~agrees):,} of {len(agrees):,} events: on the "
            f"first, it gives {decisions[event]:g} for {expected[event]:g}. Nothing was written. {hint}"
        )


def _tflite_decisions(own: OwnModel, events: Events, tflite: bytes) -> NDArray[Any]:
    """Finds the tensors by name and fills their bytes, as LLVM does."""
    lite = import_tensorflow().lite
    try:
        with quietly(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that LiteRT is to replace this interpreter
            kernels = lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            interpreter = lite.Interpreter(model_content=tflite, experimental_op_resolver_type=kernels)
            interpreter.allocate_tensors()
        columns = {f"{input_name(name)}:0": column for name, column in events.items()}
        fed = [(interpreter.tensor(t["index"]), columns[t["name"]]) for t in interpreter.get_input_details()]
        answer = {t["name"]: t["index"] for t in interpreter.get_output_details()}[f"{own.decision.name}:0"]
        decisions = np.empty(len(next(iter(events.values()))), own.decision.dtype)
        for event in range(len(decisions)):
            for tensor, column in fed:
                tensor()[0] = column[event]
            interpreter.invoke()
            decisions[event] = interpreter.get_tensor(answer).item()
    except (KeyError, RuntimeError, ValueError) as error:
        raise ModelError(f"{TFLITE_FILE} would fail inside LLVM: {error!r}") from None
    return decisions
