"""Boosting under constraints, weights and other losses, against LightGBM with the same ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from benchmarks.harness import print_table
from benchmarks.tables import PublicTable, public_tables
from benchmarks.timing import least_ms
from milliner_models.spec.arrays import Array
from milliner_models.system.cores import usable_cores
from milliner_training.core.learner import Context
from milliner_training.core.metrics import predict_scores
from milliner_training.core.registry import make_learner
from milliner_training.core.regression_losses import pinball, poisson_deviance
from milliner_training.data.tables import load_labelled, load_table

_ROUNDS, _DEPTH, _LEAF_ROWS, _TURNS, _LEVEL = 200, 6, 20, 3, 0.9
_RISING = {
    "california-housing": "median_income",
    "diamonds": "carat",
    "deliveries": "distance",
    "cps1988": "education",
}


class _Case(NamedTuple):
    ours: dict[str, Any]
    theirs: dict[str, Any]
    losses: Callable[[Array, Array], Array]


_SQUARES = _Case({}, {"objective": "l2"}, lambda answers, y: np.square(answers - y))
_CASES = {
    "monotone": _SQUARES,
    "weights": _SQUARES,
    "absolute": _Case({"loss": "absolute_error"}, {"objective": "l1"}, lambda a, y: np.abs(a - y)),
    "quantile": _Case(
        {"loss": "quantile", "quantile": _LEVEL},
        {"objective": "quantile", "alpha": _LEVEL},
        lambda answers, y: pinball(answers - y, _LEVEL),
    ),
    "poisson": _Case({"loss": "poisson"}, {"objective": "poisson"}, poisson_deviance),
}


def main(argv: list[str]) -> None:
    tables = [table for table in public_tables("regression") if table.name in (argv or _RISING)]
    rows = ([case, *(_compared(table, case) for table in tables)] for case in _CASES)
    print_table(["loss over LightGBM's (speed)", *(table.name for table in tables)], rows)


def _compared(table: PublicTable, name: str) -> str:
    dataset = load_table(table.learn, targets=[table.target], group="none", time="none")
    learn, later = dataset.examples, load_labelled(table.later, dataset.input, dataset.output)
    case, threads, random = _CASES[name], usable_cores(), np.random.default_rng(0)
    signs = [
        int(name == "monotone" and c.name == _RISING[table.name]) for c in dataset.input.columns
    ]
    learn = learn.with_columns(learn.X, learn.levels, signs)
    if name == "weights":
        learn, later = (replace(e, weights=random.exponential(size=len(e))) for e in (learn, later))
    shared = {"n_estimators": _ROUNDS, "max_depth": _DEPTH, "reg_lambda": 1}
    ours = make_learner("boosting", shared | {"min_samples_leaf": _LEAF_ROWS} | case.ours)
    settings = shared | case.theirs | ({"monotone_constraints": signs} if any(signs) else {})
    theirs = lightgbm.LGBMRegressor(num_leaves=2**_DEPTH, n_jobs=threads, verbose=-1, **settings)
    categories = np.flatnonzero(learn.levels).tolist()

    ms, fitted = least_ms(lambda: ours.fit(learn, Context(threads=threads)), 0, _TURNS)
    peer_ms, _ = least_ms(
        lambda: theirs.fit(learn.X, learn.y, learn.weights, categorical_feature=categories),
        0,
        _TURNS,
    )
    answers = predict_scores(fitted.predictor, later.X)[:, 0], theirs.booster_.predict(later.X)
    loss, peer_loss = (np.average(case.losses(a, later.y), weights=later.weights) for a in answers)
    return f"{loss / peer_loss:.3f} ({peer_ms / ms:.1f}x)"
