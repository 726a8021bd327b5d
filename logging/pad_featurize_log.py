"""From rows of unequal length, through padding, a featurizer and a validated model, to a log.

python logging/pad_featurize_log.py blocks.tfrecord
"""

import sys
import tempfile

import numpy as np
import tensorflow as tf

from tfutils import Episode, LogWriter, ModelEvaluator, TensorSpec
from tfutils.model import validate_model
from tfutils.pipeline import Cast, Feature, Normalize, StepFeaturizer, batch

OPCODES = {"add": 1, "load": 2, "store": 3, "call": 4, "br": 5}  # 0 is the padding
LONGEST = 8
BLOCKS = [
    ("load add store br", 900),
    ("call br", 10),
    ("load load add call call store br", 350),
    ("br", 20),
    ("add add br", 720),
]


def rows():
    for text, runs in BLOCKS:
        yield {"opcodes": [OPCODES[word] for word in text.split()], "runs": runs}


def save_model(folder):
    """Stands in for your trained model. Its labels are "keep" and "outline": cold blocks with calls go."""
    scores = np.float32([[0, 0], [0.1, 0], [0.1, 0], [0.1, 0], [0, 1], [1.2, 0]])

    @tf.function(
        input_signature=[tf.TensorSpec([None, LONGEST], tf.int32), tf.TensorSpec([None], tf.float32)]
    )
    def classify(tokens, heat):
        return {"logits": tf.reduce_sum(tf.gather(scores, tokens), axis=1) + heat[:, None] * [1.0, 0.0]}

    tf.saved_model.save(tf.Module(), folder, classify)


def main(log_path):
    featurizer = StepFeaturizer(
        [
            Feature(TensorSpec("opcodes", "int64_t", [LONGEST]), [Cast("int32_t")], output="tokens"),
            Feature(TensorSpec("runs", "int64_t", []), [Normalize.fit(rows(), "runs")], output="heat"),
        ]
    )
    with tempfile.TemporaryDirectory() as folder:
        save_model(folder)
        validate_model(folder, "sequence-classification")
        with ModelEvaluator(folder, featurizer=featurizer) as model, LogWriter(log_path) as log:
            for columns in batch(rows(), 2, pad={"opcodes": ([LONGEST], 0)}):
                logits = model.predict(columns)["logits"].reshape(-1, 2)
                log.write(Episode({**columns, "logits": logits, "outline": logits.argmax(axis=1)}))


if __name__ == "__main__":
    main(sys.argv[1])
