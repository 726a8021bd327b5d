"""Whether a folder's model.tflite, which LLVM loads, answers as its SavedModel, which tfutils loads."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfutils.errors import DataError, EvaluationError, ModelError, SpecError, UnsupportedModelError
from tfutils.model.evaluator import ModelEvaluator
from tfutils.model.folder import TFLITE_FILE, ModelFiles, load_files
from tfutils.model.request import Request
from tfutils.specs import TensorSpec, same_but_for_ones

Columns = dict[str, NDArray[Any]]
_EVENTS = 4096
_MAX_VALUES = 1 << 22  # in all the events
_ROUNDING_SHARE = 0.001  # of events, whose scores may lie within rounding of a tie
_TOLERANCE = 1e-3
_LIMITS = (2**16, 64, 4, 1)  # for a feature's values; one that is an index takes only the smaller ones


def twin_of(request: Request) -> ModelFiles | None:
    file = request.files.folder / TFLITE_FILE
    return load_files(file) if request.files.tflite is None and file.is_file() else None


def twin_problems(request: Request, twin: ModelFiles) -> list[str]:
    """Raises if the two cannot be compared."""
    # Without an option, an evaluator of a built-in model would itself run the twin.
    tags = request.tags or ("serve" if request.files.twin else None)
    with ModelEvaluator(request.files, tags=tags, signature=request.signature, seed=0) as saved:
        return list(_differences(saved, twin))


def _differences(saved: ModelEvaluator, files: ModelFiles) -> Iterator[str]:
    try:
        twin = ModelEvaluator(files, signature=saved.options["signature"], seed=0)
    except UnsupportedModelError:
        raise
    except (ModelError, SpecError) as error:
        if isinstance(error.__cause__, OSError):  # the machine's fault, not the file's
            raise
        cause = str(error).partition("\n")[0].removeprefix(f"{files.path}: ")
        yield f"{TFLITE_FILE} cannot be loaded: {cause}"
        return
    subject = f"{TFLITE_FILE} and the SavedModel disagree"
    if saved.is_sampling != twin.is_sampling:
        yield f"{subject}: only {TFLITE_FILE if twin.is_sampling else 'the SavedModel'} draws at random"
        return
    if saved.is_sampling:
        raise ModelError("both draw at random")
    columns, expected = _probe(saved)
    try:
        answers = twin.evaluate_batch(columns)
    except (DataError, EvaluationError) as error:
        yield f"{subject}: {TFLITE_FILE} does not take the same events: {error}"
        return
    if len(answers) == len(expected) == 1:
        answers = dict(zip(expected, answers.values(), strict=True))
    for name, wanted in expected.items():
        if (given := answers.get(name)) is None:
            yield f"{subject}: {TFLITE_FILE} has no output {name!r}"
        elif given.dtype != wanted.dtype or not same_but_for_ones(given.shape, wanted.shape):
            forms = (f"{each.dtype} {list(each.shape[1:])}" for each in (given, wanted))
            yield f"{subject}: {name!r} is {' against '.join(forms)}"
        elif (count := _differing_events(given, wanted)) > _ROUNDING_SHARE * len(wanted):
            yield f"{subject} on {name!r} for {count:,} of {len(wanted):,} random events; convert it again"


def _probe(model: ModelEvaluator) -> tuple[Columns, Columns]:
    """Random events, as varied as the model takes without failing, and its answers."""
    specs = {logged.name: logged.spec for logged in model.feature_specs}
    if any(spec.dtype.hasobject for spec in specs.values()):
        raise ModelError("it takes strings")
    size = sum(int(np.prod(spec.shape)) for spec in specs.values())
    count = min(_EVENTS, max(16, _MAX_VALUES // max(size, 1)))
    generator = np.random.default_rng(0)
    scales = generator.random(count)  # some events are small in every feature, and some large

    def drawn(limit: int) -> Columns:
        return {name: _values(generator, spec, scales, limit) for name, spec in specs.items()}

    def answers(columns: Columns) -> Columns:
        with copy.copy(model) as fresh:  # one that has failed stays invalid
            return fresh.evaluate_batch(columns or {"events": scales})

    def takes(columns: Columns) -> bool:
        try:
            answers(columns)
        except EvaluationError:
            return False
        return True

    columns = drawn(_LIMITS[0])
    if not takes(columns):
        choices = [columns, *map(drawn, _LIMITS[1:])]
        columns = dict(choices[-1])
        answers(columns)
        for name in model.needed_inputs:
            columns[name] = next(each[name] for each in choices if takes(columns | {name: each[name]}))
    return columns or {"events": scales}, answers(columns)


def _values(
    generator: np.random.Generator, spec: TensorSpec, scales: NDArray[Any], limit: int
) -> NDArray[Any]:
    shape = (len(scales), *spec.shape)
    if spec.dtype.kind == "b":
        return generator.random(shape) < 0.5
    scales = scales.reshape(-1, *[1] * len(spec.shape))
    if spec.dtype.kind != "f":
        limit = min(limit, np.iinfo(spec.dtype).max)
    values = (limit + 1.0) ** (generator.random(shape) * scales) - 1
    if spec.dtype.kind == "f":  # LLVM scales most of its float features to [0, 1]
        values = np.where(scales < 0.5, generator.random(shape), values)
    else:
        values = np.rint(values)
    is_negative = (generator.random(shape) < 0.05) & (limit == _LIMITS[0]) & (spec.dtype.kind != "u")
    return np.array(np.where(is_negative, -values, values), spec.dtype)


def _differing_events(given: NDArray[Any], wanted: NDArray[Any]) -> int:
    given, wanted = given.reshape(len(given), -1), wanted.reshape(len(wanted), -1)
    if wanted.dtype.kind != "f":
        return int((given != wanted).any(1).sum())
    finite = np.abs(wanted[np.isfinite(wanted)])
    slack = _TOLERANCE * float(np.median(finite)) if finite.size else 0.0
    return int((~np.isclose(given, wanted, _TOLERANCE, slack, equal_nan=True)).any(1).sum())
