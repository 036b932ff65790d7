"""Conformalised quantile regression by MAPIE with LightGBM. It runs in its own environment.

Arguments: a table to learn from, one to answer, the target, and the file for the intervals.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor

CONFORMALISING_FRACTION = 0.25


def intervals(learn: pd.DataFrame, later: pd.DataFrame, target: str) -> np.ndarray:
    table = pd.concat([learn, later], ignore_index=True)
    y = table.pop(target).to_numpy(float)
    categories = [not pd.api.types.is_numeric_dtype(kind) for kind in table.dtypes]
    for name in table.columns[categories]:
        table[name] = table[name].astype("category").cat.codes.replace(-1, np.nan)
    X, rows = table.to_numpy(float), np.random.default_rng(0).permutation(len(learn))
    held, fitted = np.split(rows, [int(CONFORMALISING_FRACTION * len(rows))])
    model = ConformalizedQuantileRegressor(
        LGBMRegressor(objective="quantile", alpha=0.5, n_jobs=1, verbose=-1), confidence_level=0.9
    )
    model.fit(X[fitted], y[fitted], {"categorical_feature": np.flatnonzero(categories).tolist()})
    model.conformalize(X[held], y[held])
    return np.asarray(model.predict_interval(X[len(learn) :], symmetric_correction=True)[1][..., 0])


if __name__ == "__main__":
    learn, later, target, output = sys.argv[1:]
    np.save(output, intervals(pd.read_csv(learn), pd.read_csv(later), target))
