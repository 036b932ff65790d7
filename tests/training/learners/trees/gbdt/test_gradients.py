import numba
import numpy as np

from milliner_training.learners.trees.gbdt.gradients import exponential


def test_the_exponential_is_as_exact_as_float32_allows():
    x = np.linspace(-40, 40, 2001, dtype=np.float32)
    found = numba.vectorize(lambda value: exponential(value))(x)
    np.testing.assert_allclose(found, np.exp(x.astype(float)), rtol=5e-6)
