import numpy as np
import pytest

from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores
from milliner_training.core.registry import make_learner
from tests.support.made_up import examples_of


@pytest.mark.parametrize("kind", ["boosting", "mlp"])
def test_absolute_error_predicts_the_median(kind):
    random = np.random.default_rng(0)
    x = random.integers(2, size=(1000, 1))
    # The medians are 0 and 5, and the means 4 more.
    y = 5 * x[:, 0] + 0.1 * random.normal(size=1000) + 40.0 * (random.random(1000) < 0.1)
    fitted = make_learner(kind, {"loss": "absolute_error"}).fit(examples_of(x, y), Context())
    answers = predict_scores(fitted.predictor, np.float32([[0], [1]]))[:, 0]
    np.testing.assert_allclose(answers, [0, 5], atol=0.4)
