import tracemalloc

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import milliner
from milliner import nn
from milliner_models.errors import InvalidInput
from tests.support.needs import PENGUINS

COFFEE = np.array([[200, 17], [120, 5], [425, 20], [212, 18]]), np.array([1, 0, 0, 1])
CATEGORICAL = "sparse_categorical_crossentropy"


def blobs(rows=300, width=8, classes=3):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    return random.normal(0, 2, (classes, width))[y] + random.normal(size=(rows, width)), y


def bars(rows=96):
    """Pictures with a bright row, or a bright column."""
    random = np.random.default_rng(0)
    X, y = random.integers(60, size=(rows, 8, 8, 1), dtype=np.uint8), np.arange(rows) % 2
    X[np.arange(rows), random.integers(8, size=rows)] = 255
    X[y == 1] = X[y == 1].swapaxes(1, 2)
    return X, y


def compiled(*layers, loss=CATEGORICAL, rate=0.01, metrics=(), **options):
    model = nn.Sequential(layers, **options)
    model.compile(nn.Adam(rate), loss=loss, metrics=metrics)
    return model


def small_cnn():
    return compiled(
        nn.Rescaling(1 / 255),
        nn.Conv2D(8, 3, 2, "same"),
        nn.BatchNormalization(),
        nn.Activation("relu"),
        nn.MaxPooling2D(2, 1),
        nn.GlobalAveragePooling2D(),
        nn.Dense(2),
    )


def test_the_coffee_network_learns_its_four_roasts(tmp_path):
    X, y = COFFEE
    scaling = nn.Normalization()
    scaling.adapt(X)
    layers = scaling, nn.Dense(3, activation="sigmoid"), nn.Dense(1, activation="sigmoid")
    model = compiled(*layers, loss=nn.BinaryCrossentropy(), rate=0.05)
    model.fit(X, y, epochs=300, verbose=0)
    assert model.count_params() == 13
    assert (model.predict(X)[:, 0] > 0.5).tolist() == [True, False, False, True]

    model.publish("coffee", tmp_path, columns=["heat", "minutes"], classes=["bad", "good"])
    answer = milliner.load("coffee", store=tmp_path).predict([{"minutes": 17, "heat": 200}])
    assert answer.predictions == ["good"]
    assert answer.probabilities[0][1] == pytest.approx(model.predict(X)[0, 0], abs=1e-5)


def test_the_digit_network_has_its_shapes_and_l2_shrinks_its_weights(capsys):
    X, y = blobs(600, 400, 10)
    sizes = []
    for l2 in (None, nn.L2(0.01)):
        hidden = [nn.Dense(units, "relu", kernel_regularizer=l2) for units in (25, 15)]
        loss = nn.SparseCategoricalCrossentropy(from_logits=True)
        model = compiled(*hidden, nn.Dense(10, "linear"), loss=loss, rate=1e-3)
        model.fit(X, y, epochs=20, verbose=0)
        assert (model.predict(X).argmax(axis=1) == y).mean() > 0.98
        sizes.append(np.square(model.get_weights()[0]).sum())
    assert sizes[1] < sizes[0] / 2
    assert [layer.count_params() for layer in model.layers] == [10_025, 390, 160]
    model.summary()
    assert "Total params: 10,575" in capsys.readouterr().out


def test_a_layers_l2_counts_weights_but_not_biases():
    model = compiled(nn.Input((2,)), nn.Dense(1, kernel_regularizer=nn.L2(0.01)), loss="mse")
    model.set_weights([[[3], [4]], [7]])
    assert model.evaluate([[0, 0]], [5]) == pytest.approx(4 + 0.01 * 25)


@pytest.mark.parametrize("optimizer", [nn.Adam(), nn.SGD(0.05, momentum=0.5)])
def test_an_optimiser_follows_its_formula_across_calls_to_fit(optimizer):
    model = nn.Sequential([nn.Input((1,)), nn.Dense(1)])
    model.compile(optimizer, loss="mse")
    model.set_weights([[[2]], [1]])
    w, m, v = np.array([2.0, 1.0]), 0, 0
    for step in range(1, 21):
        model.fit([[3]], [0], verbose=0)
        g = 2 * (3 * w[0] + w[1]) * np.array([3, 1])
        if isinstance(optimizer, nn.SGD):
            m = 0.5 * m + g
            w -= 0.05 * m
        else:
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w -= 1e-3 * m / (1 - 0.9**step) / np.sqrt(v / (1 - 0.999**step))
    assert [weights.item() for weights in model.get_weights()] == pytest.approx(w, abs=1e-5)


