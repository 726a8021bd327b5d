"""SavedModels that a test describes in a line or two."""

import json

from tfutils.quiet_tensorflow import import_tensorflow


def save_function(folder, function, inputs, output_spec=None, signature="serving_default"):
    """`inputs` maps each key to (dtype, shape). `function` takes their dict, and returns one of outputs."""
    tf = import_tensorflow()
    specs = {key: tf.TensorSpec(shape, dtype, key) for key, (dtype, shape) in inputs.items()}
    module = tf.Module()
    module.call = tf.function(function, input_signature=[specs], autograph=False)
    tf.saved_model.save(module, str(folder), {signature: module.call})
    if output_spec is not None:
        (folder / "output_spec.json").write_text(json.dumps(output_spec))
    return folder


def save_weighted(folder, weight, constant=0):
    """y = x + weight + constant, the one in the checkpoint and the other in the graph; and a random draw."""
    tf = import_tensorflow()
    module = tf.Module()
    module.weight = tf.Variable(float(weight))
    module.call = tf.function(
        lambda x: {"y": x + module.weight + constant, "draw": tf.random.uniform([1])},
        input_signature=[tf.TensorSpec([1], name="x")],
        autograph=False,
    )
    tf.saved_model.save(module, str(folder), module.call)
    return folder
