"""CatBoost and YDF, each predicting with trees of its own. Runs in the peers' environment."""

from functools import partial
from typing import Any

import catboost
import numpy as np
import ydf
from cases import SIZES, Case, made_up, seconds_per_call


def time_own_trees(case: Case, rows: Any, threads: int) -> dict[str, dict[int, float]]:
    """Only for boosting on numbers with one output, where every library grows a tree a round."""
    if case.categories or case.classes > 2 or case.rounds == 1:
        return {}
    X, y = made_up(case, case.rows, seed=1)
    return _catboost(case, X, y, rows, threads) | {"YDF": _ydf(case, X, y, rows, threads)}


def _catboost(case: Case, X: Any, y: Any, rows: Any, threads: int) -> dict[str, dict[int, float]]:
    """Its trees ask one question at each level, so 6 comparisons stand for our 63."""
    kind = catboost.CatBoostClassifier if case.classes == 2 else catboost.CatBoostRegressor
    depth = case.settings["max_depth"]
    model = kind(case.rounds, depth=depth, verbose=0, allow_writing_files=False).fit(X, y)
    predict = partial(getattr(model, "predict_proba", model.predict), thread_count=threads)
    # Rows arrive row by row, but it is quicker if a caller has them in columns.
    layouts = {"CatBoost": rows, "CatBoost, column-major": np.asfortranarray(rows)}
    return {
        name: {size: seconds_per_call(predict, laid_out, size) for size in SIZES}
        for name, laid_out in layouts.items()
    }


def _ydf(case: Case, X: Any, y: Any, rows: Any, threads: int) -> dict[int, float]:
    """By its own benchmark, which leaves out Python and the conversion of the rows."""

    def named(table: Any) -> dict[str, Any]:
        return {f"x{place}": column for place, column in enumerate(table.T)}

    model = ydf.GradientBoostedTreesLearner(
        label="y",
        task=ydf.Task.CLASSIFICATION if case.classes == 2 else ydf.Task.REGRESSION,
        num_trees=case.rounds,
        # It counts the root as a level.
        max_depth=case.settings["max_depth"] + 1,
        validation_ratio=0.0,
        early_stopping="NONE",
    ).train(named(X) | {"y": y}, verbose=0)
    timed = partial(model.benchmark, named(rows), 0.5, 0.1, num_threads=threads)
    # Its batches are best kept within the cache, however many rows there are.
    return {size: size * timed(batch_size=min(size, 256)).duration_per_example for size in SIZES}
