"""Gradient boosting: XGBoost-style by default, or classic with a line search."""

from dataclasses import replace
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from milliner_models.jit.pointers import Pinned
from milliner_models.spec.arrays import Array
from milliner_models.steps.trees import Leaves
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.core.splits import hold_out
from milliner_training.learners.trees import settings
from milliner_training.learners.trees.binning import LAST_BIN, bin_table
from milliner_training.learners.trees.freezing import Grown, freeze, shares_of
from milliner_training.learners.trees.gradients import TILE, evaluate, make_gradients
from milliner_training.learners.trees.grower import BLOCK, NODE, Work, make_growth
from milliner_training.learners.trees.losses import Loss
from milliner_training.learners.trees.rounds import SOFTMAX, SQUARED, Round, boost, perform
from milliner_training.learners.trees.thread_team import set_hooks, with_helpers

_MOST_ROUNDS = 1000
_PATIENCE = 30
_WORTH_A_ROUND = 0.9999
_HELD_SHARE = 0.2
_ROUNDS_FOR_FEW_ROWS = 100


class Boosting(Learner, frozen=True, kw_only=True):
    """docs/trees.md says what each setting means."""

    method: Literal["newton", "classic"] = "newton"
    n_estimators: settings.TreeCount | None = None
    n_iter_no_change: settings.TreeCount | None = None
    learning_rate: settings.Rate = 0.1
    max_depth: settings.Count | None = 6
    max_leaf_nodes: Annotated[int, Meta(ge=2, le=4096)] | None = None
    min_samples_leaf: settings.Count = 1
    min_child_weight: settings.Penalty = 0.1
    reg_lambda: settings.Penalty = 1.0
    gamma: settings.Penalty = 0.0
    subsample: settings.Share = 1.0
    colsample_bytree: settings.Share = 1.0
    colsample_bynode: settings.Share = 1.0
    max_bins: settings.BinCount = LAST_BIN
    class_weight: settings.ClassWeight = None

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
        learn, held = hold_out(examples, _HELD_SHARE, context.seed)
        first = replace(context, progress=lambda done, _: context.progress(done, 2 * most))
        trial = _Booster(self, examples.take(learn), examples.take(held), first).fit(most)
        if settings.is_late(context):
            return trial
        rounds = trial.details["rounds"]
        second = replace(
            context, progress=lambda done, _: context.progress(2 * most - rounds + done, 2 * most)
        )
        final = _Booster(self, examples, None, second).fit(rounds)
        return final if final.details["rounds"] == rounds else trial


