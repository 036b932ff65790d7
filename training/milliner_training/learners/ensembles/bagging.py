"""Bagging: models of any one kind, each fitted to a bootstrap sample."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, structs

from milliner_models.errors import InvalidInput
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.trees import Leaves, Trees
from milliner_models.steps.trees.joining import join_trees
from milliner_models.steps.vote import Vote
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.metrics import predict_scores
from milliner_training.learners.ensembles.members import (
    learner_of,
    mean_importances,
    member_context,
)
from milliner_training.learners.trees.bootstrap import Bootstrap
from milliner_training.learners.trees.forest import RandomForest
from milliner_training.learners.trees.out_of_bag import mean_error
from milliner_training.learners.trees.settings import row_weights
from milliner_training.learners.trees.tree import DecisionTree


class Bagging(Learner, frozen=True, kw_only=True):
    """`base` is a kind with any settings, such as `tree,max_depth=8`."""

    # With leaves of one row, every tree is too often sure of the same wrong class.
    base: str | Learner = "tree,min_samples_leaf=5"
    n_estimators: Annotated[int, Meta(ge=1, le=10_000)] = 50
    # The size of each sample, as a fraction of the rows.
    max_samples: Annotated[float, Meta(gt=0, le=1)] = 1.0
    voting: Literal["average", "majority"] = "average"

    def __post_init__(self) -> None:
        learner_of(self.base, "base")

    def fit(self, examples: Examples, context: Context) -> Fitted:
        if self.voting == "majority" and examples.task != "classification":
            raise InvalidInput("A majority vote needs classes. Leave voting as average.")
        base = learner_of(self.base, "base")
        if isinstance(base, DecisionTree) and self.voting == "average":
            return self._fit_as_forest(base, examples, context)
        weights = row_weights(examples, None)
        bootstrap = Bootstrap(examples, weights)
        members: list[Fitted] = []
        steps: list[Step] = []
        sums, votes = np.zeros((len(examples), examples.outputs)), np.zeros(len(examples))
        for index in range(self.n_estimators):
            own = member_context(context, index)
            counts = bootstrap.draw(np.random.default_rng(own.seed), self.max_samples)
            # As weights, a row's copies cannot fall on both sides of a member's own hold-out.
            sample = replace(examples, weights=counts.astype(np.float64)).take(
                np.flatnonzero(counts)
            )
            members.append(base.fit(sample, own))
            step = members[-1].predictor
            steps.append(_voting(step, examples.outputs) if self.voting == "majority" else step)
            if len(unseen := np.flatnonzero(counts == 0)):
                sums[unseen] += predict_scores(steps[-1], examples.X[unseen], context.threads)
                votes[unseen] += 1
            context.progress(index + 1, self.n_estimators)
            context = context.after(step)
            if context.is_late():
                break
        is_cut_short = len(steps) < self.n_estimators or members[-1].is_cut_short
        if members[-1].is_cut_short and len(members) > 1:  # it would only drag the others down
            del members[-1], steps[-1]
        refit_learner = structs.replace(
            self, base=members[0].refit_learner or base, n_estimators=len(steps)
        )
        error = mean_error(sums, votes, examples.y, weights, examples.task == "regression")
        details = {"members": len(steps), "oob_error": error}
        return Fitted(
            _average(steps), mean_importances(members), refit_learner, details, is_cut_short
        )

    def _fit_as_forest(self, tree: DecisionTree, examples: Examples, context: Context) -> Fitted:
        """A forest bins once and grows trees side by side. Their mean needs no smoothing."""
        shared: dict[str, Any] = structs.asdict(tree) | {"min_samples_leaf": tree.leaf_size()}
        del shared["smoothing"]
        forest = RandomForest(
            **shared, n_estimators=self.n_estimators, max_samples=self.max_samples
        ).fit(examples, context)
        found = forest.details
        base = structs.replace(tree, min_samples_leaf=found["min_samples_leaf"])
        return replace(
            forest,
            refit_learner=structs.replace(self, base=base, n_estimators=found["trees"]),
            details={"members": found["trees"], "oob_error": found["oob_error"]},
        )


def _voting(step: Step, classes: int) -> Step:
    """A lone tree's leaves can hold its votes, so that such trees still join into one step."""
    if not isinstance(step, Trees) or len(step.roots) > 1:
        return Chain([step, Vote(classes)])
    scores = step.base + step.leaves.dense(classes) / step.divisor
    winners = scores.astype(np.float32).argmax(axis=1)
    votes = Leaves.scalars(np.ones(len(winners), np.float32), winners)
    return structs.replace(step, leaves=votes, base=np.zeros(classes), divisor=1.0)


def _average(steps: list[Step]) -> Step:
    trees = [step for step in steps if isinstance(step, Trees)]
    if len(trees) < len(steps) or len({part.divisor for part in trees}) > 1:
        return Average(steps, [1.0] * len(steps))
    base = np.mean([part.base for part in trees], axis=0)
    return join_trees(trees, base, trees[0].divisor * len(trees))
