"""The boosted model with which other parts look at a table."""

from milliner_models.spec.schema import Task
from milliner_training.core.learner import Learner
from milliner_training.core.registry import make_learner


def boosted(task: Task, **settings: object) -> Learner:
    return for_task(make_learner("boosting", settings), task)


def for_task(trees: Learner, task: Task) -> Learner:
    if task != "multilabel":
        return trees
    from milliner_training.learners.ensembles.per_label import PerLabel

    return PerLabel(learner=trees)
