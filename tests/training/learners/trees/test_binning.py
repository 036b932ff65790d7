import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from milliner_training.learners.trees.binning import GAP_BIN, LAST_BIN, bin_table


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


def test_a_heavy_value_gets_a_bin_to_itself():
    binned = binned_alone([1, 2, 3, 4, 5, 5, 5, 5, 5, 5, 6, 7], max_bins=4)
    assert binned.edges[0, :5].tolist() == [-np.inf, 2.5, 4.5, 5.5, np.inf]
