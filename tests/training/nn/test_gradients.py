import numpy as np
import pytest

from milliner import nn
from milliner_models.steps.combine import Chain
from milliner_training.nn import products
from milliner_training.nn.layer import ForwardPass
from milliner_training.nn.losses import LOSSES
from milliner_training.nn.trainer import Trainer, run_layers
from milliner_training.nn.training_data import TrainingData

LAYERS = {
    "dense": (lambda: nn.Dense(5), (7,)),
    **{
        f"dense {name}": (lambda name=name: nn.Dense(19, name), (7,))
        for name in ("relu", "sigmoid", "tanh", "softmax")
    },
    "relu": (lambda: nn.Activation("relu"), (3, 4)),
    "dropout": (lambda: nn.Dropout(0.4), (30,)),
    "flatten": (nn.Flatten, (2, 3, 2)),
    "rescaling": (lambda: nn.Rescaling([2, -3], 1), (3, 2)),
    "batch normalisation": (nn.BatchNormalization, (3, 19)),
    "conv1d": (lambda: nn.Conv1D(3, 4, padding="same", activation="tanh"), (9, 2)),
    "conv1d strided": (lambda: nn.Conv1D(3, 2, 3), (10, 2)),
    "conv2d": (lambda: nn.Conv2D(4, 3, activation="relu"), (5, 6, 2)),
    "conv2d uneven": (lambda: nn.Conv2D(3, (2, 3), (1, 2), "same"), (5, 6, 3)),
    "conv2d of one position": (lambda: nn.Conv2D(3, 3, 2), (3, 3, 2)),
    "max1d overlapping": (lambda: nn.MaxPooling1D(3, 2), (8, 2)),
    "max2d": (nn.MaxPooling2D, (5, 4, 17)),
    "mean1d": (nn.AveragePooling1D, (7, 3)),
    "mean2d overlapping": (lambda: nn.AveragePooling2D(2, 1), (4, 3, 2)),
    "global max1d": (nn.GlobalMaxPooling1D, (6, 3)),
    "global max2d": (nn.GlobalMaxPooling2D, (3, 2, 3)),
    "global mean1d": (nn.GlobalAveragePooling1D, (6, 3)),
    "global mean2d": (nn.GlobalAveragePooling2D, (3, 2, 3)),
}


def assert_slopes(function, values, gradient, step=2e-3):
    """Compares with central differences, passing over the few that straddle a kink."""
    flat, checked = values.reshape(-1), 0
    places = np.random.default_rng(0).permutation(flat.size)[:40]
    for at in places:
        kept, heights = flat[at], []
        for move in (-step, step, 0):
            flat[at] = kept + move
            heights.append(function())
        before, after, here = heights
        if abs(before + after - 2 * here) / step < 0.03:
            checked += 1
            slope = (after - before) / (2 * step)
            assert gradient.reshape(-1)[at] == pytest.approx(slope, rel=0.01, abs=0.015)
    assert checked >= 0.7 * len(places)


def built(case):
    make, shape = LAYERS[case]
    layer, random = make(), np.random.default_rng(1)
    layer.build(shape, random)
    for weight in layer.weights:
        weight.value += random.uniform(-0.3, 0.3, weight.value.shape)
    return layer, random.standard_normal((6, *shape), np.float32)


@pytest.mark.parametrize("case", LAYERS)
def test_a_layers_gradients_match_finite_differences(case):
    layer, X = built(case)
    gradients = {w: np.full_like(w.value, np.nan) for w in layer.weights if w.trainable}

    def forward():
        return run_layers(layer.stages(), X, ForwardPass(np.random.default_rng(2), gradients))

    Y, backwards = forward()
    pull = np.random.default_rng(3).standard_normal(Y.shape, np.float32)
    dX = pull.copy()
    for backward in reversed(backwards):
        dX = backward(dX)
    for values, gradient in [(X, dX), *((w.value, g) for w, g in gradients.items())]:
        assert_slopes(lambda: (forward()[0] * pull).sum(dtype=float), values, gradient)


@pytest.mark.parametrize("case", LAYERS)
def test_a_layer_and_its_steps_compute_the_same(case):
    layer, X = built(case)
    steps = Chain([step for stage in layer.stages() for step in stage.steps()])
    assert steps.check(X.shape[1:]) == layer.output_shape
    kept, expected = X.copy(), run_layers(layer.stages(), X, ForwardPass())[0]
    np.testing.assert_allclose(steps.compile(1)(X), expected, atol=1e-5)
    np.testing.assert_array_equal(X, kept)


