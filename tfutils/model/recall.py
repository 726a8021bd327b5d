"""Answers questions about a model from the compile cache, so that they need not wait for TensorFlow."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any

from tfutils.jit import cache
from tfutils.model import formats
from tfutils.model.engines.native_model import NativeModel, cache_key, declared_featurizer_key
from tfutils.model.matching.outline import Outline
from tfutils.model.matching.ports import Attempt
from tfutils.model.matching.signatures import Description, Matched, OutputSpecs
from tfutils.model.request import Request


def remembered(request: Request, question: Iterable[str], work: Callable[[], tuple[Any, bool]]) -> Any:
    """`work` gives JSON's kind of data, and whether the model and the question alone decide it."""
    model_key = _model_key(request)
    key = model_key and cache.cache_key(
        [*question, str(request.files.path), model_key, _tensorflow_version()]
    )
    if key and (entry := cache.load(key)) is not None:
        return json.loads(bytes(entry))
    answer, is_lasting = work()
    text = json.dumps(answer)
    if key and is_lasting:
        cache.store(key, text.encode())
    return json.loads(text)


def may_pass(error: BaseException) -> bool:
    """What TensorFlow or the system refused, for want of memory, disk or an op, may work another time."""
    return error.__cause__ is not None


def describe(request: Request) -> Description:
    key = _model_key(request)
    model = NativeModel.load(key) if key else None
    return Outline(model.interface, request.files.path) if model else formats.describe(request)


def match_specs(
    description: Description, request: Request, specs: OutputSpecs, attempt: Attempt = nullcontext
) -> Matched:
    if isinstance(description, Outline):
        return description
    return formats.match_specs(description, request, specs, attempt)


def _model_key(request: Request) -> str | None:
    """None for a featurizer that only a trace can tell from another."""
    featurizer = declared_featurizer_key(request)
    return None if featurizer is None else cache_key(request, featurizer)


def _tensorflow_version() -> str:
    """When it was installed, which is known without importing it."""
    spec = find_spec("tensorflow")
    return str(spec and spec.origin and os.stat(spec.origin).st_mtime_ns)
