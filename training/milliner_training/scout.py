"""The boosted model with which other parts look at a table."""

from milliner_models.schema import Task
from milliner_training.kinds import make_learner
from milliner_training.learning import Learner


def boosted(task: Task, **settings: object) -> Learner:
    return for_task(make_learner("boosting", settings), task)


def for_task(trees: Learner, task: Task) -> Learner:
    if task != "multilabel":
        return trees
    from milliner_training.ensembles.per_label import PerLabel

    return PerLabel(learner=trees)
