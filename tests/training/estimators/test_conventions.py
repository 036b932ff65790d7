"""scikit-learn's own checks, and the estimators in its tools."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import milliner
from milliner_models.errors import InvalidInput
from milliner_training import estimators
from milliner_training.core.registry import make_learner

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
AMOUNT = 3 * X[:, 0] + X[:, 1] + RANDOM.normal(size=300) / 3
CLASS = AMOUNT > 1

# Smaller than the defaults, only to be quick.
SMALL = {
    "Bagging": {"n_estimators": 4},
    "RandomForest": {"n_estimators": 8},
    "AdaBoost": {"n_estimators": 10},
    "GradientBoosting": {"n_estimators": 20},
    "Stacking": {
        "estimators": [("tree", "tree,max_depth=3"), ("forest", "forest,n_estimators=3")],
        "final_estimator": "linear,alpha=1",
        "cv": 2,
    },
    "MLP": {"hidden_layer_sizes": 16, "max_iter": 12, "learning_rate_init": 0.03},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_check_estimator(name):
    settings = SMALL.get(name.removesuffix("Classifier").removesuffix("Regressor"), {})
    results = check_estimator(getattr(milliner, name)(**settings))
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize(
    "family", ["DecisionTree", "RandomForest", "AdaBoost", "Stacking", "MLP", "GradientBoosting"]
)
def test_the_defaults_are_the_learners(family):
    estimator = getattr(milliner, f"{family}Classifier")()
    differing = {
        "GradientBoosting": {"n_estimators": 100},
        "DecisionTree": {"min_samples_leaf": 1, "smoothing": 0},
    }.get(family, {})
    assert estimator.learner(100) == make_learner(estimator._kind, differing)


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), milliner.GradientBoostingRegressor(random_state=0))
    grid = {"gradientboostingregressor__n_estimators": np.array([1, 40])}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, AMOUNT)
    assert search.best_estimator_[-1].n_estimators_ == 40
    assert search.best_score_ > 0.9


def test_a_grid_search_reaches_into_members():
    members = [("tree", milliner.DecisionTreeRegressor())]
    stack = milliner.StackingRegressor(members, cv=KFold(2), random_state=0)
    search = GridSearchCV(stack, {"tree__max_depth": [1, 5]}, cv=2, error_score="raise")
    assert search.fit(X, AMOUNT).best_params_ == {"tree__max_depth": 5}
    assert clone(stack).set_params(tree="linear").fit(X, AMOUNT).score(X, AMOUNT) > 0.98

    bag = milliner.BaggingRegressor(milliner.DecisionTreeRegressor(), 3, random_state=0)
    search = GridSearchCV(bag, {"estimator__max_depth": [1, 5]}, cv=2, error_score="raise")
    assert search.fit(X, AMOUNT).best_params_ == {"estimator__max_depth": 5}


def test_a_stack_takes_splits_that_never_hold_some_rows_out():
    stack = milliner.StackingRegressor([("line", "linear")], cv=TimeSeriesSplit(2))
    assert stack.fit(X, AMOUNT).score(X, AMOUNT) > 0.98


@pytest.mark.parametrize("family", ["RandomForest", "Bagging"])
def test_the_score_out_of_bag_is_like_one_on_new_rows(family):
    for task, y in (("Classifier", CLASS), ("Regressor", AMOUNT)):
        model = getattr(milliner, family + task)(n_estimators=30, oob_score=True, random_state=0)
        model.fit(X[:200], y[:200])
        assert model.oob_score_ == pytest.approx(model.score(X[200:], y[200:]), abs=0.07)
        assert model.oob_score_ < model.score(X[:200], y[:200])
        assert model.feature_importances_.argmax() == 0
        assert model.feature_importances_.sum() == pytest.approx(1)


def test_the_seed_and_not_the_threads_decides_the_model():
    def fitted(**given):
        return milliner.RandomForestRegressor(5, **given).fit(X, AMOUNT).description_.to_json()

    assert fitted(random_state=1, n_jobs=1) == fitted(random_state=1, n_jobs=-1)
    assert fitted(random_state=1) != fitted(random_state=2)
    assert fitted() != fitted()


def test_counts_and_shares():
    forest = milliner.RandomForestClassifier(min_samples_leaf=0.02, max_samples=150).learner(300)
    assert (forest.min_samples_leaf, forest.max_samples) == (6, 0.5)
    deeper = milliner.AdaBoostClassifier(milliner.DecisionTreeClassifier(max_depth=2))
    assert deeper.learner(300).max_depth == 2


def test_class_weights_move_the_answers():
    plain, leaning = (
        milliner.GradientBoostingClassifier(max_depth=1, n_estimators=5, class_weight=weights)
        for weights in (None, {True: 30.0, False: 1.0})
    )
    assert leaning.fit(X, CLASS).predict(X).mean() > plain.fit(X, CLASS).predict(X).mean() + 0.1


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (milliner.RandomForestClassifier(n_estimators=0), "n_estimators"),
        (milliner.RandomForestClassifier(2, bootstrap=False, oob_score=True), "left out"),
        (milliner.DecisionTreeClassifier(n_jobs=0), "n_jobs"),
        (milliner.BaggingClassifier(LogisticRegression()), "one of Milliner's estimators"),
        (milliner.StackingClassifier([milliner.MLPClassifier()]), "pairs"),
        (milliner.AdaBoostClassifier(milliner.DecisionTreeClassifier(max_bins=4)), "nothing else"),
    ],
)
def test_a_wrong_parameter_is_named(estimator, cause):
    with pytest.raises(InvalidInput, match=cause):
        estimator.fit(X, CLASS)
