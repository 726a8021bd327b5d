import numpy as np
import pytest

from tfutils import Episode, TFUtilsError
from tfutils.pipeline import batch

EPISODE = Episode({"a": [[1], [2], [3]], "b": [[4, 5]] * 3, "s": ["x"] * 3, "y": [[0], [1], [0]]}, [1, 2, 3])


def test_a_label_is_taken_out_of_the_columns():
    x, y = next(batch(EPISODE, 2, label="y"))
    assert (list(x), y.tolist()) == (["a", "b", "s", "reward"], [[0], [1]])
    x, y = next(batch(EPISODE, 2, label="reward", columns=["a"], workers=2))
    assert (list(x), y.tolist()) == (["a"], [1, 2])


def test_features_are_one_matrix_in_their_order_after_map():
    x, y = next(batch(EPISODE, 2, label="y", features=["b", "a"]))
    assert (x.dtype, x.tolist(), y.tolist()) == (np.float32, [[4, 5, 1], [4, 5, 2]], [[0], [1]])
    x, _ = next(batch(EPISODE, 1, label="y", features=["c"], columns="a", map=lambda x, _: {"c": -x["a"]}))
    assert x.tolist() == [[-1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "z"}, "no column 'z'"),
        ({"features": ["a"]}, "label is None"),
        ({"label": "y", "features": ["a", "y"]}, "among the features"),
        ({"label": "y", "features": ["s"]}, "'s' is not numbers"),
    ],
)
def test_what_is_wrong_is_named(options, message):
    with pytest.raises(TFUtilsError, match=message):
        next(batch(EPISODE, 2, **options))


@pytest.mark.parametrize("option", ["features", "columns"])
def test_keras_fits_the_batches(tf, option):
    keras, values = tf.keras, np.linspace(-1, 1, 30).reshape(-1, 1)
    given = keras.Input((1,), name="a")
    output = keras.layers.Dense(1, kernel_initializer="zeros")(given)
    model = keras.Model(given if option == "features" else {"a": given}, output)
    model.compile(keras.optimizers.SGD(0.4), "mse")
    batches = batch(Episode({"a": values, "y": 3 * values}), 30, label="y", epochs=30, **{option: ["a"]})
    model.fit(batches, epochs=2, steps_per_epoch=15, shuffle=False, verbose=0)
    assert model.get_weights()[0].item() == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("count", [7, 40_000])
def test_episodes_and_columns_give_the_same_matrices(count):
    values = np.arange(count * 5).reshape(count, 5)
    columns = {"a": values[:, 0], "b": values[:, 1:].reshape(-1, 2, 2), "y": -values[:, 0]}
    whole = Episode(Episode(columns).to_records())
    for rows in (columns, [whole[:3], whole[3:]]):
        x, y = zip(*batch(rows, count // 3, label="y", features=["a", "b"]), strict=True)
        assert np.array_equal(np.concatenate(x), values) and np.array_equal(np.concatenate(y), columns["y"])


@pytest.mark.parametrize("features", ["abcde", "edcba", "ace", "aab", "bcd"])
def test_a_long_episode_gives_the_same_matrix_in_any_layout(features):
    values = np.arange(100_000).reshape(-1, 2)
    columns = {"a": values, "b": -values[:, 0], "c": values / 2, "d": values / 4, "e": values[:, ::-1]}
    episode = Episode(columns | {"y": values[:, 1]})
    expected = np.column_stack([columns[name] for name in features])
    for rows, order in [(episode, 1), *((Episode(episode.to_records())[::step], step) for step in (1, -1))]:
        x, y = zip(*batch(rows, 999, label="y", features=list(features)), strict=True)
        assert all(each.flags.c_contiguous for each in x)
        assert np.array_equal(np.concatenate(x), expected[::order])
        assert np.array_equal(np.concatenate(y), values[::order, 1])
