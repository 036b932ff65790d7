import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from milliner_training.nn.kernels import dropout
from milliner_training.nn.products import input_gradient, matrix, multiply, weight_gradient

SIZES = st.integers(1, 20) | st.integers(60, 270)
SHARES = st.sampled_from([0.0, 0.1, 0.4, 1.0])


@given(SIZES, SIZES, SIZES, SHARES, SHARES)
@example(129, 131, 133, 0.1, 1.0)
@example(129, 131, 133, 1.0, 0.1)
def test_products_agree_with_numpy(rows, inputs, units, share_of_X, share_of_dZ):
    random = np.random.default_rng(0)

    def some(share, *shape):
        return random.standard_normal(shape, np.float32) * (random.random(shape) < share)

    X, dZ = some(share_of_X, rows, inputs), some(share_of_dZ, rows, units)
    W, b = some(1, inputs, units), some(1, units)
    guarded = np.full((inputs + 2, units), np.nan, np.float32)
    weight_gradient(matrix(X), dZ, guarded[1:-1])
    assert np.isnan(guarded[[0, -1]]).all()
    np.testing.assert_allclose(guarded[1:-1], X.T @ dZ, atol=2e-4)
    np.testing.assert_allclose(multiply(matrix(X), W, b, 0.0), np.maximum(X @ W + b, 0), atol=2e-4)
    np.testing.assert_allclose(input_gradient(dZ, W), dZ @ W.T, atol=2e-4)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_kernels_are_right_with_narrow_vectors_and_no_masked_moves():
    narrow = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
    code = (
        "import tests.conftest; from tests.training.nn import test_products;"
        "from tests.models.steps import test_networks;"
        "test_products.test_products_agree_with_numpy();"
        "test_networks.test_a_network_in_one_kernel_equals_its_steps_one_by_one()"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | narrow, check=True)


def test_dropout_drops_its_share_and_keeps_the_mean():
    ones, first, second = np.ones((3, 100_000), np.float32)
    dropout(ones, 0.3, 1, first)
    dropout(ones, 0.3, 2**32 - 5, second)
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