def test_early_stopping_goes_back_to_the_best_epoch():
    X, _ = blobs(100, 30)
    y = np.arange(100) % 3
    model = compiled(nn.Dense(64, "relu"), nn.Dense(3), metrics=["accuracy"])
    stop = nn.EarlyStopping(patience=3)
    history = model.fit(X, y, epochs=99, verbose=0, callbacks=[stop], validation_split=0.3).history
    assert set(history) == {"loss", "accuracy", "val_loss", "val_accuracy"}
    assert len(history["loss"]) == np.argmin(history["val_loss"]) + 4
    assert model.evaluate(X[70:], y[70:])[0] == pytest.approx(min(history["val_loss"]))


@pytest.mark.parametrize("optimizer", [nn.SGD(10), nn.Adam(1e3)])
def test_a_diverging_run_stops_with_advice_and_cannot_be_published(optimizer, tmp_path):
    X, y = blobs()
    model = nn.Sequential([nn.Dense(8, "relu"), nn.Dense(1)])
    model.compile(optimizer, loss="mse")
    with pytest.raises(nn.Diverged, match="Lower the learning rate"):
        model.fit(X, y, epochs=5, verbose=0)
    with pytest.raises(InvalidInput, match="Fit the network"):
        model.publish("m", tmp_path)
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


def test_linear_hidden_layers_get_a_warning():
    with pytest.warns(UserWarning, match="collapse"):
        compiled(nn.Dense(4), nn.Dropout(0.1), nn.Dense(3)).fit(*blobs(), verbose=0)


@pytest.mark.filterwarnings("error")
def test_an_activation_layer_is_enough_to_need_no_warning():
    model = compiled(nn.Dense(4), nn.Activation("relu"), nn.Dense(3))
    assert model.fit(*blobs(), verbose=0).history["loss"]


def test_the_seed_changes_the_model_and_threads_do_not():
    def weights(**options):
        layers = nn.Dense(512, "relu"), nn.BatchNormalization(), nn.Dropout(0.2), nn.Dense(3)
        model = compiled(*layers, **options)
        model.fit(*blobs(600, 400), batch_size=512, epochs=2, verbose=0)
        return np.concatenate([weights.ravel() for weights in model.get_weights()])

    np.testing.assert_array_equal(weights(threads=1), weights(threads=3))
    assert not np.array_equal(weights(), weights(seed=1))


def test_a_hundred_thousand_pictures_on_disk_are_never_all_floats(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.uint8, (100_000, 16, 16, 1))
    y = np.arange(len(X)) % 2
    X[1::2] = 200
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = compiled(nn.Rescaling(1 / 255, -0.4), nn.Flatten(), nn.Dense(2), metrics=["accuracy"])
    model.fit(X[:64], y[:64], verbose=0)
    tracemalloc.start()
    history = model.fit(X, y, batch_size=256, verbose=0).history
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert history["accuracy"] == [1]
    assert peak < X.nbytes / 2


def test_augment_sees_each_training_picture_and_no_other():
    (X, y), seen = bars(), []

    def augment(batch, random):
        seen.extend(picture.tobytes() for picture in batch)
        batch[:] = 0
        return batch

    small_cnn().fit(X, y, verbose=0, validation_split=0.25, augment=augment)
    assert sorted(seen) == sorted(picture.tobytes() for picture in X[:72])


def test_rows_of_no_weight_teach_nothing():
    X, y = blobs()
    spoiled = np.where(np.arange(len(y)) < 200, (y + 1) % 3, y)
    model = compiled(nn.Dense(3))
    model.fit(X, spoiled, epochs=30, verbose=0, sample_weight=spoiled == y)
    assert (model.predict(X).argmax(axis=1) == y).mean() > 0.95


def test_one_hot_targets_train_as_class_numbers_do():
    X, y = blobs()
    sparse = compiled(nn.Dense(3, "softmax"), metrics=["accuracy"])
    one_hot = compiled(
        nn.Dense(3, "softmax"), loss="categorical_crossentropy", metrics=["accuracy"]
    )
    options = {"epochs": 2, "verbose": 0, "class_weight": {2: 3}, "validation_split": 0.2}
    assert sparse.fit(X, y, **options) == one_hot.fit(X, nn.to_categorical(y), **options)


