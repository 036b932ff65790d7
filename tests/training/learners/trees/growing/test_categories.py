import numba
import numpy as np
import pytest

from milliner_training.learners.trees.growing.categories import make_occupied_bins, spread_of
from milliner_training.learners.trees.growing.splitting import SplitContext


@numba.njit
def _compiled_spread(occupied, count, context):
    return spread_of(occupied, count, context)


@pytest.mark.parametrize("count", [2, 3, 4, 7, 31, 32, 39, 64, 1003])
def test_the_spread_is_right_and_compiling_does_not_change_how_it_rounds(count):
    random = np.random.default_rng(count)
    g, h = random.integers(-(10**6), 10**6, count), random.integers(1, 10**6, count)
    occupied = make_occupied_bins((count,))
    occupied.sums[:] = (g << 32) + h
    context = SplitContext(int(occupied.sums.sum()), 300.0, 1)

    found = _compiled_spread(occupied, count, context)

    excess = g - g.sum() / h.sum() * h
    assert found == pytest.approx(((excess**2 / (h + 300)).sum(), (h / (h + 300)).sum()))
    assert found == spread_of(occupied, count, context)
