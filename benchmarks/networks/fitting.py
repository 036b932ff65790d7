"""Whole fits of `linear` and `mlp` on tables, against scikit-learn's pipelines."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import milliner
from benchmarks.harness import print_table
from benchmarks.made_up import made_up_table
from benchmarks.timing import least_ms
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.data.tables import load_table
from milliner_training.learners.linear.linear import Linear

# Numbers, text columns, classes (0 for regression) and training rows.
_LINEAR_TABLES = [
    (8, 0, 2, 300),
    (20, 0, 2, 100_000),
    (500, 0, 2, 2000),
    (20, 0, 30, 5000),
    (2, 30, 2, 10_000),
    (20, 2, 10, 10_000),
    (20, 0, 0, 100_000),
    (500, 0, 0, 2000),
    (2, 30, 0, 10_000),
]
_MLP_TABLES = [(8, 0, 2, 300), (30, 0, 10, 10_000)]
_MLP = {"hidden_layer_sizes": (128, 64), "batch_size": 200, "max_iter": 10, "random_state": 0}
_HELD_ROWS = 2000
# Newton's method is hopeless with more weights than this.
_NEWTON_WEIGHTS = 1000


def report() -> None:
    print("\nMilliseconds on one thread, and the cost on held-out rows:")
    header = ["task", "table", "Milliner", "scikit-learn", "ratio", "costs"]
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        print_table(header, _rows())


def _rows() -> Iterator[list[object]]:
    yield from map(_linear, _LINEAR_TABLES)
    # With text, RidgeCV takes too long to wait for.
    yield from (_linear(table, alpha=None) for table in _LINEAR_TABLES if table[1:3] == (0, 0))
    for table in _MLP_TABLES:
        yield from _mlp(table)


def _linear(table: tuple[int, int, int, int], alpha: float | None = 1.0) -> list[object]:
    """With no `alpha`, both sides choose it by cross-validation."""
    learn, held = _examples(*table)
    ours, fitted = least_ms(lambda: Linear(alpha=alpha).fit(learn, Context()))
    if learn.task == "regression":
        peers = [Ridge() if alpha else RidgeCV()]
    else:
        weights = sum(levels or 1 for levels in learn.levels) * (learn.outputs - 1)
        solvers = ["lbfgs", "newton-cholesky"][: 1 + (weights <= _NEWTON_WEIGHTS)]
        peers = [LogisticRegression(solver=solver) for solver in solvers]
    theirs, peer = min((_fit_peer(peer, learn) for peer in peers), key=lambda found: found[0])
    scores = peer.predict_proba(held.X) if table[2] else peer.predict(held.X)[:, None]
    return _row(
        "`linear`" if alpha else "`linear`, choosing λ",
        table,
        ours,
        theirs,
        held,
        predict_scores(fitted.predictor, held.X),
        scores,
    )


def _mlp(table: tuple[int, int, int, int]) -> Iterator[list[object]]:
    learn, held = _examples(*table)
    estimator = milliner.MLPClassifier(**_MLP, bins=0, early_stopping=False, n_jobs=1)
    ours, _ = least_ms(lambda: estimator.fit(learn.X, learn.y))
    theirs, peer = _fit_peer(MLPClassifier(**_MLP), learn)
    scores = estimator.predict_proba(held.X), peer.predict_proba(held.X)
    yield _row("`MLPClassifier.fit`", table, ours, theirs, held, *scores)
    for X in (held.X[:1], held.X):
        ours, theirs = (least_ms(partial(model.predict, X))[0] for model in (estimator, peer))
        yield _row("`MLPClassifier.predict`", (*table[:3], len(X)), ours, theirs, held)


def _examples(numbers: int, texts: int, classes: int, rows: int) -> tuple[Examples, Examples]:
    frame = made_up_table(numbers, texts, classes, rows + _HELD_ROWS)
    examples = load_table(frame, targets=["y"]).examples
    return examples.take(slice(rows)), examples.take(slice(rows, None))


def _fit_peer(learner: Any, learn: Examples) -> tuple[float, Any]:
    """Text columns come as their codes, and become a sparse matrix."""
    encoder, texts = StandardScaler(), np.flatnonzero(learn.levels)
    if len(texts):
        flags = OneHotEncoder(handle_unknown="ignore", dtype=np.float32)
        encoder = make_column_transformer((flags, texts), remainder=encoder)
    return least_ms(lambda: make_pipeline(encoder, learner).fit(learn.X, learn.y))


def _row(
    task: str, table: tuple[int, ...], ours: float, theirs: float, held: Examples, *scores: Any
) -> list[object]:
    numbers, texts, classes, rows = table
    title = f"{rows:,} row{'s' * (rows > 1)}, {numbers} numbers, {texts} text, "
    title += f"{classes} classes" if classes else "regression"
    costs = " / ".join(f"{cost(each, held):.3f}" for each in scores)
    return [task, title, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.1f}", costs]
