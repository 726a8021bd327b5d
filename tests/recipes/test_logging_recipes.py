import subprocess
import sys

import pytest
from google.protobuf import text_format
from log_samples import counting

from tfutils import write_log


def run(root, name, *words):
    return subprocess.check_output([sys.executable, root / "logging" / name, *words], text=True)


def test_log_a_heuristic(tf, root):
    example = text_format.Parse(run(root, "log_a_heuristic.py"), tf.train.SequenceExample())
    lists = example.feature_lists.feature_list
    assert [step.int64_list.value[0] for step in lists["unroll_factor"].feature] == [4, 4, 1, 2]
    assert [step.float_list.value[0] for step in lists["reward"].feature] == [0, 0, 0, 3 + 75 + 32]


def test_make_training_data(tf, root, tmp_path):
    write_log(tmp_path / "a.log", counting(3))
    write_log(tmp_path / "b.log", counting(1))
    (tmp_path / "sizes.csv").write_text("log,size,baseline\na.log,900,1000\nb.log,1100,1000\n")
    said = run(root, "make_training_data.py", tmp_path / "sizes.csv", tmp_path / "train.tfrecord")
    assert said == "a batch of 4 events, with mean reward 0.050\n"
    lists = {"reward": tf.io.FixedLenSequenceFeature([], tf.float32)}
    rewards = [
        tf.io.parse_single_sequence_example(record, None, lists)[1]["reward"].numpy().tolist()
        for record in tf.data.TFRecordDataset(str(tmp_path / "train.tfrecord"))
    ]
    assert rewards == [pytest.approx([0.1] * 3, abs=1e-5), pytest.approx([-0.1], abs=1e-5)]
