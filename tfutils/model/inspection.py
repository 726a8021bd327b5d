"""What `tfutils inspect` says of a model, as plain data."""

import os
from typing import Any

from tfutils.errors import ModelError, SpecError, UnsupportedModelError
from tfutils.model.engines.choice import choose_engine
from tfutils.model.interface import Port
from tfutils.model.matching.ports import bare_problem, chosen_outputs
from tfutils.model.matching.signatures import TensorInfo, as_output
from tfutils.model.recall import describe, match_specs, may_pass, remembered
from tfutils.model.request import Request
from tfutils.specs import LoggedFeatureSpec, TensorSpec
from tfutils.specs.files import OUTPUT_SPEC_FILE


def inspect_model(
    path: str | os.PathLike[str], tags: str | None = None, signature: str | None = None
) -> dict[str, Any]:
    request = Request(path, tags=tags, signature=signature)
    return dict(remembered(request, ["inspection"], lambda: _report(request)))


def _report(request: Request) -> tuple[dict[str, Any], bool]:
    description = describe(request)
    if request.signature:
        description.named_signature(request.signature)
    has_output_spec = OUTPUT_SPEC_FILE in request.files
    report: dict[str, Any] = {
        "path": str(request.files.path),
        "format": "SavedModel" if request.files.tflite is None else "TFLite",
        "tag_sets": description.tag_sets,
        "tags": description.tags,
        "signatures": {
            name: {
                "inputs": list(map(_fields, signature.inputs)),
                "outputs": list(map(_fields, signature.outputs)),
                "unused_inputs": description.unused_inputs[name],
            }
            for name, signature in description.signatures.items()
        },
        "output_spec": None,
        "has_output_spec": has_output_spec,
    }
    is_lasting = True
    try:
        try:
            matched = match_specs(description, request, chosen_outputs(description, request))
            report["output_spec"] = {"agrees": True, "problem": None} if has_output_spec else None
        except (ModelError, SpecError) as error:
            if not has_output_spec or isinstance(error, UnsupportedModelError):
                raise
            report["output_spec"] = {"agrees": False, "problem": bare_problem(error, request)}
            is_lasting = not may_pass(error)
            # The signature's own outputs are then the way to a file that does agree.
            outputs = description.signatures[description.named_signature(request.signature)].outputs
            request = Request(
                request.files, None, map(_spec_of, map(as_output, outputs)), request.tags, request.signature
            )
            matched = match_specs(description, request, chosen_outputs(description, request))
        choice = choose_engine(request, "auto")
    except (ModelError, SpecError) as error:
        unusable = {"engine": None, "engine_reason": bare_problem(error, request)}
        report |= {"signature": None, "input_specs": None, "output_specs": None} | unusable
        return report, is_lasting and not may_pass(error)
    report |= {
        "signature": matched.description.signature,
        "input_specs": _spec_file(choice.interface.inputs),
        "output_specs": _spec_file(choice.interface.outputs),
        "engine": choice.name,
        "engine_reason": choice.reason,
    }
    return report, is_lasting


def _fields(info: TensorInfo) -> dict[str, Any]:
    return {
        "key": info.key,
        "name": info.name,
        "port": info.port,
        "type": info.type_name,
        "shape": info.shape,
    }


def _spec_of(output: TensorInfo) -> LoggedFeatureSpec:
    shape = [size or 1 for size in output.shape or ()]
    return LoggedFeatureSpec(TensorSpec(output.name, output.type_name, shape, output.port), output.key)


def _spec_file(ports: tuple[Port, ...]) -> list[dict[str, Any]] | None:
    return [port.logged_spec.to_dict() for port in ports] if all(port.is_static for port in ports) else None
