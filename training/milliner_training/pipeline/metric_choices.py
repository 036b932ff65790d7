"""What `--metric` chooses: a search's criterion, a learner's loss, and the threshold for F1."""

from dataclasses import replace

from msgspec import structs

from milliner_models.spec.schema import Classification
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.f1_threshold import best_threshold
from milliner_training.core.held_out import without_features
from milliner_training.core.learner import Learner
from milliner_training.core.metrics import positive_class, score
from milliner_training.core.options import Options
from milliner_training.core.wrappers import with_innermost
from milliner_training.learners.search.result import OutOfFold
from milliner_training.pipeline.trained import Trained


def for_metric(learner: Learner, dataset: Dataset, options: Options) -> Learner:
    output = dataset.output
    if wants_threshold(dataset.examples, options):  # so one that live has passed on does not count
        output = structs.replace(output, threshold=None)

    def aim(inner: Learner) -> Learner:
        if options.model == "auto":
            return structs.replace(inner, metric=options.metric, output=output)
        has_loss = options.model in ("boosting", "mlp") and "loss" not in options.settings
        if options.metric == "mae" and has_loss:
            return structs.replace(inner, loss="absolute_error")
        return inner

    return with_innermost(learner, aim) if options.metric and dataset.examples.levels else learner


def wants_threshold(examples: Examples, options: Options) -> bool:
    has_two_classes = examples.task == "classification" and examples.outputs == 2
    return has_two_classes and options.metric == "f1" and options.threshold is None


def with_best_threshold(trained: Trained, out_of_fold: OutOfFold | None) -> tuple[Trained, str]:
    """The same fit, scored at that threshold, and a note of what was chosen."""
    output = trained.dataset.output
    assert isinstance(output, Classification)
    train = without_features(trained.dataset.examples).take(trained.train_rows)
    positive = positive_class(output, train.y)
    if out_of_fold is None or positive not in (held := train.take(out_of_fold.rows)).y:
        return trained, "No threshold was chosen for F1: there are too few examples to choose by."
    probabilities = trained.calibrated(out_of_fold.scores)[:, positive]
    threshold, f1 = best_threshold(probabilities, held.y == positive, held.weights)
    output = structs.replace(output, positive=positive, threshold=threshold)
    chosen = replace(
        trained,
        dataset=replace(trained.dataset, output=output),
        test_scores=score(trained.test_predictions, trained.test, output, "f1"),
    )
    return chosen, (
        f"It says {output.classes[positive]} from a probability of {threshold:g}, which gave the "
        f"best F1 ({f1:.3g}) on {len(held):,} validation rows. --threshold sets another."
    )
