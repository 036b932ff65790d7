import numpy as np
import pytest
from sklearn.metrics import f1_score

from milliner_training.core.f1_threshold import best_threshold


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_no_threshold_gives_a_better_f1(seed, is_weighted):
    random = np.random.default_rng(seed)
    probabilities = (random.random(30) ** 3).round(1 + seed).astype(np.float32) + np.float32(1e-6)
    is_positive = random.random(30) < probabilities
    weights = random.exponential(size=30) if is_weighted else None

    def f1_from(least):
        return f1_score(is_positive, probabilities >= np.float32(least), sample_weight=weights)

    threshold, f1 = best_threshold(probabilities, is_positive, weights)
    assert f1 == pytest.approx(f1_from(threshold))
    assert f1 == pytest.approx(max(map(f1_from, probabilities)))
