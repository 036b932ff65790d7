import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliner_models.jit.pointers import pointer
from milliner_training.learners.trees.growing.splitting import (
    LANES,
    NO_SPLIT,
    SplitContext,
    best_cut,
)


@numba.njit
def _best_cut(sums, count, extra, context):
    return best_cut(pointer(sums), count, extra, context, 0)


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