def test_soft_targets_are_learned_as_probabilities():
    model, shares = (
        compiled(nn.Dense(3, "softmax"), loss="categorical_crossentropy"),
        [0.2, 0.5, 0.3],
    )
    X, y = np.zeros((320, 1)), np.tile(shares, (320, 1))
    model.fit(X, y, epochs=20, verbose=0)
    assert model.predict(X[:1])[0] == pytest.approx(shares, abs=0.01)
    assert model.evaluate(X, y) == pytest.approx(-np.log(shares) @ shares, abs=1e-3)


@pytest.mark.parametrize(("loss", "width"), [(CATEGORICAL, 2), ("binary_crossentropy", 1)])
def test_class_weights_count_in_training_and_not_in_validation(loss, width):
    X, y = np.zeros((400, 1)), np.arange(400) % 2
    model = compiled(nn.Dense(width, "softmax" if width > 1 else "sigmoid"), loss=loss, rate=0.03)
    history = model.fit(X, y, 100, 60, 0, validation_split=0.25, class_weight={1: 4}).history
    assert model.predict(X[:1])[0, -1] == pytest.approx(0.8, abs=0.02)
    assert history["val_loss"][-1] == pytest.approx(model.evaluate(X[300:], y[300:]))


@pytest.mark.parametrize(
    ("first", "weights"),
    [
        (nn.Dense(4, input_shape=(5,)), 24),
        (nn.Dense(4, input_dim=5), 24),
        (nn.Conv2D(2, 3, input_shape=(8, 8, 1)), 20),
        (nn.Flatten(input_shape=(3, 3)), 0),
    ],
)
def test_a_first_layer_may_give_the_inputs_shape(first, weights):
    assert nn.Sequential([first]).count_params() == weights


def test_an_exported_picture_network_runs_on_stock_onnxruntime_and_can_be_taught_again(tmp_path):
    X, y = bars()
    model = small_cnn()
    model.fit(X, y, epochs=30, verbose=0)
    model.export(tmp_path / "m.onnx", classes=["across", "down"])
    model.export(tmp_path / "m.json")
    labels, _ = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": X})
    assert ((labels == "down") == y).mean() > 0.95

    again = nn.load_model(tmp_path / "m.json")
    odds = np.exp(model.predict(X))
    np.testing.assert_allclose(again.predict(X), odds / odds.sum(1, keepdims=True), atol=1e-5)
    again.pop()
    again.trainable = False
    body = again.get_weights()
    again.add(nn.Dense(1))
    again.compile(nn.Adam(0.05), loss="binary_crossentropy", metrics=["accuracy"])
    assert again.fit(X, 1 - y, epochs=30, verbose=0).history["accuracy"][-1] > 0.95
    np.testing.assert_array_equal(again.get_weights()[0], body[0])
    again.trainable = True
    again.fit(X, 1 - y, verbose=0)
    assert not np.array_equal(again.get_weights()[0], body[0])
    assert again.publish("bars", tmp_path).promoted


@pytest.mark.parametrize(("loss", "width"), [("mse", 1), ("mse", 2), ("binary_crossentropy", 3)])
def test_a_network_of_floats_exports_as_a_table_of_them(loss, width, tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, 6, 2)), random.integers(2, size=(40, width))
    last = nn.Dense(width, "sigmoid")
    model = compiled(nn.Conv1D(4, 3, activation="tanh"), nn.Flatten(), last, loss=loss)
    model.fit(X, y, verbose=0)
    model.export(tmp_path / "m.json")
    answer = milliner.load(tmp_path / "m.json").predict(X.reshape(40, -1))
    found = np.reshape(answer.probabilities or answer.predictions, (40, width))
    np.testing.assert_allclose(found, model.predict(X), atol=1e-5)


def test_a_frames_columns_are_kept_and_followed_by_name(tmp_path):
    X, y = blobs(width=3)
    frame, model = pd.DataFrame(X, columns=["a", "b", "c"]), compiled(nn.Dense(3))
    model.fit(frame, y, verbose=0)
    np.testing.assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.predict(X))
    with pytest.raises(InvalidInput, match="'b'"):
        model.predict(frame.rename(columns={"b": "d"}))
    model.export(tmp_path / "m.json")
    assert [c.name for c in milliner.load(tmp_path / "m.json").input.columns] == ["a", "b", "c"]


