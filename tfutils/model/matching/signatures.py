"""What a model takes and gives, and the choice among its signatures."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tfutils.errors import ModelError, suggest
from tfutils.model.interface import Interface
from tfutils.model.matching.copies import copy_of
from tfutils.model.request import Request
from tfutils.model.shapes import Shape, shape_text
from tfutils.specs import ELEMENT_TYPES, LoggedFeatureSpec, load_output_specs, type_name
from tfutils.specs.files import OUTPUT_SPEC_FILE

_DEFAULT_SIGNATURES = ("serving_default", "action")
TIME_STEP_FIELDS = {"discount", "reward", "step_type"}
# By the names that both formats use.
DTYPES = {type_name(each) if each.hasobject else each.name: each for each in ELEMENT_TYPES.values()}

OutputSpecs = Sequence[LoggedFeatureSpec] | None


@dataclass(frozen=True)
class TensorInfo:
    """A graph tensor. `key` is its name in the signature, if any; `dtype` is None if no spec has it."""

    key: str | None
    name: str
    port: int
    dtype: np.dtype[Any] | None
    shape: Shape
    graph_type: str

    @property
    def tensor_name(self) -> str:
        return f"{self.name}:{self.port}"

    @property
    def type_name(self) -> str:
        return self.graph_type if self.dtype is None else type_name(self.dtype)

    def __str__(self) -> str:
        label = f"{self.key} = " if self.key else ""
        return f"{label}{self.tensor_name} {self.type_name} {shape_text(self.shape)}"


@dataclass(frozen=True)
class Signature:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


class Description:
    """A model of any format, seen through one signature (or none, if specs name all the tensors)."""

    path: Path
    tags: list[str]
    tag_sets: list[list[str]]
    signature: str | None
    signatures: dict[str, Signature]

    def sources(self, fetched: Sequence[str], fed: Collection[str]) -> set[str]:
        """The names of the inputs that the fetched tensors depend on."""
        raise NotImplementedError

    def check_weights(self) -> None:
        """Raises a `ModelError` if they are still to be loaded, and cannot be."""

    def needs_op_library(self) -> bool:
        """Whether it can be read only in a process that has loaded somebody's own ops."""
        return False

    @cached_property
    def signature_outputs(self) -> dict[str, dict[str, str]]:
        """For each signature, its outputs' tensor names by key."""
        return {
            name: {str(info.key): info.tensor_name for info in signature.outputs}
            for name, signature in self.signatures.items()
        }

    @cached_property
    def unused_inputs(self) -> dict[str, list[str | None]]:
        """For each signature, the keys of the inputs that none of its outputs depends on."""

        def unused(signature: Signature) -> list[str | None]:
            fed = [info.tensor_name for info in signature.inputs]
            sources = self.sources([info.tensor_name for info in signature.outputs], fed)
            return [info.key for info in signature.inputs if info.tensor_name not in sources]

        return {name: unused(signature) for name, signature in self.signatures.items()}

    # A format whose specs may name tensors outside the signature has its own forms of the next three.
    @property
    def op_names(self) -> list[str]:
        return []

    def op_outputs(self, name: str) -> list[Any]:
        return []

    def tensor(self, name: str, port: int, key: str | None = None) -> TensorInfo | None:
        return None

    @property
    def inputs(self) -> list[TensorInfo]:
        return self.signatures[self.signature].inputs if self.signature else []

    @property
    def outputs(self) -> list[TensorInfo]:
        return self.signatures[self.signature].outputs if self.signature else []

    @property
    def reserved_inputs(self) -> list[str]:
        """The keys of a TF-Agents policy's discount, reward and step_type, which LLVM leaves at zero."""
        keys = [info.key for info in self.inputs if info.key and "observation/" not in info.key]
        found = {key: key.rpartition("/")[2] for key in keys if key.rpartition("/")[2] in TIME_STEP_FIELDS}
        return list(found) if set(found.values()) == TIME_STEP_FIELDS else []

    def saved_output_specs(self, request: Request) -> OutputSpecs:
        """The entries of output_spec.json, unless they are for another signature than the one asked for."""
        if OUTPUT_SPEC_FILE not in request.files:
            return None
        with copy_of(request.files, [OUTPUT_SPEC_FILE]) as copy:
            specs = load_output_specs(copy)
        owners = self._signatures_giving(specs[0])
        return None if request.signature and owners and request.signature not in owners else specs

    def choose_signature(self, request: Request, outputs: OutputSpecs) -> None:
        if request.signature is None and outputs:
            default, owners = self._default_signature(), self._signatures_giving(outputs[0])
            if default not in owners and len(owners) == 1:
                self.signature = owners[0]
                return
            if default is None and request.input_specs is not None and request.template is None:
                self.signature = None
                return
        self.signature = self.named_signature(request.signature)

    def named_signature(self, wanted: str | None) -> str:
        names = list(self.signature_outputs)
        if wanted is not None and wanted not in names:
            raise ModelError(f"{self.path}: there is no signature {wanted!r}. {suggest(wanted, names)}")
        if chosen := wanted or self._default_signature():
            return chosen
        if names:
            raise ModelError(f"{self.path}: choose one of its signatures: {', '.join(names)}")
        raise ModelError(f"{self.path} has no signature, so its inputs and outputs need specs")

    def _default_signature(self) -> str | None:
        outputs = self.signature_outputs
        with_outputs = [name for name in outputs if outputs[name]]
        usual = [name for name in _DEFAULT_SIGNATURES if name in outputs]
        return usual[0] if usual else with_outputs[0] if len(with_outputs) == 1 else None

    def _signatures_giving(self, output: LoggedFeatureSpec) -> list[str]:
        return [
            name
            for name, outputs in self.signature_outputs.items()
            for key, tensor_name in outputs.items()
            if key == output.spec.name or tensor_name == f"{output.spec.name}:{output.spec.port}"
        ]


class Matched(Protocol):
    """A model whose specs have been found among its tensors."""

    @property
    def description(self) -> Description: ...

    @property
    def interface(self) -> Interface: ...


def as_output(info: TensorInfo) -> TensorInfo:
    """No spec has 16-bit floats, but a float holds each of them exactly."""
    return replace(info, dtype=np.dtype(np.float32)) if info.graph_type in ("float16", "bfloat16") else info
