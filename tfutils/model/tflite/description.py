"""What a TFLite file has: signatures, tensors, and which inputs an output depends on."""

import re
from collections.abc import Collection, Iterable, Sequence

from tfutils.errors import ModelError
from tfutils.model.matching.signatures import DTYPES, Description, OutputSpecs, Signature, TensorInfo
from tfutils.model.request import Request
from tfutils.model.tflite.reading import Operator, Tensor, read_functions
from tfutils.native.traversal import postorder
from tfutils.specs import LoggedFeatureSpec, TensorSpec


class TFLiteDescription(Description):
    def __init__(self, request: Request) -> None:
        self.path, self.signature = request.files.path, None
        self.tags, self.tag_sets = [], []
        if request.tags not in (None, "serve", ("serve",)):
            raise ModelError(f"{self.path}: a TFLite model has no tags to choose among")
        functions = read_functions(self.path, request.files.tflite or b"")
        self.tensors: dict[str, Tensor] = {}  # the signatures', by `TensorInfo.tensor_name`
        self._names: dict[Tensor, tuple[str, int]] = {}
        self._producers = {
            tensor: operator for each in functions.values() for tensor, operator in each.producers.items()
        }
        # Where names repeat, the tensors of the usual signature keep theirs.
        for name in sorted(functions, key=lambda name: name not in ("action", "serving_default")):
            for tensor in (*functions[name].inputs.values(), *functions[name].outputs.values()):
                if tensor not in self._names:
                    self._name(tensor)
        self.signatures = {
            name: Signature(self._infos(function.inputs), self._infos(function.outputs))
            for name, function in functions.items()
        }

    def sources(self, fetched: Sequence[str], fed: Collection[str]) -> set[str]:
        reached = set(self.reached(fetched))
        return {name for name in fed if self.tensors[name] in reached}

    def reached(self, fetched: Iterable[str]) -> list[Tensor | Operator]:
        """All that these tensors are made from, each after what it needs."""

        def needs(item: Tensor | Operator) -> list[Tensor | Operator]:
            if isinstance(item, Operator):
                return [tensor for tensor in item.inputs if tensor]
            return [self._producers[item]] if item in self._producers else []

        return postorder([self.tensors[name] for name in fetched], needs)

    def saved_output_specs(self, request: Request) -> OutputSpecs:
        """Converting can rename the decision's tensor. LLVM then takes the first output, as is done here."""
        specs = super().saved_output_specs(request)
        if not specs or len(specs) > 1 or self._signatures_giving(specs[0]):
            return specs
        spec, name = specs[0].spec, specs[0].name
        if any(list(outputs) == [name] for outputs in self.signature_outputs.values()):
            return [LoggedFeatureSpec(TensorSpec(name, spec.dtype, spec.shape), name)]
        return specs

    def choose_signature(self, request: Request, outputs: OutputSpecs) -> None:
        super().choose_signature(request, outputs)
        self.signature = self.named_signature(self.signature)  # specs reach no tensor outside one

    def _name(self, tensor: Tensor) -> None:
        parts = re.fullmatch(r"(.+):([0-9]{1,6})", tensor.name)
        name, port = (parts[1], int(parts[2])) if parts else (tensor.name or "unnamed", 0)
        while f"{name}:{port}" in self.tensors:
            name += "_"
        self._names[tensor], self.tensors[f"{name}:{port}"] = (name, port), tensor

    def _infos(self, tensors: dict[str, Tensor]) -> list[TensorInfo]:
        return [
            TensorInfo(key, *self._names[each], DTYPES.get(each.type_name), each.shape, each.type_name)
            for key, each in tensors.items()
        ]
