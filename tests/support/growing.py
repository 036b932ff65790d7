"""Plain, slow versions of what the grower does, and tables to try it on."""

import itertools

import numpy as np

from milliner_models.steps.trees import LEAF, Trees
from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores
from milliner_training.core.registry import make_learner
from tests.support.made_up import examples_of

# Brown cap, tapering stalk, solitary -> edible.
_TYPED = "1111 1011 1000 1000 1111 0110 0000 1011 0101 1000"
_MUSHROOMS = np.array([list(map(int, row)) for row in _TYPED.split()])
MUSHROOMS = examples_of(_MUSHROOMS[:, :3], _MUSHROOMS[:, 3])


def fit(kind, examples, context=None, **settings):
    fitted = make_learner(kind, settings).fit(examples, context or Context())
    assert fitted.predictor.check(examples.X.shape[1:]) == (examples.outputs,)
    return fitted


def predict(fitted, X):
    return predict_scores(fitted.predictor, np.asarray(X, np.float32))


def trees_of(fitted):
    return next(step for step in fitted.predictor.walk() if isinstance(step, Trees))


def noisy(seed, rows, classes, levels=(0, 0, 0, 0, 3), gaps=0.15):
    """Every column matters. `classes` is 0 for regression."""
    random = np.random.default_rng(seed)
    columns, signal = [], random.normal(size=rows)
    for size in levels:
        column = random.integers(size, size=rows) if size else random.normal(size=rows).round(1)
        signal += random.normal(size=size)[column] if size else np.sin(column * 2)
        columns.append(np.where(random.random(rows) < gaps, np.nan, column))
    y = signal.argsort().argsort() * classes // rows if classes else signal
    return examples_of(np.stack(columns, axis=1), y, levels)


def _shares(y, weights):
    return np.bincount(y, weights) / weights.sum()


def entropy(y, weights):
    return -sum(share * np.log2(share) for share in _shares(y, weights) if share)


def gini(y, weights):
    return 1 - (_shares(y, weights) ** 2).sum()


def variance(y, weights):
    return np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)


def information_gain(impurity, y, weights, left):
    after = sum(weights[side].sum() * impurity(y[side], weights[side]) for side in (left, ~left))
    return impurity(y, weights) - after / weights.sum()


def newton_gain(gradients, hessians, ridge, left):
    sides = (left, ~left, left | ~left)
    a, b, whole = (gradients[side].sum() ** 2 / (hessians[side].sum() + ridge) for side in sides)
    return a + b - whole


def every_split(X, levels):
    """Each way to divide these rows by one column, as a mask of those that go left."""
    for column, size in zip(X.T, levels, strict=True):
        values = np.unique(column[~np.isnan(column)])
        if size:
            subsets = (itertools.combinations(values, n + 1) for n in range(len(values)))
            masks = [np.isin(column, subset) for subset in itertools.chain(*subsets)]
        else:
            masks = [column <= value for value in values]
        for mask in masks:
            yield from (left for left in (mask, mask | np.isnan(column)) if not left.all())


def visit(trees, X, tree=0):
    """Yields each node, its depth, its rows, and at a split the mask of those that go left."""
    sets = dict(
        zip(trees.sets.nodes, np.split(trees.sets.codes, trees.sets.starts[1:]), strict=False)
    )
    waiting = [(trees.roots[tree], 0, np.arange(len(X)))]
    while waiting:
        node, depth, rows = waiting.pop()
        if trees.feature[node] == LEAF:
            yield node, depth, rows, None
            continue
        values = X[rows, trees.feature[node]]
        left = np.isin(values, sets[node]) if node in sets else values <= trees.threshold[node]
        left |= np.isnan(values) & trees.gaps_left[node]
        yield node, depth, rows, left
        child = trees.left[node]
        waiting += [(child, depth + 1, rows[left]), (child + 1, depth + 1, rows[~left])]
