"""Whether splits should follow a table's dates: they do if later rows prove harder.

Two quick models predict each stretch of the history. One has learned from all over it, as after a
random split, and the other from as many rows of the past, as a model has once it is live.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from milliner_models.columns.table import shown
from milliner_models.errors import listed
from milliner_models.spec.arrays import Array
from milliner_models.system.cores import map_in_threads, usable_cores
from milliner_training.core.examples import Dataset, Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import mean_with_interval, predict_scores, row_losses
from milliner_training.core.sampling import sample_rows
from milliner_training.core.splits import hold_out
from milliner_training.learners.ensembles.reference_model import boosting_for
from milliner_training.learners.features import with_features

_FEWEST_ROWS = 100
# The fractions of the history from which the forward models predict.
_CUTS = (0.25, 0.5, 0.8)
# The test set and two levels of validation each need an earlier moment to learn from.
_FEWEST_EARLY_MOMENTS = 3
# Late rows are harder if they cost this fraction more, beyond what chance explains.
_HARDER = 0.03
# A class that only the late rows have, in this fraction of them, shows dates that follow the class.
_NEW_CLASS = 0.2

_SETTINGS = {"n_estimators": 25, "learning_rate": 0.25, "max_depth": 4, "min_samples_leaf": 10}
# At most this many cells, times the trees in a round, in this many runs of consecutive rows.
_MOST_VALUES, _LEAST_SAMPLED_ROWS, _RUNS = 250_000, 2000, 50
_MOST_TREES = 30


def with_time_splits(dataset: Dataset) -> Dataset:
    """The dataset, with `examples.times` if splits are to follow them, and a note that says so."""
    time, examples = dataset.time, dataset.examples
    if time is None or not (time.is_given or len(examples) >= _FEWEST_ROWS):
        return dataset
    by = listed([shown(name) for name in time.names], 3)
    dated = replace(examples, times=time.values)
    forward = "the test, the search and early stopping score later rows than they learn from"
    if time.is_given:
        note = f"Split by time ({by}): {forward}."
    elif obstacle := _obstacle(dated):
        return _noting(dataset, f"Not split by time ({by}): {obstacle}.")
    elif rise := _rise_in_cost(dataset, _sample_in_runs(dated)):
        note = (
            f"Split by time ({by}), since later rows cost {1 + rise:.2f} times as much as a random "
            f"split would show: {forward} (--time none undoes this)."
        )
    else:
        return _noting(dataset, f"Not split by time ({by}): later rows proved no harder.")
    return _noting(replace(dataset, examples=dated), note)


def _noting(dataset: Dataset, note: str) -> Dataset:
    return replace(dataset, notes=[*dataset.notes, note])


def _obstacle(examples: Examples) -> str | None:
    assert examples.times is not None
    is_late = examples.times >= np.quantile(examples.times, _CUTS[-1], method="higher")
    early = examples.times[~is_late]
    if (
        is_late.mean() > 0.5
        or len(np.unique(early[:: 1 + len(early) // 5000])) < _FEWEST_EARLY_MOMENTS
    ):
        return "too few rows are of different times"
    if examples.task == "classification":
        before, after = (
            np.bincount(examples.y[part], minlength=examples.outputs)
            for part in (~is_late, is_late)
        )
        is_new = before < after / 10
        if after[is_new].sum() > _NEW_CLASS * after.sum() or np.count_nonzero(after) < 2:
            return "early and late rows are of different classes, so the date may give them away"
    return None


def _sample_in_runs(examples: Examples) -> Examples:
    """A sample at random would be too thin to show what the rows of one day have in common."""
    assert examples.times is not None
    trees = examples.outputs if examples.outputs > 2 else 1
    rows = max(_MOST_VALUES // (examples.values.shape[1] * trees), _LEAST_SAMPLED_ROWS)
    if len(examples) > rows:
        starts = np.linspace(0, len(examples) - rows // _RUNS, _RUNS).astype(np.intp)
        order = np.argsort(examples.times, kind="stable")
        examples = examples.take(order[np.add.outer(starts, np.arange(rows // _RUNS)).ravel()])
    return _with_fewer_outputs(examples)


def _with_fewer_outputs(examples: Examples) -> Examples:
    """Each class or label costs a tree in every round."""
    if examples.outputs <= _MOST_TREES:
        return examples
    is_multilabel = examples.task == "multilabel"
    y = examples.y[:, :_MOST_TREES] if is_multilabel else examples.y % _MOST_TREES
    return replace(examples, y=y, outputs=_MOST_TREES)


def _rise_in_cost(dataset: Dataset, examples: Examples) -> float | None:
    """How much more late rows cost a model of the past, as a fraction. None if not measurably."""
    times = examples.times
    assert times is not None
    examples = replace(examples, times=None)
    learn, held = hold_out(examples, 0.5, seed=0)
    cuts = np.quantile(times, _CUTS, method="higher").tolist()
    forward = [
        (learn[times[learn] < start], held[(times[held] >= start) & (times[held] < end)])
        for start, end in pairwise([*cuts, np.inf])
    ]
    if not (forward := [(past, late) for past, late in forward if len(past) and len(late)]):
        return None
    at_random = [(sample_rows(learn, len(past)), late) for past, late in forward]
    learner = _quick_learner(dataset)
    losses = map_in_threads(
        lambda split: _losses(learner, examples, *split), [*forward, *at_random], usable_cores()
    )
    later, usual = np.split(np.concatenate(losses), 2)
    late = np.concatenate([late for _, late in forward])
    groups = None if examples.groups is None else examples.groups[late]
    rise, cost = mean_with_interval(later - usual, groups), float(usual.mean())
    return rise.value / cost if rise.low > _HARDER * cost > 0 else None


def _quick_learner(dataset: Dataset) -> Learner:
    boosting = boosting_for(dataset.examples.task, **_SETTINGS)
    if dataset.examples.texts is None:
        return with_features(boosting, dataset)
    from milliner_training.pipeline.text_planning import text_scores_for, without_text

    return text_scores_for(with_features(boosting, without_text(dataset)), dataset)


def _losses(learner: Learner, examples: Examples, learn: Array, held: Array) -> Array:
    predictor, late = learner.fit(examples.take(learn), Context()).predictor, examples.take(held)
    return row_losses(predict_scores(predictor, late.X), late)
