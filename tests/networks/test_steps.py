import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from milliner_models.description import Description
from milliner_models.errors import DamagedModel
from milliner_models.publishing import checked_files
from milliner_models.schema import Features, ImageInput
from milliner_models.steps.activations import Relu, Tanh
from milliner_models.steps.combine import Chain
from milliner_models.steps.convolution import Convolution, Pool
from milliner_models.steps.dense import Dense, Reshape, Scale, Widen
from milliner_models.steps.expansion import Expand, Flags, Lookup, Ramps
from milliner_training.learning import Examples
from milliner_training.networks.expansion import learn_expansion
from tests.support.trees import random_rows, table_of

PAIRS = st.tuples(st.integers(1, 3), st.integers(1, 3))
EXPAND = Expand(
    Ramps(np.int32([0, 0]), *np.array([[0, 0], [10, 0], [4, 0], [0.5, 0], [-1, 1]], float)),
    Flags(np.int32([1]), np.int32([1])),
    [Lookup(1, np.float32([[7], [8], [9]]))],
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
    step, _ = learn_expansion(Examples(X, y, "classification", 3, levels), 0, bins=8)
    dense = Dense(random.standard_normal((step.width, 4), np.float32), ones(4))
    assert_engines_agree(table_of(levels), [step, dense, Relu(), Tanh()], X)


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
        (Reshape((-2, -2)), (4,)),
        (Convolution(ones(3, 1, 2), ones(2), (0,), "same"), (5, 1)),
        (Convolution(ones(3, 3, 1, 2), ones(2), (1, 1), "valid"), (2, 5, 1)),
        (Convolution(ones(3, 2, 2), ones(2), (1,), "valid"), (5, 1)),
        (Pool("max", (2, 2), (2, 2)), (5, 1)),
        (EXPAND, (1,)),
        (structs.replace(EXPAND, flags=Flags(np.int32([0]), np.int32([]))), (2,)),
        (structs.replace(EXPAND, lookups=[Lookup(0, ones(0, 1))]), (2,)),
    ],
)
def test_a_damaged_step_is_refused(step, shape):
    with pytest.raises(DamagedModel):
        step.check(shape)
