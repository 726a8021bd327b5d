"""A model that travels with its files, so that a worker needs no shared folder."""

import os
import threading
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfutils.jit.cache import cache_key
from tfutils.llvm.process.supervisor import Supervisor

if TYPE_CHECKING:
    from tfutils.model import ModelEvaluator

_KEPT_MODELS = 16  # by each thread
_thread = threading.local()


@dataclass(frozen=True)
class PackedModel:
    files: dict[str, bytes] = field(repr=False)
    options: dict[str, Any]
    digest: str
    is_sampling: bool
    ticket: bytes = field(default_factory=lambda: os.urandom(16))  # the same in every copy

    @classmethod
    def of(cls, model: "ModelEvaluator") -> "PackedModel":
        from tfutils.model.folder import model_files

        files = {str(file.relative_to(model.path)): file.read_bytes() for file in model_files(model.path)}
        return cls(files, model.options, cache_key([*files, *files.values()]), model.is_sampling)

    def unpacked(self) -> "ModelEvaluator":
        """This thread's evaluator. One that has failed is replaced, or it would fail the next module too."""
        kept: dict[bytes, _Unpacked] = _thread.__dict__.setdefault("models", {})
        if self.ticket not in kept or not kept[self.ticket].model.is_valid:
            kept[self.ticket] = _Unpacked(self)
            if len(kept) > _KEPT_MODELS:
                del kept[next(iter(kept))]
        return kept[self.ticket].model


class _Unpacked:
    """The files last as long as this object, and at most as long as the process."""

    def __init__(self, packed: PackedModel) -> None:
        from tfutils.model import ModelEvaluator

        scratch = Supervisor()
        weakref.finalize(self, scratch.close)
        for name, content in packed.files.items():
            Path(scratch.folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch.folder, name).write_bytes(content)
        self.model = ModelEvaluator(scratch.folder, **packed.options)