def test_of_equal_values_in_a_window_only_one_gets_the_gradient():
    layer = nn.MaxPooling2D()
    layer.build((2, 2, 1), None)
    Y, backward = layer.forward(np.zeros((1, 2, 2, 1), np.float32), ForwardPass())
    assert backward(np.ones_like(Y)).ravel().tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("name", LOSSES)
def test_a_losss_gradient_matches_finite_differences(name):
    loss, random = LOSSES[name], np.random.default_rng(0)
    Z, weights = random.standard_normal((5, 3), np.float32), random.random(5, np.float32)
    y = random.integers(3, size=5) if "sparse" in name else random.dirichlet([1, 1, 1], 5)
    y = loss.targets(y, 3)
    gradient = loss.value_and_gradient(Z, y, weights, 10.0)[1]
    assert_slopes(lambda: 10 * loss.value_and_gradient(Z, y, weights, 1.0)[0], Z, gradient)


@pytest.mark.parametrize(
    ("name", "y", "expected"),
    [("binary_crossentropy", [[0, 1]], 1e4), ("sparse_categorical_crossentropy", [1], 2e4)],
)
def test_cross_entropies_stay_finite_at_huge_logits(name, y, expected):
    loss, one = LOSSES[name], np.ones(1, np.float32)
    Z, y = np.float32([[1e4, -1e4]]), loss.targets(np.array(y), 2)
    wrong, gradient = loss.value_and_gradient(Z, y, one, 1.0)
    assert wrong == pytest.approx(expected)
    assert np.isfinite(gradient).all()
    assert loss.value_and_gradient(-Z, y, one, 1.0)[0] == pytest.approx(0)


def test_a_step_of_gradient_descent_follows_the_whole_loss_with_its_l2():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((16, 6, 6, 2)), random.integers(3, size=16)
    model = nn.Sequential(
        [
            nn.Input((6, 6, 2)),
            nn.Conv2D(3, 3, activation="tanh", kernel_regularizer=nn.L2(0.3)),
            nn.AveragePooling2D(),
            nn.Flatten(),
            nn.Dense(3, "softmax", kernel_regularizer=nn.L2(0.1)),
        ]
    )
    model.compile(nn.SGD(0.1), loss="sparse_categorical_crossentropy")
    before = [weights + 0.2 for weights in model.get_weights()]
    model.set_weights(before)
    model.fit(X, y, batch_size=16, verbose=0)

    def loss():
        model.set_weights(before)
        return model.evaluate(X, y)

    for old, new in zip(before, model.get_weights(), strict=True):
        assert_slopes(loss, old, (old - new) / 0.1)


def test_skipping_zeros_and_cutting_the_batch_leave_the_step_the_same(monkeypatch):
    random = np.random.default_rng(0)
    X = np.maximum(random.standard_normal((130, 9, 8, 32), np.float32) - 1, 0)
    samples = TrainingData(
        X, random.integers(3, size=130, dtype=np.int32), np.ones(130, np.float32)
    )
    used, sparse_product = [], products.sparse_product
    monkeypatch.setattr(products, "sparse_product", lambda *a: used.append(sparse_product(*a)))

    def step():
        layers = [nn.Conv2D(32, 1), nn.Conv2D(70, 3, (1, 2), "same", activation="relu")]
        layers += [nn.MaxPooling2D(), nn.Flatten(), nn.Dropout(0), nn.Dense(150, "relu")]
        model = nn.Sequential([nn.Input(X.shape[1:]), *layers, nn.Dense(3)])
        before = model.get_weights()
        loss = LOSSES["sparse_categorical_crossentropy"]
        Trainer(model.layers, loss, nn.SGD(1.0), random).epoch(samples, 130, threads=2)
        return [old - new for old, new in zip(before, model.get_weights(), strict=True)]

    fast = step()
    assert used
    monkeypatch.setattr(products, "_SPARSE_DENSITY", 0)
    monkeypatch.setattr("milliner_training.nn.trainer._LEAST_SHARD_ROWS", 1000)
    for found, expected in zip(fast, step(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
