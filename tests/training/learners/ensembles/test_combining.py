"""Bagging, stacking and one model per label."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import field

from milliner_models.errors import InvalidInput
from milliner_models.jit import clock
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Multilabel
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.trees import Trees
from milliner_models.steps.vote import Vote
from milliner_models.store.publishing import checked_files
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Learner
from milliner_training.core.metrics import cost, predict_scores
from milliner_training.core.registry import make_learner
from milliner_training.learners.ensembles.bagging import Bagging
from milliner_training.learners.ensembles.members import learners_of
from milliner_training.learners.ensembles.per_label import PerLabel
from milliner_training.learners.ensembles.stacking import Stacking
from tests.support.commands import succeed
from tests.support.needs import PENGUINS
from tests.support.trees import random_rows, table_of

LEVELS = (0, 0, 0, 5)
X = random_rows(np.random.default_rng(0), LEVELS, 600, gaps=0.05)
SIGNAL = np.nan_to_num(X[:, 0]) + (X[:, 3] == 2) + np.random.default_rng(1).normal(size=600) / 2
THREE = Examples(X, np.digitize(SIGNAL, [-0.5, 1]).astype(np.int32), "classification", 3, LEVELS)
LEARN, TEST = THREE.take(slice(400)), THREE.take(slice(400, None))
WHOLE_TREE = "tree,min_samples_leaf=1,smoothing=0"


class Spy(Learner, frozen=True):
    """Fits as the kind does, and keeps what it was given and what it made."""

    kind: str = WHOLE_TREE
    seen: list = field(default_factory=list)

    def fit(self, examples, context):
        fitted = replace(
            learners_of(self.kind, "kind")[0].fit(examples, context), refit_learner=None
        )
        self.seen.append((examples, fitted.predictor))
        return fitted


def assert_exports(predictor, output=None):
    output = output or Classification("y", (0, 1, 2))
    checked_files(Description(input=table_of(LEVELS), output=output, predictor=predictor), X)


def test_each_member_gets_its_own_bootstrap_sample():
    spy = Spy()
    fitted = Bagging(base=spy, n_estimators=8).fit(LEARN, Context())
    samples, members = zip(*spy.seen, strict=True)
    assert {sample.weights.sum() for sample in samples} == {400}
    assert np.mean([len(sample) for sample in samples]) / 400 == pytest.approx(0.632, abs=0.03)
    assert len({sample.X.tobytes() for sample in samples}) == 8
    assert isinstance(fitted.predictor, Trees)
    expected = predict_scores(Average(list(members), [1.0] * 8), X)
    np.testing.assert_allclose(predict_scores(fitted.predictor, X), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["tree,max_depth=3", "linear,alpha=1", "forest,n_estimators=2"])
def test_a_majority_vote_counts_whole_votes(kind):
    spy = Spy(kind)
    fitted = Bagging(base=spy, n_estimators=4, voting="majority").fit(LEARN, Context())
    votes = sum(predict_scores(Chain([member, Vote(3)]), X) for _, member in spy.seen)
    assert (np.sort(votes)[:, -2:] == 2).all(axis=1).any()
    assert np.array_equal(predict_scores(fitted.predictor, X) * 4, votes)
    assert_exports(fitted.predictor)


def test_bagging_beats_its_base_and_knows_its_error():
    tree, bag = (each.fit(LEARN, Context()) for each in learners_of(f"{WHOLE_TREE},bagging", ""))
    one, many = (
        (predict_scores(f.predictor, TEST.X).argmax(1) != TEST.y).mean() for f in (tree, bag)
    )
    assert many < one
    assert bag.details["oob_error"] == pytest.approx(many, abs=0.07)


def test_bagged_trees_are_a_forest_that_sees_every_column():
    bag = Bagging(base="tree,max_depth=4", n_estimators=5, max_samples=0.5).fit(LEARN, Context())
    settings = {"max_depth": 4, "min_samples_leaf": 1, "max_features": None, "max_samples": 0.5}
    forest = make_learner("forest", settings | {"n_estimators": 5}).fit(LEARN, Context())
    again = bag.refit_learner.fit(LEARN, Context(threads=2))
    for same in (forest, again):
        assert np.array_equal(predict_scores(bag.predictor, X), predict_scores(same.predictor, X))


def test_bagging_stops_at_its_deadline():
    fitted = Bagging().fit(LEARN, Context(deadline=clock.now()))
    assert fitted.details["members"] == fitted.refit_learner.n_estimators == 1


def test_the_meta_model_learns_only_from_rows_that_members_did_not_see():
    noise = replace(LEARN, y=np.random.default_rng(2).permutation(LEARN.y))
    member, meta = Spy(), Spy("linear")
    Stacking(members=(member,), meta=meta, folds=4).fit(noise, Context())
    assert [len(examples) for examples, _ in member.seen] == [400, 300, 300, 300, 300]
    assert (predict_scores(member.seen[0][1], noise.X).argmax(1) == noise.y).mean() > 0.99
    ((second, _),) = meta.seen
    assert (second.X.argmax(1) == second.y).mean() < 0.45


@pytest.mark.parametrize("meta", ["linear", "boosting,n_estimators=40,max_depth=2"])
def test_a_whole_stack_exports_and_is_as_good_as_its_members(meta):
    settings = {"members": "tree,forest,n_estimators=10,linear", "meta": meta, "folds": "3"}
    fitted = make_learner("stacking", settings).fit(LEARN, Context())
    assert_exports(fitted.predictor)
    members = fitted.predictor.steps[0].members
    best = min(cost(predict_scores(member, TEST.X), TEST) for member in members)
    assert cost(predict_scores(fitted.predictor, TEST.X), TEST) < 1.25 * best


def test_one_model_per_label():
    y = np.stack([SIGNAL > 0, X[:, 3] == 1, np.zeros(600)], axis=1).astype(np.uint8)
    examples = Examples(X, y, "multilabel", 3, LEVELS)
    learner = PerLabel(make_learner("boosting"))
    fitted = learner.fit(
        examples.take(slice(400)), Context(validation=examples.take(slice(400, 500)))
    )
    right = (predict_scores(fitted.predictor, X[500:]) > 0.5) == y[500:]
    assert (right.mean(axis=0) >= [0.8, 1, 1]).all()
    assert_exports(
        fitted.refit_learner.fit(examples, Context()).predictor, Multilabel(("a", "b", "c"))
    )


def test_members_as_text():
    found = learners_of("tree, max_depth=3, mlp,hidden_layer_sizes=8,4 linear", "members")
    assert found == [
        make_learner("tree", {"max_depth": 3}),
        make_learner("mlp", {"hidden_layer_sizes": "8,4"}),
        make_learner("linear"),
    ]


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("stacking", {"members": "tre,forest"}, "Did you mean 'tree'"),
        ("stacking", {"members": "max_depth=3"}, "where a kind of model belongs"),
        ("stacking", {"members": ""}, "at least one member"),
        ("stacking", {"meta": "auto"}, "where a kind of model belongs"),
        ("bagging", {"base": "tree,linear"}, "takes one kind"),
        ("bagging", {"base": "tree,max_dept=2"}, "Did you mean 'max_depth'"),
    ],
)
def test_wrong_members_are_refused_before_any_fit(kind, settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        make_learner(kind, settings)


def test_a_vote_on_amounts_is_refused():
    with pytest.raises(InvalidInput, match="needs classes"):
        Bagging(voting="majority").fit(Examples(X, SIGNAL, "regression", 1, LEVELS), Context())


@pytest.mark.parametrize(
    ("kind", "setting"),
    [("bagging", "base=tree,max_depth=4"), ("stacking", "members=tree,max_depth=3,linear")],
)
def test_the_train_command(kind, setting, tmp_path):
    options = ("--name", "m", "--model", kind, "--set", setting, "--store", tmp_path)
    result = succeed("train", PENGUINS, "--target", "species", *options)
    assert result["test"]["metrics"]["accuracy"]["value"] > 0.93
