"""A model as an earlier job of the build left it, so that one with no log loads neither NumPy nor LLVM.

The first job to meet a model, or a compiler's header, goes the long way with every check. What comes of that
is kept in the compile cache as plain values.
"""

import marshal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tfutils.jit import cache
from tfutils.jit.machine import host_target
from tfutils.llvm.drivers import Driver
from tfutils.llvm.hosting.jobs import add_dependencies, run_job
from tfutils.llvm.hosting.protocol import Conversation
from tfutils.llvm.hosting.serving import Decide, Decider, answer, check_limits, say_what_changes, serving
from tfutils.llvm.process.lean_imports import starting_lean
from tfutils.model.folder import ModelFiles

if TYPE_CHECKING:
    from tfutils.model import ModelEvaluator
    from tfutils.native.deciding import StandaloneProgram

_PACKAGES = (*cache.MODEL_COMPILER, "llvm/hosting", "logging/formats/training_log")
_SETTINGS = ("decision", "growth_limit", "is_only_for_cxx")


class RememberedModel(Decider):
    """Use it only if it `stands_alone`; else use its `model`."""

    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        sources = map(cache.source_digest, _PACKAGES)
        self._key = cache.cache_key(["remembered", files.digest, host_target().identity, *sources])
        entry = cache.load(self._key)
        # Trusted as far as the machine code in it is.
        self._entry: dict[str, Any] = self._first_entry() if entry is None else marshal.loads(entry)
        self.stands_alone = bool(self._entry)
        if self.stands_alone:
            vars(self).update(self._entry["settings"], known_layouts=self._entry["layouts"])

    @cached_property
    def model(self) -> ModelEvaluator:
        with starting_lean():
            from tfutils.model import ModelEvaluator

            return ModelEvaluator(self._files)

    def launch(self, command: Driver, advisor: str | None, timeout: float | None, budget: int | None) -> int:
        """As `launcher.launch` does when there is no log."""
        check_limits(timeout, budget)
        chosen = self.advisor(advisor)
        self.check_language(command)

        def compile_one(part: Driver) -> None:
            say_what_changes(part, chosen)
            with serving(part, self, chosen, timeout=timeout, max_decisions=budget, capture=False) as running:
                _ = self._program  # while the compiler starts
                list(answer(running, self, record=False))
            add_dependencies(part, self._files.paths)

        return run_job([command], compile_one)

    def join(self, conversation: Conversation, recording: bool) -> Decide:
        line, layout = conversation.header_line, conversation.layout
        if (offsets := self._entry["offsets"].get(line)) is not None:
            return self._program.decider(
                layout[0], offsets, lambda record: self._long_way.join(conversation, False)(record)
            )
        decide = self._long_way.join(conversation, False)
        assert conversation.header is not None
        if (offsets := self.model.inputs.offsets_in(conversation.header.record_dtype)) is not None:
            self._entry["layouts"][line], self._entry["offsets"][line] = layout, offsets
            cache.store(self._key, marshal.dumps(self._entry))
        return decide

    @cached_property
    def _program(self) -> StandaloneProgram:
        from tfutils.native.deciding import StandaloneProgram

        return StandaloneProgram(*self._entry["program"])

    @cached_property
    def _long_way(self) -> Decider:
        model = self.model
        from tfutils.llvm.hosting.policies import as_decider

        return as_decider(model)

    def _first_entry(self) -> dict[str, Any]:
        model, decider = self.model, self._long_way
        if (program := model.program) is None or model.is_sampling or decider.needs_default:
            return {}
        sizes = model.inputs.record.nbytes, program.event_workspace_bytes
        entry = {
            "settings": {name: getattr(decider, name) for name in _SETTINGS},
            "program": (program.code, program.constants, *sizes),
            "layouts": {},
            "offsets": {},
        }
        cache.store(self._key, marshal.dumps(entry))  # its sources may all ask nothing
        return entry
