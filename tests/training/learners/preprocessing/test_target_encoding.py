from dataclasses import replace

import numpy as np
import pytest

from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.registry import make_learner
from milliner_training.learners.preprocessing.target_encoding import PRIOR_ROWS, TargetEncoder
from tests.support.made_up import examples_of


@pytest.mark.parametrize("kind", ["linear", "mlp"])
@pytest.mark.parametrize("apart", ["groups", "times"])
def test_a_wide_category_inside_the_groups_does_not_hide_the_real_signal(kind, apart):
    """A group's rows share a level and nearly share x, so a leaked mean can stand in for x."""
    random, levels = np.random.default_rng(0), 1500
    codes = np.arange(levels).repeat(8)
    x, effect = random.normal(size=(2, levels))[:, codes]
    examples = examples_of(np.column_stack([x, codes]), x + effect / 2, (0, levels))
    examples = replace(examples, **{apart: codes})
    learn, new_groups = examples.take(codes < 1200), examples.take(codes >= 1200)

    predictor = make_learner(kind).fit(learn, Context()).predictor

    unavoidable = cost(x[codes >= 1200, None], new_groups)
    assert cost(predict_scores(predictor, new_groups.X), new_groups) < 1.25 * unavoidable


def test_a_level_gets_its_count_and_its_smoothed_mean():
    codes, y = np.array([0, 0, 0, 2]), np.array([1.0, 1, -1, -1])
    encoder = TargetEncoder(examples_of(codes[:, None], y), seed=0, max_targets=1)
    table = encoder.encode(codes, 4, with_count=True).table
    assert np.expm1(table[:, 0]) == pytest.approx([3, 0, 1, 0])
    assert table[:, 1] == pytest.approx([1 / (3 + PRIOR_ROWS), 0, -1 / (1 + PRIOR_ROWS), 0])


def test_of_many_classes_the_commonest_are_encoded():
    y = np.arange(5, dtype=np.int32).repeat([10, 40, 10, 30, 10])
    encoder = TargetEncoder(Examples(y[:, None], y, "classification", 5), seed=0, max_targets=2)
    assert encoder.encode(y, 5).table.argmax(axis=0).tolist() == [1, 3]
