"""Gradient boosting: XGBoost-style by default, or classic with a line search."""

from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Leaves
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner, Pace
from milliner_training.core.regression_losses import LossName, QuantileLevel, level_of
from milliner_training.core.splits import hold_out
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.freezing import GrownTrees, freeze, importances_of
from milliner_training.learners.trees.gbdt.gradients import QUANTILE, SOFTMAX, SQUARED, Objective
from milliner_training.learners.trees.gbdt.histogram import MAX_TILE_WIDTH
from milliner_training.learners.trees.gbdt.losses import Loss
from milliner_training.learners.trees.gbdt.rounds import (
    Regularization,
    boost_one_round,
    make_round_state,
)
from milliner_training.learners.trees.gbdt.splitter import make_splitter
from milliner_training.learners.trees.growing.thread_team import with_helpers
from milliner_training.learners.trees.growing.workspace import NODE, make_workspace

_MOST_ROUNDS = 1000
_PATIENCE = 30
# A round improves on the best only if it brings the validation loss below this fraction of it.
_WORTH_A_ROUND = 0.9999
_VALIDATION_FRACTION = 0.2
_ROUNDS_FOR_FEW_ROWS = 100


class Boosting(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    method: Literal["newton", "classic"] = "newton"
    loss: LossName = "squared_error"
    quantile: QuantileLevel | None = None
    n_estimators: settings.TreeCount | None = None
    n_iter_no_change: settings.TreeCount | None = None
    learning_rate: settings.Rate = 0.1
    max_depth: settings.Count | None = 6
    max_leaf_nodes: Annotated[int, Meta(ge=2, le=4096)] | None = None
    min_samples_leaf: settings.Count = 1
    min_child_weight: settings.Penalty = 0.1
    reg_lambda: settings.Penalty = 1.0
    gamma: settings.Penalty = 0.0
    subsample: settings.Fraction = 1.0
    colsample_bytree: settings.Fraction = 1.0
    colsample_bynode: settings.Fraction = 1.0
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

    def __post_init__(self) -> None:
        level_of(self.loss, self.quantile)

    def fit(self, examples: Examples, context: Context) -> Fitted:
        if self.n_estimators and not self.n_iter_no_change:
            return _Booster(self, examples, None, context).fit(self.n_estimators)
        most = self.n_estimators or _MOST_ROUNDS
        if context.validation is not None and len(context.validation):
            return _Booster(self, examples, context.validation, context).fit(most)
        if not settings.can_hold_out(examples):
            return _Booster(self, examples, None, context).fit(min(most, _ROUNDS_FOR_FEW_ROWS))
        return self._fit_twice(examples, context, most)

    def _fit_twice(self, examples: Examples, context: Context, most: int) -> Fitted:
        """Choose the rounds on rows set aside, then learn from every row."""
        learn, held = hold_out(examples, _VALIDATION_FRACTION, context.seed)
        first = replace(context, progress=lambda done, _: context.progress(done, 2 * most))
        trial = _Booster(self, examples.take(learn), examples.take(held), first).fit(most)
        if trial.is_cut_short:
            return trial
        rounds = trial.details["rounds"]
        second = replace(
            context, progress=lambda done, _: context.progress(2 * most - rounds + done, 2 * most)
        )
        final = _Booster(self, examples, None, second).fit(rounds)
        return trial if final.is_cut_short else final


class _Booster:
    """One run of boosting. In the binned matrix, validation rows follow the others, unweighted."""

    def __init__(
        self, learner: Boosting, examples: Examples, held: Examples | None, context: Context
    ) -> None:
        self.learner, self.context, self.training_rows = learner, context, len(examples)
        both = [examples] if held is None else [examples, held]
        tables = [settings.table_of(some) for some in both]
        weights = settings.row_weights(examples, learner.class_weight)
        self.held_weights = (
            None if held is None else settings.row_weights(held, learner.class_weight)
        )
        level = level_of(learner.loss, learner.quantile)
        self.loss = Loss.of(examples, weights, learner.loss, level)
        # Each leaf of quantile loss has had a line search of its own.
        self.searches_line = learner.method == "classic" and self.loss.kind != QUANTILE
        threads = max(1, min(context.threads, tables[0].size // settings.CELLS_FOR_A_THREAD))
        self.binned = bin_table(
            tables, examples.levels, weights, learner.max_bins, threads, MAX_TILE_WIDTH
        )
        self.workspace = make_workspace(
            self.binned,
            examples.column_signs,
            learner.max_depth,
            learner.max_leaf_nodes,
            threads,
            chunks=threads,
            trees=len(self.loss.baseline),
        )
        splitter = make_splitter(
            self.workspace,
            learner.gamma / self.loss.gain_unit,
            learner.colsample_bytree,
            learner.colsample_bynode,
        )
        objective = self._objective(np.concatenate([self.loss.targets(e.y) for e in both]), weights)
        regularization = self._regularization(float(objective.weights.sum()))
        scores = objective.scores
        updates = np.zeros_like(scores) if self.searches_line else scores
        self.state = make_round_state(objective, splitter, regularization, updates)
        self.random = np.random.default_rng(context.seed)
        self.workspace.random_state[0] = self.random.integers(2**63)

    def _objective(self, y: Array, training_weights: Array) -> Objective:
        loss, rows, outputs = self.loss, len(y), len(self.loss.baseline)
        weights = np.append(training_weights, np.zeros(rows - self.training_rows, np.float32))
        scores = np.repeat(loss.baseline.astype(np.float32)[:, None], rows, axis=1)
        if loss.kind == QUANTILE:
            scores, y = scores - y, np.zeros_like(y)
        if loss.kind == SQUARED:
            predictions = scores
        else:
            scratch_rows = 1 if loss.kind == SOFTMAX else 0
            predictions = np.empty((outputs + scratch_rows, rows), np.float32)
        # The classic method fits the gradients by least squares, whatever the loss.
        is_least_squares = self.learner.method == "classic" or loss.kind in (SQUARED, QUANTILE)
        return Objective(
            loss=loss.kind,
            outputs=outputs,
            rows=rows,
            hessian_factor=0.0 if is_least_squares else loss.hessian_factor(),
            constant_hessian=1.0 if is_least_squares else 0.0,
            quantile=float(loss.quantile),
            subsample=float(self.learner.subsample),
            y=y,
            weights=weights,
            sampled_weights=weights if self.learner.subsample == 1 else np.empty_like(weights),
            scores=scores,
            predictions=predictions,
        )

    def _regularization(self, total_weight: float) -> Regularization:
        learner, fraction = self.learner, 0.0
        if learner.min_samples_leaf > 1:
            # Histograms do not count rows, so a child's hessians stand in for its number of them.
            fraction = (learner.min_samples_leaf - 0.5) / total_weight / learner.subsample
        # The classic method has no penalties, and applies the learning rate after its line search.
        is_classic, unit = learner.method == "classic", self.loss.hessian_unit
        return Regularization(
            learning_rate=1.0 if self.searches_line else float(learner.learning_rate),
            reg_lambda=0.0 if is_classic else learner.reg_lambda / unit,
            min_child_weight=0.0 if is_classic else learner.min_child_weight / unit,
            min_child_fraction=fraction,
        )

    def fit(self, most: int) -> Fitted:
        rounds, is_cut_short = with_helpers(self.workspace.mailboxes, lambda: self._boost(most))
        grown, loss = _join(rounds), self.loss
        is_leaf = grown.nodes["left_child"] == 0
        tree_of_leaf = np.searchsorted(grown.roots, np.flatnonzero(is_leaf), "right") - 1
        values = grown.nodes["value"][is_leaf] * loss.score_unit
        leaves = Leaves.scalars(values, tree_of_leaf % len(loss.baseline))
        trees, gains = freeze(grown, self.binned, leaves, loss.baseline + loss.shift)
        return Fitted(
            loss.predictor(trees),
            importances=importances_of(gains),
            refit_learner=msgspec.structs.replace(
                self.learner, n_estimators=len(rounds), n_iter_no_change=None
            ),
            details={"rounds": len(rounds), "nodes": len(grown.nodes)},
            is_cut_short=is_cut_short,
        )

    def _boost(self, most: int) -> tuple[list[GrownTrees], bool]:
        """The rounds up to the one with the lowest validation loss, or all if nothing is held,
        and whether the deadline came while that loss was still falling.
        """
        rounds: list[GrownTrees] = []
        objective, held = self.state.fields.objective, slice(self.training_rows, None)
        kept, lowest, nodes, pace = 1, np.inf, 0, Pace(self.context)
        patience = self.learner.n_iter_no_change or _PATIENCE
        while len(rounds) < most and len(rounds) - kept < patience:
            if rounds and not pace.has_time(nodes=nodes):
                return rounds[:kept], len(rounds) - kept < patience / 2
            rounds.append(self._round())
            nodes += len(rounds[-1].nodes)
            if self.held_weights is None:
                kept = len(rounds)
            else:
                scores, y = objective.scores[:, held], objective.y[held]
                loss = self.loss.total(scores, y, self.held_weights)
                if loss < lowest * _WORTH_A_ROUND:
                    kept, lowest = len(rounds), loss
            self.context.progress(len(rounds), most)
        return rounds[:kept], False

    def _round(self) -> GrownTrees:
        learner, state = self.learner, self.state.fields
        seed = int(self.random.integers(2**32)) if learner.subsample < 1 else 0
        boost_one_round(self.state, seed)
        grown = GrownTrees.of(self.workspace, state.roots)
        nodes = _bytes(grown.nodes).copy().view(NODE)
        if self.searches_line:
            objective, updates = state.objective, state.updates
            step = learner.learning_rate * self.loss.line_search(
                objective.scores, updates, objective.y, objective.sampled_weights
            )
            nodes["value"] *= step
            objective.scores[:] += np.float32(step) * updates
            updates.fill(0)
        return GrownTrees(nodes, grown.left_bins.copy(), grown.roots.copy())


def _join(rounds: list[GrownTrees]) -> GrownTrees:
    """Lay the rounds end to end. Each round's indices move up by what comes before it."""
    nodes = np.concatenate([_bytes(grown.nodes) for grown in rounds]).view(NODE)
    sizes = [len(grown.nodes) for grown in rounds]
    first_nodes = np.cumsum([0, *sizes[:-1]])
    first_bins = np.cumsum([0, *(len(grown.left_bins) for grown in rounds[:-1])])
    nodes["left_child"] += np.where(nodes["left_child"] > 0, np.repeat(first_nodes, sizes), 0)
    nodes["first_category"] += np.repeat(first_bins, sizes)
    roots = np.array([grown.roots for grown in rounds]) + first_nodes[:, None]
    return GrownTrees(nodes, np.concatenate([grown.left_bins for grown in rounds]), roots.ravel())


def _bytes(nodes: Array) -> Array:
    """NumPy copies records field by field, and bytes many times as fast."""
    return nodes.view(np.uint8)
