"""What `tfutils inspect` says of a model, as plain data. A second look is cached, and needs no TensorFlow."""

import json
import os
from typing import Any

from tfutils.errors import ModelError, SpecError, UnsupportedModelError
from tfutils.jit import cache
from tfutils.model.engines.choice import choose_engine
from tfutils.model.engines.native_model import cache_key
from tfutils.model.formats import describe, match_specs
from tfutils.model.interface import Port
from tfutils.model.matching.ports import bare_problem, chosen_outputs
from tfutils.model.matching.signatures import Description, Signature, TensorInfo, as_output
from tfutils.model.request import Request
from tfutils.specs import LoggedFeatureSpec, TensorSpec
from tfutils.specs.files import OUTPUT_SPEC_FILE


def inspect_model(
    path: str | os.PathLike[str], tags: str | None = None, signature: str | None = None
) -> dict[str, Any]:
    request = Request(path, tags=tags, signature=signature)
    key = cache.cache_key(["inspection", str(request.files.path), cache_key(request, "")])
    if (entry := cache.load(key)) is None:
        entry = memoryview(json.dumps(_report(request)).encode())
        cache.store(key, bytes(entry))
    return dict(json.loads(bytes(entry)))


def _report(request: Request) -> dict[str, Any]:
    description = describe(request)
    if request.signature:
        description.named_signature(request.signature)
    has_output_spec = OUTPUT_SPEC_FILE in request.files
    report: dict[str, Any] = {
        "path": str(request.files.path),
        "format": "SavedModel" if request.files.tflite is None else "TFLite",
        "tag_sets": description.tag_sets,
        "tags": description.tags,
        "signatures": {name: _signature(description, each) for name, each in description.signatures.items()},
        "output_spec": None,
        "has_output_spec": has_output_spec,
    }
    try:
        try:
            matched = match_specs(description, request, chosen_outputs(description, request))
            report["output_spec"] = {"agrees": True, "problem": None} if has_output_spec else None
        except (ModelError, SpecError) as error:
            if not has_output_spec or isinstance(error, UnsupportedModelError):
                raise
            report["output_spec"] = {"agrees": False, "problem": bare_problem(error, request)}
            # The signature's own outputs are then the way to a file that does agree.
            outputs = description.signatures[description.named_signature(request.signature)].outputs
            request = Request(
                request.files, None, map(_spec_of, map(as_output, outputs)), request.tags, request.signature
            )
            matched = match_specs(description, request, chosen_outputs(description, request))
        choice = choose_engine(request, "auto")
    except (ModelError, SpecError) as error:
        unusable = {"engine": None, "engine_reason": bare_problem(error, request)}
        return report | {"signature": None, "input_specs": None, "output_specs": None} | unusable
    return report | {
        "signature": matched.description.signature,
        "input_specs": _spec_file(choice.interface.inputs),
        "output_specs": _spec_file(choice.interface.outputs),
        "engine": choice.name,
        "engine_reason": choice.reason,
    }


def _signature(description: Description, signature: Signature) -> dict[str, Any]:
    def listed(tensors: list[TensorInfo]) -> list[dict[str, Any]]:
        return [
            {
                "key": each.key,
                "name": each.name,
                "port": each.port,
                "type": each.type_name,
                "shape": each.shape,
            }
            for each in tensors
        ]

    fed = [each.tensor_name for each in signature.inputs]
    sources = description.sources([each.tensor_name for each in signature.outputs], fed)
    return {
        "inputs": listed(signature.inputs),
        "outputs": listed(signature.outputs),
        "unused_inputs": [each.key for each in signature.inputs if each.tensor_name not in sources],
    }


def _spec_of(output: TensorInfo) -> LoggedFeatureSpec:
    shape = [size or 1 for size in output.shape or ()]
    return LoggedFeatureSpec(TensorSpec(output.name, output.type_name, shape, output.port), output.key)


def _spec_file(ports: tuple[Port, ...]) -> list[dict[str, Any]] | None:
    return [port.logged_spec.to_dict() for port in ports] if all(port.is_static for port in ports) else None