def test_a_stored_table_network_trains_on_and_keeps_its_schema(tmp_path):
    milliner.train(PENGUINS, "sex", name="p", model="mlp", store=tmp_path, quiet=True)
    first, model = milliner.load("p", store=tmp_path), nn.load_model("p", store=tmp_path)
    model.compile(loss="binary_crossentropy")
    model.fit(np.full((4, *model.input_shape), np.nan), [0, 1, 1, 0], verbose=0)
    model.publish("p", tmp_path)
    second = milliner.load("p", store=tmp_path)
    assert (second.version, second.input, second.output) == (2, first.input, first.output)


def test_a_stored_table_network_reads_rows_as_its_model_does(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"zone": random.choice([10, 20, 30], 200), "at": 1e9 + random.random(200)})
    table = X.assign(y=5 * (X.zone == 20) + X["at"] - 1e9)
    options = {"model": "mlp", "types": {"zone": "category"}, "store": tmp_path, "quiet": True}
    milliner.train(table, "y", name="m", **options)
    expected = milliner.load("m", store=tmp_path).predict(X).predictions
    model = nn.load_model("m", store=tmp_path)
    for rows in (X, X.to_numpy(), X.to_numpy().tolist()):
        np.testing.assert_allclose(model.predict(rows)[:, 0], expected, atol=1e-4)
    with pytest.warns(UserWarning, match="zone"):
        model.predict(X.assign(zone=1))


def fit(*layers, X=((1, 2), (3, 4)), y=(0, 1), loss=CATEGORICAL, **options):
    compiled(*(layers or [nn.Dense(2)]), loss=loss).fit(X, y, verbose=0, **options)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Dense(0), "whole number"),
        (lambda: nn.Dense(3, "rellu"), "Did you mean 'relu'"),
        (lambda: nn.Dropout(1), "less than 1"),
        (lambda: nn.Conv2D(3, (1, 2, 3)), "one size or 2"),
        (lambda: nn.Sequential().compile(loss="hinge"), "no loss 'hinge'"),
        (lambda: nn.Sequential([nn.Dense(1)]).fit([[1]], [1]), "compile"),
        (lambda: nn.Sequential([nn.Dense(1)]).summary(), "not known yet"),
        (lambda: fit(y=[0, 2]), "from 0 to 1, not 2"),
        (lambda: fit(y=[0, 0.5]), "not 0.5"),
        (lambda: fit(y=["a", "b"]), "array of numbers"),
        (lambda: fit(y=[0]), "2 rows, but y has 1"),
        (lambda: fit(X=[[1, 2], [3, None]]), "Row 1 of X"),
        (lambda: fit(X=[[1e39, 2], [3, 4]]), "Row 0 of X"),
        (lambda: fit(X=[1, 2]), "reshape"),
        (lambda: fit(X=[], y=[]), "at least one"),
        (lambda: fit(X=np.ones((2, 3, 3))), "Flatten"),
        (lambda: fit(nn.Conv1D(2, 5), X=np.ones((2, 3, 3))), "larger than its input"),
        (lambda: fit(nn.Input((3,)), nn.Dense(2)), r"shape \(3,\)"),
        (lambda: fit(nn.Dense(2, "relu")), "linear or softmax"),
        (lambda: fit(nn.Dense(10**9)), "the limit is"),
        (lambda: fit(nn.Normalization(), nn.Dense(2)), "adapt"),
        (lambda: fit(sample_weight=[1, -1]), "none negative"),
        (lambda: fit(sample_weight=[1, 0], validation_split=0.5), "weight of 0"),
        (lambda: fit(class_weight={2: 1}), "from 0 to 1"),
        (lambda: fit(class_weight={1: -1}), "at least 0"),
        (lambda: fit(loss="mse", y=np.eye(2), class_weight={1: 2}), "needs a cross-entropy"),
        (lambda: fit(y=np.eye(2)), "'categorical_crossentropy'"),
        (lambda: fit(loss="categorical_crossentropy"), "'sparse_categorical_crossentropy'"),
        (lambda: fit(loss="categorical_crossentropy", y=np.ones((2, 2))), "sum to 1"),
        (lambda: fit(nn.Dense(2, input_shape=(3,))), r"shape \(3,\)"),
        (lambda: fit(augment=lambda batch, _: batch[:1]), "Augmenting"),
        (lambda: fit(callbacks=[nn.EarlyStopping()]), "val_loss"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(InvalidInput, match=message):
        mistake()
