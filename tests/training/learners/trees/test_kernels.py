"""Each fast kernel against a plain slow one."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from milliner_models.jit.pointers import pointer
from milliner_training.learners.trees.binning import GAP_BIN, LAST_BIN, bin_table
from milliner_training.learners.trees.gbdt.gradients import exponential
from milliner_training.learners.trees.growing.splitting import (
    LANES,
    NO_SPLIT,
    SplitContext,
    best_cut,
)


def bins_of(binned):
    """`[rows, features]`, in the table's own order of columns."""
    matrix = binned.matrix
    narrow, again = (
        tiles.transpose(1, 0, 2).reshape(matrix.rows, -1)[:, : matrix.narrow_columns]
        for tiles in (matrix.tiles, matrix.by_column)
    )
    np.testing.assert_array_equal(narrow, again)
    return np.hstack([narrow, matrix.wide.T])[:, np.argsort(binned.features)]


def binned_alone(column, max_bins=LAST_BIN):
    X = np.asarray(column, np.float32)[:, None]
    return bin_table([X], (0,), np.ones(len(X), np.float32), max_bins, 1)


@given(arrays(np.float32, st.integers(1, 300), elements=st.floats(width=32, allow_infinity=False)))
def test_few_values_get_a_bin_each_whatever_their_size(column):
    binned = binned_alone(column[:LAST_BIN])
    gaps = np.isnan(column[:LAST_BIN])
    expected = np.unique(column[:LAST_BIN], return_inverse=True)[1] + 1
    np.testing.assert_array_equal(bins_of(binned)[:, 0], np.where(gaps, GAP_BIN, expected))


@pytest.mark.parametrize(("columns", "tile", "threads"), [(5, 1, 1), (37, 16, 3), (70, 16, 2)])
def test_bins_are_those_of_a_plain_search(columns, tile, threads):
    random = np.random.default_rng(0)
    X = random.standard_cauchy((5000, columns)).astype(np.float32)
    X[:, 1], X[:, 3] = random.integers(3000, size=5000), random.integers(LAST_BIN, size=5000)
    X[random.random(X.shape) < 0.1] = np.nan
    levels = (0, 3000, 0, LAST_BIN) + (0,) * (columns - 4)
    binned = bin_table([X[:4000], X[4000:]], levels, np.ones(4000), LAST_BIN, threads, tile)
    for edges, feature in zip(binned.edges, binned.features, strict=True):
        column = X[:, feature]
        expected = column + 1 if levels[feature] else np.searchsorted(edges, column)
        expected = np.where(np.isnan(column), GAP_BIN, expected)
        np.testing.assert_array_equal(bins_of(binned)[:, feature], expected)


@pytest.mark.parametrize("commonest", [-9, 0, 9])
def test_a_common_value_leaves_the_other_bins_to_the_rest(commonest):
    rest = np.random.default_rng(0).normal(size=4900)
    counts = np.bincount(bins_of(binned_alone([*rest, *[commonest] * 50_000], 50))[:, 0])[1:]
    assert len(counts) == 50
    assert counts.max() == 50_000
    assert np.sort(counts)[-2] < 110


@numba.njit
def _best_cut(sums, count, extra, context):
    return best_cut(pointer(sums), count, extra, context)


@given(
    st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([0.0, 5e4]), st.integers(1, 10**7)
)
def test_the_best_cut_is_that_of_a_plain_scan(seed, count, reg_lambda, least):
    random = np.random.default_rng(seed)
    g, h = random.integers(-(10**6), 10**6, count + 1), random.integers(1, 10**6, count + 1)
    packed = (g << 32) + h
    cumulative = np.append(packed[1:].cumsum(), random.integers(2**62, size=LANES))
    score, place = _best_cut(
        cumulative, count, packed[0], SplitContext(packed.sum(), reg_lambda, least)
    )

    left_g, left_h = g.cumsum()[1:].astype(float), h.cumsum()[1:]
    allowed = np.minimum(left_h, h.sum() - left_h) >= least
    if not allowed.any():
        assert score == NO_SPLIT
        return
    a, b = left_h + reg_lambda, np.maximum(h.sum() - left_h, 1) + reg_lambda
    gains = left_g**2 / a + (g.sum() - left_g) ** 2 / b - float(g.sum()) ** 2 / (a + b)
    assert allowed[place]
    assert gains[place] == pytest.approx(gains[allowed].max(), rel=1e-4)
    assert score * (a + b)[place] == pytest.approx(gains[place], rel=1e-4)


def test_the_exponential_is_as_exact_as_float32_allows():
    x = np.linspace(-40, 40, 2001, dtype=np.float32)
    found = numba.vectorize(lambda value: exponential(value))(x)
    np.testing.assert_allclose(found, np.exp(x.astype(float)), rtol=5e-6)
