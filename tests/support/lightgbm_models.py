"""Small LightGBM models, and the made-up data that they learn from."""

import lightgbm
import numpy as np

_RANDOM = np.random.default_rng(0)
X = _RANDOM.normal(size=(400, 4)).round(1)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] + _RANDOM.normal(size=400) / 3
# The last column has no gaps, so LightGBM takes a later gap there for zero.
X[:, :3][_RANDOM.random((400, 3)) < 0.15] = np.nan
TWO, THREE, POSITIVE = SIGNAL > 0.8, np.digitize(SIGNAL, [-0.5, 1]), np.exp(SIGNAL / 2)

_SMALL = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 5, "cat_smooth": 1}


def trained(y, data=X, rounds=6, codes="auto", start=None, **settings):
    """`codes` lists the columns that are categorical features."""
    group = [len(y)] if "rank" in str(settings.get("objective")) else None
    dataset = lightgbm.Dataset(data, y, categorical_feature=codes, group=group)
    settings = _SMALL | {"verbose": -1, "num_threads": 1} | settings
    return lightgbm.train(settings, dataset, rounds, init_model=start)


def saved(booster):
    return booster.model_to_string().encode()
