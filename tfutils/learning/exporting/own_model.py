"""The caller's model, between LLVM's features and a reply that LLVM can take."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tfutils.errors import ModelError, SpecError, TFUtilsError, checked_iterable, suggest
from tfutils.llvm.hosting.advisors import DEFAULT_FEATURE, advisor_named
from tfutils.model.contracts.contract import load_contract
from tfutils.quiet_tensorflow import import_tensorflow
from tfutils.specs import TensorSpec

MASK = "mask"

_INPUTS = {"named": "a dict of the features", "matrix": "one float32 tensor, with a column for each feature"}
_OUTPUTS = {
    "inliner": {
        "probability": "of inlining, or of each choice",
        "logits": "one for inlining, or one for each choice",
        "decision": "0 or 1",
    },
    "eviction": {
        "scores": "one for each candidate; the best that the mask allows is evicted",
        "decision": "the candidate's index",
    },
    "priority": {"priority": "the number itself"},
}
# Finite, because runtimes disagree about the largest of several infinities.
_WORST_ALLOWED, _MASKED = -1e38, -2e38


class OwnModel:
    def __init__(
        self,
        model: Callable[[Any], Any],
        features: Iterable[str | TensorSpec] | None,
        advisor: str,
        inputs: str | None,
        output: str | None,
    ) -> None:
        if not callable(model):
            raise SpecError(
                f"the model must be a Keras model or a TensorFlow function, not {model!r:.80}. "
                "Any other can drive a compiler as a Python policy: --model FILE.py:FUNCTION"
            )
        self._model, self.advisor = model, advisor_named(advisor)
        self._inputs = _chosen("inputs", inputs, _INPUTS, "takes")
        self.output = _chosen("output", output, _OUTPUTS[advisor], f"gives the {advisor} advisor")
        if features is None and inputs == "matrix":
            raise SpecError("a matrix needs `features`: the names of its columns, in order")
        sent = {spec.name: spec for spec in load_contract(advisor).features or ()}
        self._listed = _feature_specs(sent if features is None else features, sent)
        self.features = dict(self._listed)  # the policy's inputs
        if MASK in sent:
            self.features.setdefault(MASK, sent[MASK])
        self.decision = TensorSpec(self.advisor.decision, self.advisor.reply_type, [1])

    def outputs(self, columns: Mapping[str, Any]) -> Any:
        """What the model gives, as `[events, numbers]`."""
        tf = import_tensorflow()
        listed = {name: columns[name] for name in self._listed}
        try:
            given = tf.nest.flatten(self._model(listed if self._inputs == "named" else self._matrix(listed)))
            tensors = [tf.convert_to_tensor(value) for value in given]
        except TFUtilsError:
            raise
        except Exception as error:
            how = "on" if tf.executing_eagerly() else "to become a graph, as only TensorFlow's ops can, on"
            raise ModelError(
                f"the model failed {how} {_INPUTS[self._inputs]}: {type(error).__name__}: {error}"
            ) from error
        if len(tensors) != 1:
            raise ModelError(f"the model gives {len(tensors)} tensors; wrap it in a function that picks one")
        events, shape = next(iter(listed.values())).shape[0], tensors[0].shape
        if not shape.is_fully_defined():  # a graph may not know what a call has shown
            shape = tf.TensorShape([events, self._width])
        self._width: int = shape[1:].num_elements() if shape.rank else 0
        if shape[:1] != [events] or self._width not in self._allowed_widths():
            allowed = " or ".join(f"[{events}, {width}]" for width in self._allowed_widths())
            raise ModelError(
                f"the model gives shape {shape.as_list()} for {events} events, "
                f"but output={self.output!r} needs {allowed}"
            )
        return tf.cast(tf.reshape(tensors[0], [events, self._width]), tf.float32)

    def merits(self, outputs: Any, columns: Mapping[str, Any]) -> Any:
        """A number for each choice, of which the first largest is taken. None if the model itself decides."""
        tf = import_tensorflow()
        if self.output == "scores":
            return tf.where(tf.equal(columns[MASK], 1), _at_least(outputs, _WORST_ALLOWED), _MASKED)
        if self.output in ("decision", "priority"):
            return None
        if outputs.shape[1] == 2:
            return outputs
        threshold = np.full(outputs.shape, 0.5 if self.output == "probability" else 0, np.float32)
        return tf.concat([threshold, outputs], axis=1)

    def decide(self, outputs: Any, columns: Mapping[str, Any]) -> Any:
        tf = import_tensorflow()
        if self.output == "priority":
            highest = np.nextafter(np.float32(self.advisor.reply_limit), np.float32(0))
            return tf.minimum(_at_least(tf.reshape(outputs, [-1]), 0.0), highest)
        if self.output == "decision":
            return tf.cast(tf.reshape(outputs, [-1]), tf.int64)
        merits = self.merits(outputs, columns)
        if self.output == "scores":
            return tf.argmax(merits, axis=1)
        return tf.cast(merits[:, 1] > merits[:, 0], tf.int64)  # unlike argmax, the same everywhere for NaN

    def _allowed_widths(self) -> tuple[int, ...]:
        if self.output == "scores":
            return (self.features[MASK].element_count,)
        return (1, 2) if self.output in ("probability", "logits") else (1,)

    def _matrix(self, columns: Mapping[str, Any]) -> Any:
        """`[events, features]`, or for eviction `[events, candidates, features]`."""
        tf = import_tensorflow()
        rows = self.features[MASK].shape[1:] if MASK in self.features else ()
        parts = []
        for column in columns.values():
            part = tf.cast(column, tf.float32)
            if rows and part.shape.rank == 1:  # one number for all the candidates
                parts.append(tf.tile(tf.reshape(part, [-1, 1, 1]), [1, *rows, 1]))
            else:
                parts.append(tf.reshape(part, [part.shape[0], *rows, -1]))
        return tf.concat(parts, axis=-1)


def _at_least(values: Any, lowest: float) -> Any:
    """NaN becomes `lowest` too."""
    return import_tensorflow().where(values > lowest, values, lowest)


def _chosen(option: str, given: object, meanings: Mapping[str, str], verb: str) -> str:
    if not isinstance(given, str) or given not in meanings:
        allowed = ", ".join(f"{name!r} ({meaning})" for name, meaning in meanings.items())
        raise SpecError(f"{option} is {given!r:.80}; say what the model {verb}: {allowed}")
    return given


def _feature_specs(
    features: Iterable[str | TensorSpec], sent: Mapping[str, TensorSpec]
) -> dict[str, TensorSpec]:
    if isinstance(features, set | frozenset):
        raise SpecError("features is a set, which has no order; give a list")
    specs: dict[str, TensorSpec] = {}
    for feature in checked_iterable(features, "features"):
        name = feature.name if isinstance(feature, TensorSpec) else feature
        if name == DEFAULT_FEATURE:
            raise SpecError(f"{name!r} cannot be a feature: LLVM does not give it to a model that it loads")
        if not isinstance(feature, TensorSpec) and not (isinstance(name, str) and name in sent):
            raise SpecError(f"LLVM sends this advisor no feature {name!r:.80}. {suggest(name, sent)}")
        if name in specs:
            raise SpecError(f"features lists {name!r} more than once")
        spec = feature if isinstance(feature, TensorSpec) else sent[name]
        shape = spec.shape if spec.shape[:1] == (1,) else (1, *spec.shape)  # the first axis is the events'
        specs[str(name)] = TensorSpec(str(name), spec.dtype, shape)
    if not specs:
        raise SpecError("features is empty; a policy needs at least one")
    return specs
