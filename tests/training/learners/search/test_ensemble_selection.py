import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from milliner_models.spec.schema import Classification
from milliner_training.learners.search.criterion import Criterion
from milliner_training.learners.search.ensemble_selection import (
    adjust_weights,
    bag_weights,
    choose_weights,
)
from tests.support.made_up import examples_of


def test_blending_joins_opposite_errors_and_leaves_out_a_poor_candidate():
    error = np.random.default_rng(0).normal(size=200)
    cost = Criterion(examples_of(error[:, None], error)).cost
    weights, blended = choose_weights([error, -error, 5 + error], cost, lambda _: True)
    assert weights == {0: 0.5, 1: 0.5}
    assert blended == pytest.approx(0)
    assert choose_weights([error, -2 * error], cost, lambda chosen: len(chosen) < 2)[0] == {0: 1}


def two_classes(metric):
    """A criterion, the true log odds, and noise."""
    random = np.random.default_rng(0)
    logits, noise = 2 * random.normal(size=(2, 2000))
    y = random.logistic(size=2000) < logits - 1
    return (
        Criterion(examples_of(noise[:, None], y), metric, Classification("y", (0, 1))),
        logits,
        noise,
    )


def probabilities(logits):
    return 1 / (1 + np.exp(np.outer(logits, [1, -1])))


@pytest.mark.parametrize("metric", ["auc", "f1"])
def test_weight_moves_to_a_candidate_that_ranks_well_with_wrong_probabilities(metric):
    criterion, logits, noise = two_classes(metric)
    ranked = {1: probabilities(logits + 1), 0: probabilities((logits + noise) / 2 - 1)}
    weights, loss = adjust_weights({0: 1.0}, ranked, criterion, lambda _: True)
    assert weights[1] > 0.5 and sum(weights.values()) == pytest.approx(1)
    blend, y = sum(weights[n] * ranked[n][:, 1] for n in weights), criterion.held.y
    if metric == "auc":
        assert 1 - loss == pytest.approx(roc_auc_score(y, blend))
    else:
        assert 1 - loss >= f1_score(y, blend > 0.5)
    assert adjust_weights({0: 1.0}, ranked, criterion, lambda _: False)[0] == {0: 1.0}


def test_weight_stays_where_a_gain_is_only_chance():
    criterion, logits, _ = two_classes("auc")
    jitters = 0.1 * np.random.default_rng(1).normal(size=(4, 2000))
    ranked = dict(enumerate(probabilities(logits + each) for each in (0, *jitters)))
    assert adjust_weights({0: 1.0}, ranked, criterion, lambda _: True)[0] == {0: 1.0}


def test_one_lucky_row_does_not_win_all_the_weight():
    steady, lucky = np.random.default_rng(0).normal(size=200) * np.array([[1.0], [1.5]])
    steady[0], lucky[0] = 100, 80
    criterion = Criterion(examples_of(np.zeros((200, 1)), np.zeros(200)))
    weights, _ = choose_weights([steady, lucky], criterion.cost, lambda _: True)
    resampled = [each.cost for each in criterion.resamples()]
    bagged = bag_weights(weights, [steady, lucky], resampled, lambda _: True)
    assert weights == {1: 1} and bagged[0] > 0.15 and sum(bagged.values()) == pytest.approx(1)
    assert bag_weights(weights, [steady, lucky], resampled, lambda some: len(some) < 2) == {1: 1}


@pytest.mark.parametrize(("rows", "is_hedged"), [(200, True), (5000, False)])
def test_a_few_flawless_rows_do_not_give_all_the_weight_to_the_surest(rows, is_hedged):
    criterion = Criterion(examples_of(np.zeros((rows, 1)), np.arange(rows) % 2))
    surest, careful = np.full(rows, 1 - 1e-9), np.full(rows, 0.98)
    weights, _ = choose_weights([surest, careful], criterion.smooth_loss, lambda _: True)
    assert (1 in weights) == is_hedged
