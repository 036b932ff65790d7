"""Milliner: from your data to a prediction endpoint.

Each name is imported on first use, so that the client and `--help` load no training library.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from milliner import nn
    from milliner.api import evaluate, feedback, load, monitor, train
    from milliner_client import Client, Predictions, ServerError, ServerUnreachable
    from milliner_models.errors import MillinerError
    from milliner_training.estimators import (
        AdaBoostClassifier,
        AdaBoostRegressor,
        BaggingClassifier,
        BaggingRegressor,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        GradientBoostingClassifier,
        GradientBoostingRegressor,
        MLPClassifier,
        MLPRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
        StackingClassifier,
        StackingRegressor,
    )

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "Client",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "MillinerError",
    "Predictions",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ServerError",
    "ServerUnreachable",
    "StackingClassifier",
    "StackingRegressor",
    "evaluate",
    "feedback",
    "load",
    "monitor",
    "nn",
    "train",
]

_HOMES = {
    **dict.fromkeys(["evaluate", "feedback", "load", "monitor", "train"], "milliner.api"),
    **dict.fromkeys(
        ["Client", "Predictions", "ServerError", "ServerUnreachable"], "milliner_client"
    ),
    "MillinerError": "milliner_models.errors",
}


def __getattr__(name: str) -> object:
    if name == "nn":
        return importlib.import_module("milliner.nn")
    if name not in __all__:
        raise AttributeError(f"module 'milliner' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "milliner_training.estimators")), name)


def __dir__() -> list[str]:
    return __all__
