from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from milliner_models.errors import InvalidInput
from milliner_models.schema import Classification, Regression
from milliner_training.learning import Examples
from milliner_training.scoring import cost, mean_with_interval, score
from milliner_training.splits import folds, hold_out


def classes(y):
    y = np.array(y, np.int32)
    return Examples(np.zeros((len(y), 1), np.float32), y, "classification", int(y.max()) + 1)


@given(st.lists(st.integers(0, 4), min_size=2, max_size=40), st.integers(0, 9))
def test_each_row_is_scored_once_by_a_model_that_did_not_learn_it(y, seed):
    splits = folds(classes(y), 5, seed)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(y)))
    assert all(sorted([*learn, *held]) == list(range(len(y))) for learn, held in splits)


def test_a_rare_class_keeps_its_share_and_a_lone_row_is_learned_from():
    examples = classes([0] * 959 + [1] * 40 + [2])
    for seed in range(10):
        learn, held = hold_out(examples, 0.2, seed)
        assert np.bincount(examples.y[held], minlength=3)[1:].tolist() == [8, 0]
        assert 999 in learn


@pytest.mark.parametrize("count", [3, 30, 900])
def test_a_group_is_never_on_both_sides(count):
    random = np.random.default_rng(0)
    groups = random.integers(count, size=2000)
    examples = replace(classes(random.integers(2, size=2000)), groups=groups)
    for learn, held in [*folds(examples, 5, 0), hold_out(examples, 0.2, 0)]:
        assert not set(groups[learn]) & set(groups[held])


def test_by_time_every_scored_row_is_later_than_every_learned_one():
    times = np.random.default_rng(0).integers(20, size=500).astype(float)
    examples = replace(classes([0, 1] * 250), times=times)
    for learn, held in [*folds(examples, 5, 0), hold_out(examples, 0.2, 0)]:
        assert times[learn].max() < times[held].min()
    with pytest.raises(InvalidInput, match="two different times"):
        hold_out(replace(examples, times=np.ones(500)), 0.2, 0)


def test_scores_are_scikit_learns():
    random = np.random.default_rng(0)
    examples, p = classes(random.integers(2, size=300)), random.dirichlet([1, 1], 300)
    found = score(p, examples, Classification("y", ("a", "b"), positive=1, threshold=0.3)).metrics
    y, said = examples.y, p[:, 1] >= 0.3
    assert {name: estimate.value for name, estimate in found.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, said),
            "log_loss": metrics.log_loss(y, p),
            "precision": metrics.precision_score(y, said),
            "recall": metrics.recall_score(y, said),
        }
    )


def test_the_regression_cost_is_half_the_mean_squared_error():
    examples = Examples(np.zeros((2, 1), np.float32), np.array([1.0, 5.0]), "regression", 1)
    predicted = np.array([[2.0], [2.0]])
    assert cost(predicted, examples) == 2.5
    rmse = score(predicted, examples, Regression("y", 2)).metrics["rmse"]
    assert rmse.value == pytest.approx(5**0.5)


def test_intervals_cover_the_truth_95_times_in_100_with_and_without_groups():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    plain = [mean_with_interval(random.normal(size=30)) for _ in range(600)]
    grouped = [mean_with_interval(random.normal(size=30)[groups], groups) for _ in range(600)]
    for estimates in (plain, grouped):
        assert 0.92 < np.mean([e.low <= 0 <= e.high for e in estimates]) < 0.98


def test_a_perfect_score_on_few_rows_keeps_its_doubt():
    examples = classes([0, 1] * 10)
    accuracy = score(np.eye(2)[examples.y], examples, Classification("y", (0, 1))).metrics[
        "accuracy"
    ]
    assert (accuracy.value, round(accuracy.low, 2)) == (1, 0.84)
