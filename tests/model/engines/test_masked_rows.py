import numpy as np
from differential import assert_engines_agree, one_by_one, ordinary, save_for

from tfutils import ModelEvaluator
from tfutils.native import live_rows

WEIGHTS = ordinary("float32", (37,), 19)


def test_masked_rows_are_skipped_without_changing_the_rest(tmp_path, tf, monkeypatch):
    def scores(x, mask):
        hidden = tf.nn.relu(tf.concat([x, x * x], -1)[..., :19] @ WEIGHTS)
        score = tf.where(mask, (hidden @ WEIGHTS.T[:, :1])[..., 0], -np.inf)
        return [score, tf.argmax(score, -1), tf.where(mask[..., None], 0.0, x[..., :7] @ WEIGHTS[:7])]

    mask = ordinary(bool, (1, 33))
    mask[0], mask[1] = False, True
    columns = save_for(tmp_path / "model", scores, ordinary("float32", (1, 33, 10)), mask)
    right = assert_engines_agree(tmp_path / "model", columns, tolerance=3000)

    # Skipping shows only if the wrong rows are skipped: every score that is kept must then be wrong.
    real = live_rows.Mask
    monkeypatch.setattr(live_rows, "Mask", lambda condition, wanted: real(condition, not wanted))
    monkeypatch.setenv("TFUTILS_CACHE_DIR", str(tmp_path / "cache"))
    model = ModelEvaluator(tmp_path / "model", engine="native")
    for wrong in (one_by_one(model, columns), model.evaluate_batch(columns)):
        assert (wrong["y000"][mask] != right["y000"][mask]).all()
