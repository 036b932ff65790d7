"""Linear, logistic and softmax regression, solved to convergence."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from milliner_models.arrays import Array
from milliner_models.jit import in_threads
from milliner_models.steps.base import Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Dense, Reshape, Widen
from milliner_training.learning import Context, Examples, Fitted, Learner
from milliner_training.networks.expansion import learn_expansion
from milliner_training.networks.problem import Goal, counted, is_table, standardising
from milliner_training.networks.samples import Draw, Samples, as_floats

_MOST_WHITENED_INPUTS = 2048
_VALUES_AT_ONCE = 1 << 19
# Augmented copies are added to a small set of examples until it has about this many.
_ENOUGH_EXAMPLES = 4000
_MOST_COPIES = 8


class Linear(Learner, frozen=True):
    # λ, on standardised inputs. By default 1, and for regression chosen by cross-validation.
    alpha: Annotated[float, Meta(ge=0, le=1e30)] | None = None
    max_iter: Annotated[int, Meta(ge=1)] = 500

    def fit(self, examples: Examples, context: Context, draw: Draw | None = None) -> Fitted:
        examples = examples if draw else counted(examples)
        examples = _with_copies(examples, draw, context.seed) if draw else examples
        goal = Goal.of(examples)
        front: list[Step]
        if is_table(examples):
            expansion, X = learn_expansion(examples, context.seed)
            front, prepare = [expansion], Chain([]).compile(1)
        else:
            X = examples.X
            front = [standardising(X), Reshape((X[0].size,))]
            front, prepare = [*front, Widen()], Chain(front).compile(1)

        with threadpool_limits(1, "blas"):
            design = _Design(goal.samples(X, examples), prepare, context.threads)
            curvatures, axes = design.principal_axes()
            alpha = self.alpha
            if alpha is None and examples.task == "regression" and axes is not None:
                alpha = design.best_ridge(curvatures, axes) / goal.l2(1.0, examples)
            alpha = 1.0 if alpha is None else alpha
            l2 = goal.l2(alpha, examples)
            W, b, iterations = self._solve(design, goal, l2, curvatures, axes, context)
        return Fitted(
            goal.predictor([*front, Dense(as_floats(W), as_floats(b))]),
            settled=self,
            details={"alpha": alpha, "iterations": iterations},
        )

    def _solve(
        self,
        design: "_Design",
        goal: Goal,
        l2: float,
        curvatures: Array,
        axes: Array | None,
        context: Context,
    ) -> tuple[Array, Array, int]:
        """L-BFGS in whitened coordinates, where it needs few steps: one or two for regression."""
        bend = 2.0 if goal.loss.link is None else 0.2 / goal.width
        scales = (bend * curvatures + 2 * l2)[:, None] ** -0.5
        scales[_is_flat(curvatures)] = 0
        done = 0

        def weights(point: Array) -> tuple[Array, Array]:
            point = point.reshape(-1, goal.width)
            W = point[1:] * scales if axes is None else axes @ (point[1:] * scales)
            return W, point[0] / math.sqrt(bend) - design.means @ W

        def objective(point: Array) -> tuple[float, Array]:
            W, b = weights(point)
            loss, dW, db = design.slopes(goal, W, b)
            dW += 2 * l2 * W - np.outer(design.means, db)
            dW = dW if axes is None else axes.T @ dW
            return loss + l2 * np.sum(W * W), np.vstack([db / math.sqrt(bend), dW * scales]).ravel()

        def after_step(_: Array) -> None:
            nonlocal done
            done += 1
            context.progress(done, self.max_iter)
            if context.deadline and time.monotonic() > context.deadline:
                raise StopIteration

        start = np.zeros((len(scales) + 1) * goal.width)
        options = {"maxiter": self.max_iter, "maxcor": 30, "ftol": 1e-8, "gtol": 1e-6, "maxls": 10}
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", callback=after_step, options=options
        )
        return *weights(found.x), done


class _Design:
    """The matrix of inputs, a run of rows at a time, so that pictures are never all floats."""

    def __init__(self, samples: Samples, prepare: Callable[[Array], Array], threads: int) -> None:
        self._samples, self._prepare, self._threads = samples, prepare, threads
        size = max(256, _VALUES_AT_ONCE // samples.X[0].size)
        self._runs = [slice(start, start + size) for start in range(0, len(samples), size)]
        self.means: Array = self._mean(lambda X, rows: samples.weights[rows] @ X)

    def principal_axes(self) -> tuple[Array, Array | None]:
        """The variance along each axis, and the axes. Too many inputs are left as they are."""
        if len(self.means) > _MOST_WHITENED_INPUTS:
            return np.ones_like(self.means), None

        def scatter(X: Array, rows: slice) -> Array:
            X = (X - as_floats(self.means)) * np.sqrt(self._samples.weights[rows, None])
            return np.asarray(X.T @ X)

        curvatures, axes = np.linalg.eigh(self._mean(scatter))
        return np.maximum(curvatures, 1e-30), axes

    def best_ridge(self, curvatures: Array, axes: Array) -> float:
        """The L2 coefficient with the least generalised cross-validation error."""
        y, weights, count = self._samples.y[:, 0], self._samples.weights, len(self._samples)
        along = (self._mean(lambda X, rows: (y * weights)[rows] @ X) @ axes) ** 2 / curvatures
        along[_is_flat(curvatures)] = 0
        choices = np.logspace(-7, 2, 37)
        kept = curvatures / (curvatures + choices[:, None])
        errors = np.maximum(np.mean(weights * y**2) - (kept * (2 - kept)) @ along, 0) + 1e-7
        freedom = np.maximum(count - 1 - kept.sum(axis=1), 1e-9)
        return float(choices[np.argmin(errors * np.where(freedom < 1, 1e12, 1) / freedom**2)])

    def slopes(self, goal: Goal, W: Array, b: Array) -> tuple[float, Array, Array]:
        """The mean loss and its gradients."""
        samples, W, b = self._samples, as_floats(W), as_floats(b)

        def summed(X: Array, rows: slice) -> Array:
            loss, dZ = goal.loss.measure(X @ W + b, samples.y[rows], samples.weights[rows], 1.0)
            return np.concatenate([[loss], dZ.sum(axis=0, dtype=float), (dZ.T @ X).T.ravel()])

        means = self._mean(summed)
        return means[0], means[1 + len(b) :].reshape(W.shape), means[1 : 1 + len(b)]

    def _mean(self, summed: Callable[[Array, slice], Array]) -> Array:
        X = self._samples.X

        def work(rows: slice) -> Array:
            return summed(self._prepare(X[rows]), rows).astype(float)

        groups = (
            self._runs[at : at + self._threads] for at in range(0, len(self._runs), self._threads)
        )
        total = sum(part for group in groups for part in in_threads(work, group))
        return np.asarray(total / len(X))


def _is_flat(curvatures: Array) -> Array:
    """The axes along which the inputs vary by no more than rounding."""
    return np.asarray(curvatures < max(1e-7 * curvatures.max(), 1e-12))


def _with_copies(examples: Examples, draw: Draw, seed: int) -> Examples:
    """The solver needs examples that stay the same, so augmented copies are drawn once."""
    copies, rows = min(_MOST_COPIES, _ENOUGH_EXAMPLES // len(examples)), np.arange(len(examples))
    if not copies:
        return examples
    random = np.random.default_rng(seed)
    X = np.concatenate([examples.X, *(draw(rows, random) for _ in range(copies))])
    return replace(examples.take(np.tile(rows, copies + 1)), X=X)
