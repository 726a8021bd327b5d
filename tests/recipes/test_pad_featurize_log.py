import subprocess
import sys

import numpy as np

from tfutils import read_log
from tfutils.pipeline import batch


def test_raw_rows_reach_a_log(root, tmp_path):
    subprocess.run(
        [sys.executable, root / "logging/pad_featurize_log.py", tmp_path / "a.tfrecord"], check=True
    )
    (events,) = batch(read_log(tmp_path / "a.tfrecord"), 100)
    assert events["opcodes"][1].tolist() == [4, 5, 0, 0, 0, 0, 0, 0]
    runs = events["runs"].ravel()
    heat = (runs - runs.mean()) / runs.std()
    np.testing.assert_allclose(events["logits"][:, 0], heat + np.array([1.5, 1.2, 1.6, 1.2, 1.4]), atol=1e-5)
    assert events["outline"].ravel().tolist() == [0, 1, 1, 0, 0]
