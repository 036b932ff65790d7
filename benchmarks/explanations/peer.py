"""shap on Milliner's own stored model, in the peers' environment: `peer.py STORE ARRAYS`.

The permutation explainer calls Milliner's engine, and gets the fewest orders and background rows
that bring it to our error. The tree explainer cannot read our trees, so it gets LightGBM's of the
same number and depth, and its usual 100 background rows. Times are of one core.
"""

import json
import sys
import time
from collections.abc import Callable

import numpy as np
import shap
from lightgbm import LGBMRegressor

import milliner

_REFERENCE_ROWS = 8000


def converged(
    answer: Callable[[np.ndarray], np.ndarray], X: np.ndarray, row: np.ndarray
) -> np.ndarray:
    """A random order and its reverse from each of many training rows."""
    random = np.random.default_rng(0)
    starts = X[random.permutation(len(X))[:_REFERENCE_ROWS]]
    times = random.random(starts.shape).argsort(axis=1)
    starts, times = np.vstack([starts, starts]), np.vstack([times, len(row) - 1 - times])
    answers = [answer(np.where(times < step, row, starts)) for step in range(len(row) + 1)]
    return np.take_along_axis(np.diff(answers, axis=0).T, times, axis=1).mean(axis=0)


def timed(
    explain: Callable[[np.ndarray], np.ndarray], rows: np.ndarray
) -> tuple[np.ndarray, float]:
    explain(rows[:1])
    start, shares = time.process_time(), explain(rows)
    return shares, (time.process_time() - start) / len(rows) * 1000


def compare(store: str, given: dict[str, np.ndarray]) -> dict[str, float]:
    model, X, rows = milliner.load("m", store=store), given["X"], given["rows"]

    def answer(values: np.ndarray) -> np.ndarray:
        outputs = model.run(np.ascontiguousarray(values, np.float32))
        return outputs.prediction if outputs.probabilities is None else outputs.probabilities[:, 1]

    exact = np.array([converged(answer, X, row) for row in rows])

    def error(shares: np.ndarray) -> float:
        return float(np.abs(shares - exact).sum() / np.abs(exact).sum())

    def permuted(background: int, orders: int) -> tuple[float, float]:
        masker = shap.maskers.Independent(X, max_samples=background)
        explainer, evals = shap.PermutationExplainer(answer, masker), orders * (2 * X.shape[1] + 1)
        shares, ms = timed(lambda some: explainer(some, max_evals=evals, silent=True).values, rows)
        return error(shares), ms

    ours = error(given["shares"])
    for effort in ((100, 1), (100, 2), (200, 2), (200, 4), (400, 4), (400, 8), (800, 8)):
        theirs, ms = permuted(*effort)
        if theirs <= ours:
            break
    trees = LGBMRegressor(n_estimators=200, max_depth=6, num_leaves=64, verbose=-1)
    explainer = shap.TreeExplainer(
        trees.fit(X, given["y"]), X[:100], feature_perturbation="interventional"
    )
    tree = timed(lambda some: explainer.shap_values(some, check_additivity=False), rows)[1]
    return {"our_error": ours, "error": theirs, "permutation": ms, "tree": tree}


if __name__ == "__main__":
    print(json.dumps(compare(sys.argv[1], dict(np.load(sys.argv[2])))))
