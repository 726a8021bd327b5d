"""How logs are handled without tfutils. It imports nothing of ours, so a process of it can be timed."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
from compiler_opt.rl import log_reader
from google.protobuf import text_format


def append_to_example(rows):
    lists = tf.train.SequenceExample().feature_lists.feature_list
    for row in rows:
        for name, values in row.items():
            lists[name].feature.add().int64_list.value.extend(values)


def read_training_log(path):
    drain(log_reader.read_log(path))


def training_log_to_tfrecord(path, out):
    with tf.io.TFRecordWriter(out) as writer:
        for example in log_reader.read_log_as_sequence_examples(path).values():
            writer.write(example.SerializeToString())


def parsed_dataset(path, shapes):
    lists = {name: tf.io.FixedLenSequenceFeature(shape, dtype) for name, (dtype, shape) in shapes.items()}
    return tf.data.TFRecordDataset(path).map(
        lambda record: tf.io.parse_single_sequence_example(record, None, lists)[1]
    )


def parsed_tfx_dataset(path):
    context = {"i": tf.io.VarLenFeature(tf.int64), "f": tf.io.VarLenFeature(tf.float32)}
    lists = {"s": tf.io.FixedLenSequenceFeature([], tf.string)}
    return tf.data.TFRecordDataset(path, "GZIP").map(
        lambda record: tf.io.parse_single_sequence_example(record, context, lists)
    )


def parse_tfrecord(path, shapes):
    traced_drain(parsed_dataset(path, shapes))()


def traced_drain(dataset):
    """TensorFlow at its best: its graph is traced beforehand, and it hands no tensor to Python."""
    return tf.function(lambda: dataset.reduce(0, lambda count, _: count + 1)).get_concrete_function()


def parse_text(path):
    with open(path) as file:
        for text in file.read().split("---\n"):
            text_format.Parse(text, tf.train.SequenceExample())


def drain(items):
    for _ in items:
        pass
