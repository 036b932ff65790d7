"""Quick boosted models, which rank columns, screen features and give the report a baseline."""

from milliner_models.spec.schema import Task
from milliner_training.core.learner import Learner
from milliner_training.core.registry import make_learner


def boosting_for(task: Task, **settings: object) -> Learner:
    return per_label_if_needed(make_learner("boosting", settings), task)


def per_label_if_needed(trees: Learner, task: Task) -> Learner:
    if task != "multilabel":
        return trees
    from milliner_training.learners.ensembles.per_label import PerLabel

    return PerLabel(learner=trees)
