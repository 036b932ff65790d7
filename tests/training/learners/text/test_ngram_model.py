"""The n-gram matrix and its solver, against plain twins and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context
from milliner_training.learners.text import dual_solver, ngram_matrix
from milliner_training.learners.text.cross_fitting import cross_fitting_splits
from milliner_training.learners.text.ngram_matrix import NgramMatrix
from tests.models.steps.test_text import plain_buckets
from tests.support.reviews import reviews

FRAME = reviews(120)
TEXTS = np.array([*FRAME["review"][:-1], ""], object)


def dense(matrix):
    X = np.zeros((len(matrix.scales), len(matrix.idf)))
    for row, scale in enumerate(matrix.scales):
        places = matrix.places[matrix.starts[row] : matrix.starts[row + 1]]
        X[row, places] = matrix.idf[places] * scale
    return X


def test_the_matrix_has_the_twins_common_buckets_in_rows_of_unit_length():
    matrix, by_row = NgramMatrix.of(TEXTS, None, 10_000), [plain_buckets(text) for text in TEXTS]
    buckets, rows = np.unique([b for row in by_row for b in row], return_counts=True)
    assert matrix.buckets.tolist() == buckets[rows >= 5].tolist()
    X = dense(matrix)
    assert (X > 0).tolist() == [[b in row for b in matrix.buckets] for row in by_row]
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), TEXTS != "", rtol=1e-6)


@pytest.mark.parametrize(("rows", "subjects"), [(4, None), (8, np.arange(120) % 110 // 2)])
def test_words_of_few_rows_or_subjects_leave_no_bucket(rows, subjects):
    texts = TEXTS.copy()
    texts[:rows] += " zyxwq 9876 zyxwq 9876"
    kept = set(NgramMatrix.of(texts, subjects, 10_000).buckets.tolist())
    assert plain_buckets("good") <= kept
    assert not kept & plain_buckets("zyxwq 9876")


def test_a_large_matrix_keeps_only_the_commonest_buckets(monkeypatch):
    monkeypatch.setattr(ngram_matrix, "_MOST_WIDE_ENTRIES", 1000)
    monkeypatch.setattr(ngram_matrix, "_NARROW_BUCKETS", 50)
    counts = np.count_nonzero(dense(NgramMatrix.of(TEXTS, None, 10_000)), axis=0)
    every = np.unique([b for text in TEXTS for b in plain_buckets(text)], return_counts=True)[1]
    assert sorted(counts) == sorted(every)[-50:]


@pytest.mark.parametrize("is_hinge", [False, True])
def test_each_lane_gives_scikit_learns_solution_on_its_own_rows(is_hinge, monkeypatch):
    monkeypatch.setattr(dual_solver, "_TOLERANCE", 1e-10)
    random, matrix = np.random.default_rng(0), NgramMatrix.of(TEXTS, None, 10_000)
    y = np.where(FRAME["happy"], 1.0, -1.0) if is_hinge else FRAME["stars"].to_numpy()
    targets = np.where(random.random((len(y), dual_solver.PROBLEMS)) < 0.8, y[:, None], np.nan)
    costs = random.integers(3, size=len(y)) / 4
    solution = dual_solver.solve(matrix, np.float32(targets), costs, is_hinge, Context())
    scores = solution.scores(matrix, np.arange(len(y)))
    X = np.column_stack([dense(matrix), np.full(len(y), 0.1**0.5)])
    for lane in (0, dual_solver.PROBLEMS - 1):
        peer = LinearSVC(tol=1e-8) if is_hinge else Ridge(alpha=0.5)
        rows = ~np.isnan(targets[:, lane])
        peer.set_params(fit_intercept=False).fit(X[rows], y[rows], costs[rows])
        np.testing.assert_allclose(scores[:, lane], X @ peer.coef_.ravel(), atol=2e-3)


@pytest.mark.parametrize("has_times", [False, True])
@pytest.mark.parametrize("has_groups", [False, True])
def test_each_row_is_scored_once_and_never_by_its_group_or_from_later_validation_rows(
    has_groups, has_times
):
    rows = np.arange(200)
    examples = Examples(rows, rows / 1, "regression", 1)
    groups, times = rows // 7 if has_groups else None, rows // 3 if has_times else None
    validating, early = cross_fitting_splits(replace(examples, groups=groups, times=times), 0)
    assert sorted(np.concatenate([held for _, held in [*validating, *early]])) == list(rows)
    for learn, held in [*validating, *early]:
        apart = rows if groups is None else groups
        assert len(learn)
        assert not set(apart[learn]) & set(apart[held])
    if has_times:
        assert all(times[learn].max() < times[held].min() for learn, held in validating)
        later = np.concatenate([held for _, held in validating])
        assert not any(np.isin(learn, later).any() for learn, _ in early)