class _Booster:
    """One run. Validation rows follow the others, with no weight."""

    def __init__(
        self, learner: Boosting, examples: Examples, held: Examples | None, context: Context
    ) -> None:
        self.learner, self.context, self.rows = learner, context, len(examples)
        both = [examples] if held is None else [examples, held]
        tables = [settings.table_of(some) for some in both]
        weights = settings.row_weights(examples, learner.class_weight)
        self.held_weights = (
            None if held is None else settings.row_weights(held, learner.class_weight)
        )
        self.loss = Loss.of(examples, weights)
        shares = max(1, min(context.threads, tables[0].size // settings.CELLS_FOR_A_THREAD))
        self.binned = bin_table(tables, examples.levels, weights, learner.max_bins, shares, TILE)
        bins, outputs = self.binned.bins, len(self.loss.start)
        growth = make_growth(
            bins, learner.max_depth, learner.max_leaf_nodes, shares, shares, outputs
        )

        weights = np.append(weights, np.zeros(bins.rows - self.rows, np.float32))
        scores = np.repeat(self.loss.start.astype(np.float32)[:, None], bins.rows, axis=1)
        classic, squared = learner.method == "classic", self.loss.kind == SQUARED
        least_rows = (learner.min_samples_leaf - 0.5) / float(weights.sum()) / learner.subsample
        self.state = Round(
            gradients=make_gradients(
                bins,
                growth,
                learner.gamma / self.loss.scale / self.loss.scale,
                learner.colsample_bytree,
                learner.colsample_bynode,
            ),
            loss=self.loss.kind,
            outputs=outputs,
            curvature=0.0 if classic or squared else self.loss.curvature(),
            flatness=float(classic or squared),
            rate=1.0 if classic else float(learner.learning_rate),
            ridge=0.0 if classic else float(learner.reg_lambda),
            least_hessian=0.0 if classic else float(learner.min_child_weight),
            least_share=least_rows * (learner.min_samples_leaf > 1),
            subsample=float(learner.subsample),
            y=np.concatenate([self.loss.targets(some.y) for some in both]),
            weights=weights,
            drawn=weights if learner.subsample == 1 else np.empty_like(weights),
            scores=scores,
            steps=np.zeros_like(scores) if classic else scores,
            predicted=scores
            if squared
            else np.empty((outputs + (self.loss.kind == SOFTMAX), bins.rows), np.float32),
            magnitudes=np.empty((-(-bins.rows // BLOCK), outputs, 2)),
            scales=np.empty(2),
            totals=np.empty(shares, np.int64),
            ends=np.empty(outputs, np.int64),
        )
        self.growth, self.work = growth, Pinned(Work(bins, growth, self.state))
        set_hooks(self.work, perform, evaluate)
        self.random = np.random.default_rng(context.seed)
        growth.random[0] = self.random.integers(2**63)

    def fit(self, most: int) -> Fitted:
        board = self.growth.board
        rounds = with_helpers(board, lambda: self._lead(most), lambda i: boost(self.work, i, 0))
        grown, loss = _join(rounds), self.loss
        is_leaf = grown.nodes["left"] == 0
        tree = np.searchsorted(grown.roots, np.flatnonzero(is_leaf), "right") - 1
        leaves = Leaves.scalars(grown.nodes["value"][is_leaf] * loss.scale, tree % len(loss.start))
        trees, gains = freeze(grown, self.binned, leaves, loss.start + loss.shift)
        return Fitted(
            loss.predictor(trees),
            importances=shares_of(gains),
            settled=msgspec.structs.replace(
                self.learner, n_estimators=len(rounds), n_iter_no_change=None
            ),
            details={"rounds": len(rounds), "nodes": len(grown.nodes)},
        )

    def _lead(self, most: int) -> list[Grown]:
        rounds: list[Grown] = []
        kept, lowest, held = 1, np.inf, slice(self.rows, None)
        patience = self.learner.n_iter_no_change or _PATIENCE
        while len(rounds) < most and len(rounds) - kept < patience:
            rounds.append(self._round())
            if self.held_weights is None:
                kept = len(rounds)
            else:
                loss = self.loss.total(
                    self.state.scores[:, held], self.state.y[held], self.held_weights
                )
                if loss < lowest * _WORTH_A_ROUND:
                    kept, lowest = len(rounds), loss
            self.context.progress(len(rounds), most)
            if settings.is_late(self.context):
                break
        return rounds[:kept]

    def _round(self) -> Grown:
        learner, state, growth = self.learner, self.state, self.growth
        boost(self.work, 0, int(self.random.integers(2**32)) if learner.subsample < 1 else 0)
        nodes = _bytes(growth.nodes[: growth.used[0]]).copy().view(NODE)
        if learner.method == "classic":
            gamma = self.loss.line_search(state.scores, state.steps, state.y, state.drawn)
            nodes["value"] *= learner.learning_rate * gamma
            state.scores[:] += np.float32(learner.learning_rate * gamma) * state.steps
            state.steps.fill(0)
        return Grown(nodes, growth.members[: growth.used[1]].copy(), np.append(0, state.ends[:-1]))


def _join(rounds: list[Grown]) -> Grown:
    nodes = np.concatenate([_bytes(grown.nodes) for grown in rounds]).view(NODE)
    sizes = [len(grown.nodes) for grown in rounds]
    first_nodes = np.cumsum([0, *sizes[:-1]])
    first_members = np.cumsum([0, *(len(grown.members) for grown in rounds[:-1])])
    nodes["left"] += np.repeat(first_nodes, sizes) * (nodes["left"] > 0)
    nodes["first_member"] += np.repeat(first_members, sizes)
    roots = np.array([grown.roots for grown in rounds]) + first_nodes[:, None]
    return Grown(nodes, np.concatenate([grown.members for grown in rounds]), roots.ravel())


def _bytes(nodes: Array) -> Array:
    """NumPy copies records field by field, and bytes many times as fast."""
    return nodes.view(np.uint8)
