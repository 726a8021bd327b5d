"""What LLVM's own loaders ask of a policy, beyond what it takes to host a compiler with it."""

from collections.abc import Iterator

from tfutils.model.contracts.contract import Contract
from tfutils.model.folder import TFLITE_FILE
from tfutils.model.matching.signatures import TIME_STEP_FIELDS, Matched
from tfutils.model.request import Request


def loader_obstacles(matched: Matched, request: Request, contract: Contract) -> Iterator[str]:
    if request.template is not None:  # the inputs are then the featurizer's, not the model's
        yield "LLVM runs no featurizer, so its steps would have to be part of the model"
        return
    description = matched.description
    supplied = {spec.name for spec in contract.features or ()} | TIME_STEP_FIELDS
    if others := [t.name for t in description.inputs if t.name not in {f"action_{n}" for n in supplied}]:
        yield f"a TFLite build supplies only its own features, as action_<feature>, and not {_some(others)}"
    if request.files.tflite is not None:
        if request.files.path.name != TFLITE_FILE:
            yield f"a TFLite build reads the file {TFLITE_FILE}, and not {request.files.path.name}"
        return  # an ahead-of-time build takes only a SavedModel
    if (description.tags, description.signature) != (["serve"], "action"):
        yield "an ahead-of-time build takes the signature 'action' of the graph with the one tag 'serve'"
    needed = {port.tensor_name for port in matched.interface.inputs if port.is_needed}
    if others := [
        str(t.key) for t in description.inputs if t.tensor_name in needed and t.key not in supplied
    ]:
        yield f"an ahead-of-time build fills inputs by the features' bare names, and not {_some(others)}"
    decision = matched.interface.outputs[0]
    if (decision.name, decision.tensor_name) not in {(t.key, t.tensor_name) for t in description.outputs}:
        yield f"an ahead-of-time build takes the decision from the signature's output {decision.name!r}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" or {len(names) - 3} more" if len(names) > 3 else "")
