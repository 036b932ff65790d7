"""The ResNet layer against a plain twin in float64."""

import numpy as np
import pytest

from milliner_training.nn.layer import ForwardPass
from milliner_training.nn.layers import Dense
from milliner_training.nn.losses import MeanSquaredError
from milliner_training.nn.optimizers import Adam
from milliner_training.nn.resnet import convolution, network
from milliner_training.nn.resnet.buffers import BufferPool
from milliner_training.nn.resnet.convolution import ScaledConvolution
from milliner_training.nn.resnet.network import ResNetFeatures
from milliner_training.nn.trainer import Trainer
from milliner_training.nn.training_data import TrainingData
from tests.support.resnets import convolve, plain_features, random_conv, tiny_resnet, windows

RATES = 0.5, 1, 2, 1, 3


def training_pass(weights, threads):
    gradients = {weight: np.full_like(weight.value, np.nan) for weight in weights}
    return ForwardPass(np.random.default_rng(0), gradients, threads=threads)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.fixture
def small_tasks(monkeypatch):
    """Small layers are then cut up as real ones are."""
    limits = {"_GROUP_PIXELS": 20, "_PANEL_STEP": 16, "_PANEL_SIZE": 2000, "_CHUNK_SIZE": 1}
    for name, limit in (limits | {"_FEWEST_TILES": 5}).items():
        monkeypatch.setattr(convolution, name, limit)


@pytest.mark.parametrize("sides", [(1, 2), (7, 7), (8, 13)])
@pytest.mark.parametrize(
    "shape",
    [(48, 80, 3, 1), (5, 21, 3, 1), (48, 32, 3, 2), (37, 70, 1, 1), (16, 32, 1, 2), (3, 8, 7, 2)],
)
def test_a_convolution_and_its_gradients_are_the_plain_ones(small_tasks, shape, sides):
    random = np.random.default_rng(1)
    conv, X = random_conv(random, *shape), random.normal(size=(3, *sides, shape[0])).clip(0)
    layer, Z = ScaledConvolution(conv, 2.0, BufferPool()), convolve(X, conv)
    X, shortcut, dZ = np.float32(X), *np.float32(random.normal(size=(2, *Z.shape)))
    assert_close(layer.forward(X, 2, shortcut), (Z + shortcut).clip(0))

    run, size, stride = training_pass(layer.weights, 2), *shape[2:]
    dX, expected = layer.backward(X, dZ, run), np.zeros(X.size + 1)
    # Each input's number, from 1, shows where the windows came from.
    sources = windows(np.arange(1, X.size + 1).reshape(X.shape), size, stride)
    np.add.at(expected, sources, np.tensordot(dZ, conv.kernel, 1))
    assert_close(dX, expected[1:].reshape(X.shape) * (X > 0))
    W, bias = layer.weights
    dkernel = np.tensordot(dZ, windows(X, size, stride), ([0, 1, 2], [0, 1, 2]))
    scale = conv.kernel[:, 0, 0, 0] / W.value[0, 0, 0]
    assert_close(run.gradients[W], dkernel.transpose(2, 3, 1, 0) * scale)
    assert_close(run.gradients[bias], 2 * dZ.sum(axis=(0, 1, 2)))


@pytest.mark.parametrize(("bottleneck", "shape"), [(False, (37, 48, 3)), (True, (32, 43, 1))])
def test_every_weight_has_the_gradient_of_the_plain_network(small_tasks, bottleneck, shape):
    random, resnet = np.random.default_rng(2), tiny_resnet(bottleneck)
    layer, pixels = (
        ResNetFeatures(resnet, RATES),
        np.float32(random.integers(256, size=(2, *shape))),
    )
    # A flat area, in which the pooling finds equal maxima.
    pixels[:, :20, :20] = 200
    run = training_pass(layer.weights, 2)
    features, backward = layer.forward(pixels, run)
    assert features.shape[1:] == layer.build(shape, random)
    assert_close(features, plain_features(resnet, pixels))

    dY = np.float32(random.normal(size=features.shape))
    backward(dY.copy())
    for weight in layer.weights:
        weight.value = np.float64(weight.value)
    before = np.vdot(dY, plain_features(layer.resnet(), pixels))
    for weight in layer.weights:
        change = 1e-8 * random.normal(size=weight.value.shape)
        weight.value += change
        after = np.vdot(dY, plain_features(layer.resnet(), pixels))
        gradient = run.gradients[weight]
        assert abs(np.vdot(gradient, change) - (after - before)) < 1e-11 * np.linalg.norm(gradient)
        before = after


def trained_weights(threads):
    random, layers = np.random.default_rng(3), [ResNetFeatures(tiny_resnet(), RATES), Dense(1)]
    X = random.integers(256, size=(7, 32, 32, 3), dtype=np.uint8)
    layers[1].build(layers[0].build(X.shape[1:], random), random)
    samples = TrainingData(X, np.float32(random.normal(size=(7, 1))), np.ones(7, np.float32))
    trainer = Trainer(layers, MeanSquaredError(), Adam(1e-3, epsilon=1e-2), random)
    for _ in range(2):
        trainer.epoch(samples, 7, threads=threads)
    return np.concatenate([weight.value.ravel() for weight in trainer.weights])


def test_threads_do_not_change_what_is_learned(small_tasks):
    np.testing.assert_array_equal(trained_weights(1), trained_weights(3))


def test_a_batch_that_is_too_large_to_hold_takes_the_same_step_in_parts(monkeypatch):
    whole = trained_weights(2)
    monkeypatch.setattr(network, "_MOST_KEPT", 15_000)
    in_parts = trained_weights(2)
    assert not np.array_equal(in_parts, whole)
    np.testing.assert_allclose(in_parts, whole, atol=2e-5)


def test_a_buffer_is_used_again_only_when_its_last_view_has_gone():
    pool = BufferPool()
    view = pool.take(4, 8)[1:].reshape(-1)[::2]
    address = view.ctypes.data - 32
    other = pool.take(4, 8)
    assert not np.shares_memory(view, other)
    del view
    assert pool.take(30).ctypes.data == address
