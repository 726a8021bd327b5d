"""Learns an inlining policy from LLVM's own heuristic, and tries it on files that it has not seen.

    python logging/close_the_loop.py OUT_FOLDER [CORPUS...] [--compiler clang-22] [--flags=-Oz]

With no corpus it uses the sources of Debian's `googletest` package.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from tfutils import LoggedFeatureSpec, TensorSpec, read_log
from tfutils.llvm import collect, compare, load_corpus
from tfutils.llvm.report import as_text, write_html
from tfutils.model.description import describe_model
from tfutils.quiet_tensorflow import import_tensorflow

GOOGLETEST = Path("/usr/src/googletest")
DECISION = "inlining_decision"


def googletest_modules(compiler, flags):
    parts = [GOOGLETEST / "googletest", GOOGLETEST / "googlemock"]
    sources = [file for part in parts for file in sorted(part.glob("s*/*.cc")) if "-all" not in file.name]
    includes = " ".join(f"-I{part} -I{part}/include" for part in parts)
    return load_corpus(sources, compiler, f"{includes} {flags}")


def fit_and_export(episodes, folder, epochs):
    tf = import_tensorflow()
    import keras

    def squashed(columns):  # counts span orders of magnitude, and costs can be negative
        values = tf.cast(tf.stack(columns, axis=1), tf.float32)
        return tf.sign(values) * tf.math.log1p(tf.abs(values))

    def column(name):
        return np.concatenate([episode[name].ravel() for episode in episodes])

    names = [name for name in episodes[0] if name not in (DECISION, "inlining_default")]
    features = squashed([column(name) for name in names]).numpy()
    mean, spread = features.mean(axis=0), features.std(axis=0) + 0.1

    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(width, activation="relu") for width in (64, 32)]
    network = keras.Sequential([keras.Input([len(names)]), *hidden, keras.layers.Dense(2)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile(keras.optimizers.Adam(0.003), loss, metrics=["accuracy"])
    fitted = network.fit(
        (features - mean) / spread, column(DECISION), batch_size=256, epochs=epochs, verbose=0
    )
    print(f"Agrees with the heuristic on {fitted.history['accuracy'][-1]:.1%} of {len(features):,} decisions")

    def action(inputs):
        logits = network((squashed([inputs[name] for name in names]) - mean) / spread)
        return {DECISION: tf.argmax(logits, axis=1), "logits": logits}

    archive = keras.export.ExportArchive()
    archive.track(network)
    archive.add_endpoint("action", action, [{name: tf.TensorSpec([1], tf.int64, name) for name in names}])
    archive.write_out(str(folder), verbose=False)

    # output_spec.json names tensors of the graph, the decision first.
    outputs = sorted(describe_model(folder).outputs, key=lambda output: output.key != DECISION)
    specs = [
        LoggedFeatureSpec(TensorSpec(out.name, out.dtype, out.shape, out.port), out.key) for out in outputs
    ]
    (folder / "output_spec.json").write_text(json.dumps([spec.to_dict() for spec in specs], indent=2))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpus", nargs="*")
    parser.add_argument("--compiler", default="clang-22")
    parser.add_argument("--flags", default="-Oz")
    parser.add_argument("--epochs", type=int, default=40)
    arguments = parser.parse_args()

    if arguments.corpus:
        modules = load_corpus(arguments.corpus, arguments.compiler, arguments.flags)
    else:
        modules = googletest_modules(arguments.compiler, arguments.flags)
    unseen = modules[::3]
    seen = [module for module in modules if module not in unseen]

    arguments.folder.mkdir(parents=True, exist_ok=True)
    data, policy = arguments.folder / "heuristic.tfrecord", arguments.folder / "policy"
    collect(seen, data, overwrite=True, progress=True)
    fit_and_export(list(read_log(data)), policy, arguments.epochs)
    comparison = compare(unseen, {"learned": policy, "heuristic": None}, progress=True)
    print(as_text(comparison))
    write_html(comparison, arguments.folder / "comparison.html")


if __name__ == "__main__":
    main()
