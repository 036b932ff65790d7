import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from scipy import special

from milliner_models.errors import DamagedModel
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Features, ImageInput
from milliner_models.steps.activations import Logistic, Relu, Softmax, Tanh
from milliner_models.steps.combine import Chain
from milliner_models.steps.convolution import Convolution, Pool
from milliner_models.steps.dense import Dense, Reshape, Scale, Widen
from milliner_models.steps.expansion import CodeLookup, Expand, Flags, Ramps
from milliner_models.steps.features import Clip
from milliner_models.store.publishing import checked_files
from milliner_training.core.examples import Examples
from milliner_training.learners.preprocessing.expansion import learn_expansion
from tests.support.trees import random_rows, table_of

PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))
EXPAND = Expand(
    Ramps(np.int32([0, 0]), *np.array([[0, 0], [10, 0], [4, 0], [0.5, 0], [-1, 1]], float)),
    Flags(np.int32([1]), np.int32([1])),
    [CodeLookup(1, np.float32([[7], [8], [9]]))],
)


def ones(*shape):
    return np.ones(shape, np.float32)


def assert_engines_agree(source, steps, X):
    (width,) = Chain(steps).check(source.shape)
    description = Description(input=source, output=Features(width), predictor=Chain(steps))
    assert checked_files(description, X)


def test_an_expansion_clips_fills_flags_and_looks_up():
    found = EXPAND.compile(1)(np.float32([[6, 0], [99, 1], [np.nan, np.nan]]))
    assert found.dtype == np.float64
    assert found.tolist() == [[1, 0, 0, 7], [3, 0, 1, 8], [-1, 1, 0, 9]]


@pytest.mark.parametrize("levels", [(0,), (3,), (0, 500, 0, 2)])
def test_both_engines_expand_a_table_alike(levels):
    random = np.random.default_rng(0)
    X, y = random_rows(random, levels, 900), random.integers(3, size=900)
    step = learn_expansion(Examples(X, y, "classification", 3, levels), 0, bins=8).step
    dense = Dense(random.standard_normal((step.width, 4), np.float32), ones(4))
    assert_engines_agree(table_of(levels), [step, dense, Relu(), Tanh()], X)


@functools.cache
def expansion_of(levels):
    random = np.random.default_rng(0)
    X, y = random_rows(random, levels, 3000), random.integers(3, size=3000)
    return learn_expansion(Examples(X, y, "classification", 3, levels), 0, bins=40).step, X


@given(
    st.sampled_from([(0,), (3,), (0, 2000, 0, 2, 300)]),
    st.lists(st.integers(1, 20) | st.integers(60, 150) | st.sampled_from(["relu", "scale"])),
    st.sampled_from([0, 1, 33, 70]),
    st.sampled_from([np.float32, np.float64]),
)
def test_a_network_in_one_kernel_equals_its_steps_one_by_one(levels, parts, rows, dtype):
    random, (expansion, X) = np.random.default_rng(0), expansion_of(levels)
    steps, width, X = [expansion], expansion.width, X[:rows].astype(dtype)
    for part in parts[:6]:
        if part == "relu":
            steps.append(Relu())
        elif part == "scale":
            steps.append(Scale(random.standard_normal(width), random.standard_normal(1)))
        else:
            weights = random.standard_normal((width + 1, part), np.float32) / width**0.5
            steps.append(Dense(weights[1:], weights[0]))
            width = part
    expected = functools.reduce(lambda x, step: step.compile(1)(x), steps, X)
    np.testing.assert_allclose(Chain(steps).compile(1)(X), expected, rtol=0, atol=1e-11)


def test_a_networks_answer_depends_on_neither_its_batch_nor_the_threads():
    expansion, X = expansion_of((0, 2000, 0, 2, 300))
    weights = np.random.default_rng(0).standard_normal((expansion.width, 90), np.float32)
    network = Chain([expansion, Dense(weights, ones(90)), Softmax()])
    together = network.compile(3)(X)
    assert np.array_equal(together, network.compile(1)(X))
    assert np.array_equal(together[77:78], network.compile(1)(X[77:78]))


def test_a_linear_model_with_no_ramps_runs_on_several_threads():
    expansion = structs.replace(EXPAND, ramps=Ramps(np.int32([]), *np.empty((5, 0))))
    run = Chain([expansion, Dense(ones(2, 1), ones(1))]).compile(2)
    assert run(np.float32([[0, 0], [0, 1]])).tolist() == [[8], [10]]


def test_links_take_pixels():
    pixels = np.uint8([[3, 3]])
    assert Softmax().compile(1)(pixels).tolist() == [[0.5, 0.5]]
    assert Logistic().compile(1)(pixels[:, :1])[0, 1] == pytest.approx(special.expit(3))


@pytest.mark.parametrize("width", [1, 3, 8, 21])
def test_links_are_exact_even_for_extreme_logits(width):
    random = np.random.default_rng(0)
    logits = random.standard_normal((500, width)) * 10.0 ** random.integers(-3, 5, (500, 1))
    first, close = logits[:, :1], {"rtol": 1e-14, "atol": 1e-300}
    both = special.expit(np.hstack([-first, first]))
    np.testing.assert_allclose(Logistic().compile(1)(first), both, **close)
    np.testing.assert_allclose(Softmax().compile(1)(logits), special.softmax(logits, 1), **close)


@given(PAIRS, PAIRS, st.sampled_from(["valid", "same"]), st.sampled_from(["max", "mean"]))
def test_both_engines_slide_windows_alike(window, strides, padding, summary):
    random = np.random.default_rng(0)
    steps = [
        Scale(np.array([0.01, 0.02, 0.03]), np.array([-1.0])),
        Convolution(random.standard_normal((*window, 3, 2), np.float32), ones(2), strides, padding),
        Pool(summary, strides, window),
    ]
    steps.append(Reshape((int(np.prod(Chain(steps).check((10, 11, 3)))),)))
    steps.append(Widen())
    X = random.integers(256, size=(3, 10, 11, 3), dtype=np.uint8)
    assert_engines_agree(ImageInput(10, 11, 3), steps, X)


@pytest.mark.parametrize(
    ("step", "shape"),
    [
        (Dense(ones(3, 2), ones(2)), (4,)),
        (Dense(ones(3, 2), ones(3)), (3,)),
        (Dense(ones(3, 2) * np.nan, ones(2)), (3,)),
        (Scale(ones(2), ones(1)), (3,)),
        (Clip(np.zeros((2, 2)), np.ones((2, 2))), (2, 2)),
        (Reshape((-2, -2)), (4,)),
        (Convolution(ones(3, 1, 2), ones(2), (0,), "same"), (5, 1)),
        (Convolution(ones(3, 3, 1, 2), ones(2), (1, 1), "valid"), (2, 5, 1)),
        (Convolution(ones(3, 2, 2), ones(2), (1,), "valid"), (5, 1)),
        (Pool("max", (2, 2), (2, 2)), (5, 1)),
        (EXPAND, (1,)),
        (structs.replace(EXPAND, flags=Flags(np.int32([0]), np.int32([]))), (2,)),
        (structs.replace(EXPAND, flags=Flags(np.int32([0]), np.int32([-1]))), (2,)),
        (structs.replace(EXPAND, flags=Flags(np.int32([0, 0]), np.int32([1, 1]))), (2,)),
        (structs.replace(EXPAND, lookups=[CodeLookup(0, ones(0, 1))]), (2,)),
    ],
)
def test_a_damaged_step_is_refused(step, shape):
    with pytest.raises(DamagedModel):
        step.check(shape)
