"""Grafts a featurizer's numerical stage onto a model's graph, so that both engines see one model."""

from collections.abc import Mapping
from typing import Any

from tfutils.errors import ModelError, TFUtilsError, suggest
from tfutils.model.description import ModelDescription
from tfutils.model.matching.signatures import TensorInfo
from tfutils.model.saved_model.flat_graph import has_effect, static_shape
from tfutils.model.saved_model.reading import drop_compiler_hints, tf
from tfutils.model.shapes import fit, is_static, shape_text, with_batch_of_one
from tfutils.specs import TensorSpec

from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2  # isort: skip

_SCOPE = "tfutils_featurizer"


def template_specs(template: Any) -> dict[str, TensorSpec]:
    if isinstance(template, Mapping):
        return dict(template)
    return {spec.name: spec for spec in ([template] if isinstance(template, TensorSpec) else template)}


def fuse(description: ModelDescription, featurizer: Any, template: Any) -> bytes:
    """Rewrites the model's graph and signature in place. Returns the added graph, for the cache's key."""
    specs = template_specs(template)
    features = [info for info in description.inputs if info.key not in description.reserved_inputs]
    any_batch = all(info.shape and info.shape[0] is None for info in features) and all(
        spec.shape[:1] == (1,) for spec in specs.values()
    )
    produced: list[TensorInfo] = []
    # AutoGraph is slow, and only a user's own stage may have Python's `if` or `for` on tensors.
    process = featurizer.process_batch if featurizer.cache_key() else tf.function(featurizer.process_batch)

    def stage(*tensors: Any) -> list[Any]:
        batch = dict(zip(specs, tensors, strict=True))
        results = process(tensors[0] if isinstance(template, TensorSpec) else dict(batch))
        if not isinstance(results, Mapping):
            if len(features) != 1:
                raise ModelError(f"process_batch gave one tensor, but the model has {len(features)} inputs")
            results = {features[0].key: results}
        feeds = {_model_input(features, name): tensor for name, tensor in results.items()}
        # An input of the stage that the model also takes, and that the stage did not replace, passes through.
        feeds = {info: batch[info.key] for info in features if info.key in batch} | feeds
        produced[:] = feeds
        return [_suited(tf.convert_to_tensor(tensor), info, any_batch) for info, tensor in feeds.items()]

    shapes = [(None, *spec.shape[1:]) if any_batch else spec.shape for spec in specs.values()]
    traced = _trace(
        stage, [tf.TensorSpec(s, _tf_dtype(spec)) for s, spec in zip(shapes, specs.values(), strict=True)]
    )
    added = traced.graph.as_graph_def()
    drop_compiler_hints(added)
    _graft(
        description,
        added,
        dict(zip(specs, traced.inputs, strict=True)),
        dict(zip(produced, traced.outputs, strict=True)),
    )
    return repr((list(specs), produced)).encode() + bytes(added.SerializeToString(deterministic=True))


def _trace(stage: Any, arguments: list[Any]) -> Any:
    try:
        traced = tf.function(stage, autograph=False).get_concrete_function(*arguments)
    except TFUtilsError:
        raise
    except Exception as error:
        raise ModelError(
            f"the featurizer's process_batch cannot be traced with TensorFlow: {error}"
        ) from error
    op_types = {op.type for op in traced.graph.get_operations()}
    if stateful := sorted(filter(has_effect, op_types - {"Assert"})):
        raise ModelError(
            f"the featurizer's process_batch must be purely numerical, but uses {', '.join(stateful)}"
        )
    return convert_variables_to_constants_v2(traced, lower_control_flow=False)


def _tf_dtype(spec: TensorSpec) -> Any:
    return tf.string if spec.dtype.hasobject else tf.as_dtype(spec.dtype)


def _model_input(features: list[TensorInfo], name: str) -> TensorInfo:
    for info in sorted(features, key=lambda info: info.key != name):
        if name in (info.key, info.name, info.tensor_name):
            return info
    keys = [info.key or info.name for info in features]
    raise ModelError(
        f"the featurizer gives {name!r}, which is not an input of the model. {suggest(name, keys)}"
    )


def _suited(tensor: Any, info: TensorInfo, any_batch: bool) -> Any:
    """The tensor in the shape of the model's input, if they differ only in 1s."""
    given = with_batch_of_one(static_shape(tensor))
    fitted = fit(given, info.shape) if is_static(given) else None
    if tensor.dtype.name != info.graph_type or not (
        fitted is not None or tensor.shape.is_compatible_with(info.shape)
    ):
        raise ModelError(
            f"the featurizer gives {tensor.dtype.name} {shape_text(given)} for the model's input {info}"
        )
    if fitted is None or fitted == given:
        return tensor
    return tf.reshape(tensor, (-1, *fitted[1:]) if any_batch else fitted)


def _graft(
    description: ModelDescription, added: Any, inputs: dict[str, Any], feeds: dict[TensorInfo, Any]
) -> None:
    meta_graph = description.model.meta_graph
    signature = meta_graph.signature_def[description.signature]
    replaced = {info.name: tensor for info, tensor in feeds.items()}
    for node in meta_graph.graph_def.node:
        if (tensor := replaced.get(node.name)) is not None:
            if not node.op.startswith("Placeholder"):
                raise ModelError(f"a featurizer can feed only placeholders, and {node.name} is a {node.op}")
            node.CopyFrom(type(node)(name=node.name, op="Identity", input=[f"{_SCOPE}/{tensor.name}"]))
            node.attr["T"].type = tensor.dtype.as_datatype_enum
    for original in added.node:
        node = meta_graph.graph_def.node.add()
        node.CopyFrom(original)
        node.name = f"{_SCOPE}/{node.name}"
        node.input[:] = [
            f"^{_SCOPE}/{name[1:]}" if name[0] == "^" else f"{_SCOPE}/{name}" for name in node.input
        ]
        node.attr.pop("_class", None)
    meta_graph.graph_def.library.function.extend(added.library.function)
    for info in feeds:
        del signature.inputs[info.key]
    for key, tensor in inputs.items():
        signature.inputs[key].name = f"{_SCOPE}/{tensor.name}"
