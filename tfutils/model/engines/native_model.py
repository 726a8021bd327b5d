"""A compiled model, and its place in the compile cache."""

import pickle
from dataclasses import dataclass, replace

from tfutils.jit import cache as compile_cache
from tfutils.jit.machine import host_target
from tfutils.model.interface import Interface
from tfutils.model.request import Request
from tfutils.native.abi import Program


@dataclass(frozen=True)
class NativeModel:
    """In the cache: a pickle of all but the constants, then those, so that loading does not copy them."""

    interface: Interface
    program: Program
    fault_messages: list[str]

    def store(self, key: str) -> None:
        constants = self.program.constants
        header = replace(self, program=replace(self.program, constants=b"")), len(constants)
        compile_cache.store(key, pickle.dumps(header) + constants)

    @classmethod
    def load(cls, key: str) -> NativeModel | None:
        if (entry := compile_cache.load(key)) is None:
            return None
        model, size = pickle.loads(entry)  # trusted as far as the machine code in it is
        return cls(
            model.interface,
            replace(model.program, constants=entry[len(entry) - size :]),
            model.fault_messages,
        )


def cache_key(request: Request, featurizer: str | bytes) -> str:
    specs = repr(
        (request.input_specs, request.output_specs, request.tags, request.signature, request.template)
    )
    sources = map(compile_cache.source_digest, compile_cache.MODEL_COMPILER)
    return compile_cache.cache_key(
        [request.files.digest, specs, featurizer, host_target().identity, *sources]
    )


def declared_featurizer_key(request: Request) -> str | None:
    """What tells this featurizer from others without tracing it; None if only a trace can."""
    if request.featurizer is None or request.template is None:
        return ""
    # A subclass that replaces process_batch is not described by the key that it inherits.
    kind = type(request.featurizer)
    owner = next(cls for cls in kind.__mro__ if {"cache_key", "process_batch"} & vars(cls).keys())
    key = request.featurizer.cache_key() if "cache_key" in vars(owner) else None
    return None if key is None else f"{kind.__qualname__} {compile_cache.source_digest('pipeline')} {key}"
