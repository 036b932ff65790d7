import numpy as np
import pytest
from sklearn import metrics as peer

from milliner_models.spec.schema import Classification, Multilabel
from milliner_training.core.examples import Examples
from milliner_training.core.metrics import metric_losses, score

TWO = Classification("y", (0, 1))


def two_classes(seed, rows=600):
    random = np.random.default_rng(seed)
    # Rounded, so that there are ties.
    chances = (random.random(rows) ** 3).round(2)
    y = (random.random(rows) < chances).astype(np.int32)
    return np.column_stack([1 - chances, chances]), Examples(y[:, None], y, "classification", 2)


@pytest.mark.parametrize("seed", range(3))
def test_two_classes_are_scored_as_scikit_learn_does(seed):
    scores, examples = two_classes(seed)
    found, y = score(scores, examples, TWO, "f1").metrics, examples.y
    assert found["auc"].value == pytest.approx(peer.roc_auc_score(y, scores[:, 1]))
    expected = peer.average_precision_score(y, scores[:, 1])
    assert found["average_precision"].value == pytest.approx(expected)
    assert found["f1"].value == pytest.approx(peer.f1_score(y, scores[:, 1] > 0.5))
    assert metric_losses(scores, examples, TWO, "auc").mean() == pytest.approx(
        1 - found["auc"].value
    )


def test_f1_is_averaged_over_classes_and_over_labels():
    random = np.random.default_rng(0)
    scores, y = random.random((200, 4)), random.integers(4, size=200)
    classes = Examples(scores, y, "classification", 4)
    found = score(scores, classes, Classification("y", (0, 1, 2, 3)), "f1").metrics["f1"]
    assert found.value == pytest.approx(peer.f1_score(y, scores.argmax(axis=1), average="macro"))
    y = random.integers(2, size=(200, 4), dtype=np.uint8)
    labels = Examples(scores, y, "multilabel", 4)
    found = score(scores, labels, Multilabel(tuple("abcd")), "f1").metrics["f1"]
    assert found.value == pytest.approx(peer.f1_score(y, scores > 0.5, average="macro"))


@pytest.mark.parametrize("name", ["auc", "average_precision", "f1"])
def test_an_interval_holds_the_true_value_19_times_in_20(name):
    truth = score(*two_classes(1000, 300_000), TWO, "f1").metrics[name].value
    found = [score(*two_classes(seed), TWO, "f1").metrics[name] for seed in range(300)]
    assert 0.91 < np.mean([each.low <= truth <= each.high for each in found]) < 0.995
