from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics, model_selection

from milliner_models.errors import InvalidInput
from milliner_models.spec.schema import Classification, Regression
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import cost, mean_with_interval, score, students_t
from milliner_training.core.splits import folds, hold_out, partition_in_place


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


@given(st.lists(st.integers(0, 4), min_size=5, max_size=60), st.integers(0, 9))
def test_folds_differ_by_at_most_one_row_of_each_class(y, seed):
    counts = [np.bincount(np.array(y)[held], minlength=5) for _, held in folds(classes(y), 5, seed)]
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(np.sum(counts, axis=1)) <= 1


def test_groups_are_balanced_as_well_as_scikit_learn_balances_them():
    def imbalance(splits):
        return np.std([np.bincount(y[held], minlength=3) / np.bincount(y) for _, held in splits])

    random, ratios = np.random.default_rng(0), []
    for seed in range(10):
        groups = random.geometric(0.04, size=1000)
        y = np.where(random.random(1000) < 0.7, groups % 7 // 3, 0)
        theirs = model_selection.StratifiedGroupKFold(shuffle=True, random_state=seed)
        ours = folds(replace(classes(y), groups=groups), 5, seed)
        ratios.append(imbalance(ours) / imbalance(theirs.split(y, y, groups)))
    assert np.mean(ratios) < 1.1


def test_rows_that_are_moved_apart_stay_whole_and_are_taken_without_a_copy():
    examples = replace(classes(np.arange(900) % 3), X=np.arange(900.0)[:, None])
    split = hold_out(examples, 0.2, 0)
    for before, after in zip(split, partition_in_place(examples, split), strict=True):
        part = examples.take(after)
        assert part.X[:, 0].tolist() == before.tolist()
        assert part.y.tolist() == (before % 3).tolist()
        assert np.shares_memory(part.X, examples.X)


def test_students_t_is_scipys():
    for freedom in [*range(1, 40), 10**6]:
        assert students_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=2e-4)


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
            "auc": metrics.roc_auc_score(y, p[:, 1]),
            "average_precision": metrics.average_precision_score(y, p[:, 1]),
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


def test_one_row_is_shown_with_no_interval():
    one = Examples(np.zeros((1, 1)), np.array([5.0]), "regression", 1)
    scores = score(np.array([[2.0]]), one, Regression("y", 1.0))
    assert str(scores) == "RMSE 3 (no interval), MAE 3 (no interval)"


@pytest.mark.parametrize("seed", range(5))
def test_by_time_and_group_the_scored_rows_are_later_and_of_other_groups(seed):
    random = np.random.default_rng(seed)
    times, groups = random.integers(20, size=500).astype(float), random.integers(90, size=500)
    examples = replace(classes([0, 1] * 250), times=times, groups=groups)
    for learn, held in [*folds(examples, 5, seed), hold_out(examples, 0.2, seed)]:
        assert times[learn].max() < times[held].min()
        assert not set(groups[learn]) & set(groups[held])


def test_the_interval_of_dated_rows_holds_the_next_periods_score():
    random, held = np.random.default_rng(0), []
    for _ in range(200):
        spreads = np.repeat(random.lognormal(0, 0.3, 7), 100)
        y, times = random.normal(0, spreads), np.arange(700.0)
        examples = Examples(np.zeros((700, 1), np.float32), y, "regression", 1, times=times)
        mae = score(np.zeros((600, 1)), examples.take(slice(600)), Regression("y", 1)).metrics[
            "mae"
        ]
        held.append(mae.low < np.abs(y[600:]).mean() < mae.high)
    assert 0.88 < np.mean(held) < 0.99
