"""The script that a team would write instead of `milliner train`: read, split, fit, score, save.

`peer.py KIND TABLE` runs it once. With no arguments it times one run for each line of its input.
Each kind imports only what it uses. The target is the column `y`.
"""

import pickle
import sys
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split


def train(kind: str, table: str) -> float:
    X = pd.read_csv(table, engine="pyarrow")
    y, classes = X.pop("y").factorize()
    texts = list(X.select_dtypes(exclude="number"))
    X = X.astype(dict.fromkeys(texts, "category")) if texts else X
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    if kind == "boosting":
        model = _stopped_early(X_train, y_train)
    else:
        model = _model(kind, texts).fit(X_train, y_train)
    loss = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    Path("peer.pickle").write_bytes(pickle.dumps((model, classes)))
    return float(loss)


def _stopped_early(X: pd.DataFrame, y: Any) -> Any:
    """By Milliner's rule, but with no second fit on all the rows."""
    from lightgbm import LGBMClassifier, early_stopping

    X_train, X_held, y_train, y_held = train_test_split(X, y, test_size=0.1, random_state=0)
    stop = early_stopping(30, verbose=False)
    model = LGBMClassifier(n_estimators=1000, verbose=-1)
    return model.fit(X_train, y_train, eval_X=X_held, eval_y=y_held, callbacks=[stop])


def _model(kind: str, texts: list[str]) -> Any:
    if kind == "boosting-100":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(verbose=-1)

    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

    if kind == "stacking":
        from sklearn.ensemble import StackingClassifier

        return StackingClassifier([(k, _model(k, texts)) for k in ("tree", "forest", "linear")])
    if kind in ("linear", "mlp"):
        encoder, numbers = OneHotEncoder(handle_unknown="ignore"), StandardScaler()
    else:
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        numbers = "passthrough"
    columns = make_column_transformer((encoder, texts), remainder=numbers)
    return make_pipeline(columns, _estimator(kind))


def _estimator(kind: str) -> Any:
    """With the sizes that Milliner has by default."""
    if kind == "linear":
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(max_iter=500)
    if kind == "mlp":
        from sklearn.neural_network import MLPClassifier

        return MLPClassifier((128, 128), early_stopping=True, random_state=0)

    from sklearn.tree import DecisionTreeClassifier

    if kind == "tree":
        return DecisionTreeClassifier(random_state=0)

    from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier, RandomForestClassifier

    if kind == "bagging":
        # Its workers are processes, whose start costs more than they save on a small table.
        return BaggingClassifier(DecisionTreeClassifier(min_samples_leaf=5), 50, random_state=0)
    if kind == "forest":
        return RandomForestClassifier(n_jobs=-1, random_state=0)
    return AdaBoostClassifier(random_state=0)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(train(*sys.argv[1:]))
    else:
        for line in sys.stdin:
            started = time.perf_counter()
            loss = train(*line.split())
            print(time.perf_counter() - started, loss, flush=True)
