"""Turns a Keras model or a TensorFlow function into a policy that tfutils and LLVM itself can load."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tfutils.errors import SpecError, checked_path
from tfutils.learning.exporting.agreement import check_agreement, own_outputs
from tfutils.learning.exporting.conversion import saved_model_bytes, tflite_bytes
from tfutils.learning.exporting.events import events_to_check
from tfutils.learning.exporting.own_model import OwnModel
from tfutils.learning.exporting.staging import staged_model
from tfutils.model.folder import TFLITE_FILE
from tfutils.specs import LoggedFeatureSpec, TensorSpec
from tfutils.specs.files import OUTPUT_SPEC_FILE


def export_policy(
    model: Callable[[Any], Any],
    folder: str | os.PathLike[str],
    features: Iterable[str | TensorSpec] | None = None,
    advisor: str = "inliner",
    *,
    inputs: str | None = None,
    output: str | None = None,
    overwrite: bool = False,
    check_on: Any = None,
    spec_extras: Mapping[str, Any] | None = None,
) -> Path:
    """Writes a SavedModel, `output_spec.json` and `model.tflite`, once they decide as `model` does.

    `inputs` says what `model` takes: "named", a dict of the `features` in LLVM's own types, or "matrix",
    their values as float32 along the last axis. `output` says what it gives: "probability", "logits" or
    "decision" for the inliner, "scores" or "decision" for eviction, and "priority" for priorities.

    `check_on` is a log's path, episodes or columns, and by default generated events. `spec_extras` are more
    keys for the decision's entry in `output_spec.json`. `overwrite` replaces a model, and no other file.
    """
    target = Path(checked_path(folder))
    own = OwnModel(model, features, advisor, inputs, output)
    output_spec = _output_spec(own.decision, spec_extras or {})
    events = events_to_check(own.features, check_on)
    with staged_model(target, overwrite) as staged:
        expected = own_outputs(own, events)
        (staged / "saved_model.pb").write_bytes(saved_model_bytes(own))
        (staged / OUTPUT_SPEC_FILE).write_text(output_spec)
        tflite = tflite_bytes(staged)
        check_agreement(own, events, expected, staged, tflite)
        (staged / TFLITE_FILE).write_bytes(tflite)
    return target


def _output_spec(decision: TensorSpec, extras: Mapping[str, Any]) -> str:
    entry = LoggedFeatureSpec(decision).to_dict()
    try:
        return json.dumps([dict(**entry, **extras)], indent=2, allow_nan=False) + "\n"
    except (TypeError, ValueError) as error:
        raise SpecError(f"spec_extras must be JSON, with keys other than {list(entry)}: {error}") from None
