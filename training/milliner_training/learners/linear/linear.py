"""Linear, logistic and softmax regression, solved to convergence."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta, structs
from threadpoolctl import ThreadpoolController

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Dense, Reshape, Widen
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner, Pace
from milliner_training.learners.linear.design_matrix import DesignMatrix
from milliner_training.learners.linear.lbfgs import Iterate, minimise
from milliner_training.learners.preprocessing.expansion import RampCount, learn_expansion
from milliner_training.learners.preprocessing.scaling import standard_scale
from milliner_training.nn.objective import Objective
from milliner_training.nn.training_data import Augmenter, as_floats

_MOST_WHITENED_INPUTS = 2048
# Hardly any fit ends in fewer steps without whitening.
_FEWEST_PLAIN_STEPS = 15
# No deadline stops a fit sooner. Least squares has ended by then.
_LEAST_STEPS = 3
# Choosing λ takes the covariance's eigenvectors, and cannot be stopped halfway.
_SECONDS_AN_INPUT_CUBED, _NEGLIGIBLE_SECONDS = 1.5e-10, 0.05
# What a step costs in Python, as so many multiplications.
_STEP_OVERHEAD = 4_000_000
# A fit ends when the cost is expected to fall by less than the first, or cannot by the second.
_EXPECTED_DECREASE, _POSSIBLE_DECREASE = 1e-8, 1e-6
# Augmented copies are added to a small set of examples until it has about this many.
_ENOUGH_EXAMPLES = 4000
_MOST_COPIES = 8


class Linear(Learner, frozen=True):
    # λ, on standardised inputs. By default 1, and for regression chosen by cross-validation.
    alpha: Annotated[float, Meta(ge=0, le=1e30)] | None = None
    max_iter: Annotated[int, Meta(ge=1)] = 500
    bins: RampCount = 0

    def fit(self, examples: Examples, context: Context, draw: Augmenter | None = None) -> Fitted:
        if draw:
            examples = _with_augmented_copies(examples, draw, context.seed)
        else:
            examples = examples.without_zero_weights()
        objective = Objective.of(examples)
        with _thread_pools().limit(limits=1, user_api="blas"):
            preprocessing, design, order = _design_matrix(examples, objective, self.bins, context)
            alpha = self.alpha
            is_narrow = design.inputs <= _MOST_WHITENED_INPUTS
            wants_ridge = alpha is None and examples.task == "regression" and is_narrow
            seconds = _SECONDS_AN_INPUT_CUBED * design.inputs**3
            is_hurried = wants_ridge and seconds > max(
                context.seconds_left() / 2, _NEGLIGIBLE_SECONDS
            )
            if wants_ridge and not is_hurried:
                alpha = _best_ridge(design) / objective.l2(1.0, examples)
            alpha = 1.0 if alpha is None else alpha
            cost = _PenalisedCost(design, objective, objective.l2(alpha, examples))
            pace = Pace(context)
            for done, iterate in enumerate(cost.iterates()):
                point = iterate.point
                late = not pace.has_time() and _LEAST_STEPS <= done < self.max_iter
                if late or done == self.max_iter:
                    break
                context.progress(done + 1, self.max_iter)
        W, b = cost.weights(point)
        as_stopped = structs.replace(self, alpha=alpha, max_iter=max(done, 1))
        return Fitted(
            objective.predictor([*preprocessing, Dense(as_floats(W[order]), as_floats(b))]),
            refit_learner=as_stopped if late or is_hurried else self,
            details={"alpha": alpha, "iterations": done},
            is_cut_short=late or is_hurried,
        )


def _design_matrix(
    examples: Examples, objective: Objective, bins: int, context: Context
) -> tuple[list[Step], DesignMatrix, Array]:
    """The steps before the weights, the design, and its column for each of their outputs."""
    if not examples.is_flat:
        X = examples.X
        preprocessing: list[Step] = [standard_scale(X), Reshape((X[0].size,))]
        design = DesignMatrix(
            objective.samples(X, examples), context.threads, Chain(preprocessing).compile(1)
        )
        return [*preprocessing, Widen()], design, np.arange(design.inputs)
    expansion = learn_expansion(examples, context.seed, bins)
    samples, step = objective.samples(expansion.matrix(with_flags=False), examples), expansion.step
    design = DesignMatrix(
        samples, context.threads, np.asarray, len(step.flags.codes), expansion.set_flags()
    )
    cuts = len(step.ramps.columns), design.numbers
    ramps, lookups, flags = np.split(np.arange(design.inputs), cuts)
    return [step], design, np.concatenate([ramps, flags, lookups])


class _PenalisedCost:
    """The penalised loss at a point: a row of biases for centred inputs, then the weights."""

    def __init__(self, design: DesignMatrix, objective: Objective, l2: float) -> None:
        self._design, self._goal, self._l2 = design, objective, l2
        # About the loss's second derivative. For regression it is exact, so one step is enough.
        self._curvature = 2.0 if objective.loss.link is None else 0.2 / objective.width

    def weights(self, point: Array) -> tuple[Array, Array]:
        return point[1:], point[0] - self._design.means @ point[1:]

    def at(self, point: Array) -> Iterate:
        W, b = self.weights(point)
        loss, dW, db = self._design.loss_and_gradients(self._goal.loss, W, b)
        dW += 2 * self._l2 * W - self._design.means[:, None] * db
        return Iterate(point, loss + self._l2 * float(np.vdot(W, W)), np.vstack([db, dW]))

    def iterates(self) -> Iterator[Iterate]:
        """Iterates of ever lower cost. Whitening saves steps but is dear for many inputs, so it
        is done only once the steps without it have taken as long as it would.
        """
        start = self.at(np.zeros((self._design.inputs + 1, self._goal.width)))
        patience = self._steps_worth_whitening()
        unwhitened = minimise(self.at, start, self._diagonal_preconditioner())
        for steps, (current, decrease) in enumerate(unwhitened):
            if steps >= patience:
                break
            yield current
            # Unwhitened, the expected decrease may be far too small, but the penalty bounds it.
            if np.vdot(current.gradient, current.gradient) < 4 * self._l2 * _POSSIBLE_DECREASE:
                return
            if patience == math.inf and decrease < _EXPECTED_DECREASE:
                return
        if patience < math.inf:
            for following, decrease in minimise(self.at, current, self._whitening_preconditioner()):
                yield following
                if decrease < _EXPECTED_DECREASE:
                    return

    def _steps_worth_whitening(self) -> float:
        design = self._design
        if design.inputs > _MOST_WHITENED_INPUTS:
            return math.inf
        # In multiplications. With few outputs, a step takes as long as reading the inputs does.
        values = len(design.samples) * design.numbers
        whitening = 5 * design.inputs**3 + values * design.numbers / 2
        steps = whitening / (2 * values * max(self._goal.width, 6) + _STEP_OVERHEAD)
        return steps if steps >= _FEWEST_PLAIN_STEPS else 0

    def _diagonal_preconditioner(self) -> Callable[[Array], Array]:
        """Numbers are standardised, and a flag's variance follows from its mean."""
        design, variances = self._design, np.ones(self._design.inputs + 1)
        frequencies = design.means[design.numbers :]
        variances[1 + design.numbers :] = np.maximum(frequencies * (1 - frequencies), 1e-6)
        scales = 1 / (self._curvature * variances[:, None] + 2 * self._l2)
        scales[0] = 1 / self._curvature
        return lambda gradient: gradient * scales

    def _whitening_preconditioner(self) -> Callable[[Array], Array]:
        hessian = self._curvature * self._design.covariance
        # The covariance was summed in float32, whose rounding must not make a direction look flat.
        least = 1e-6 * np.abs(hessian).sum(axis=1).max() + 1e-9
        inverse = np.linalg.inv(hessian + max(2 * self._l2, least) * np.eye(len(hessian)))
        return lambda gradient: np.vstack([gradient[0] / self._curvature, inverse @ gradient[1:]])


def _best_ridge(design: DesignMatrix) -> float:
    """The L2 coefficient with the least generalised cross-validation error."""
    y, weights, count = design.samples.y[:, 0], design.samples.weights, len(design.samples)
    variances, axes = np.linalg.eigh(design.covariance)
    variances = np.maximum(variances, 1e-30)
    along = (design.mean_times(y * weights) @ axes) ** 2 / variances
    along[variances < max(1e-7 * variances.max(), 1e-12)] = 0  # no more than rounding
    choices = np.logspace(-7, 2, 37)
    kept = variances / (variances + choices[:, None])
    errors = np.maximum(np.mean(weights * y**2) - (kept * (2 - kept)) @ along, 0) + 1e-7
    freedom = np.maximum(count - 1 - kept.sum(axis=1), 1e-9)
    return float(choices[np.argmin(errors * np.where(freedom < 1, 1e12, 1) / freedom**2)])


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Kept, since finding the loaded BLAS libraries takes longer than a small fit."""
    return ThreadpoolController()


def _with_augmented_copies(examples: Examples, draw: Augmenter, seed: int) -> Examples:
    """The solver needs examples that stay the same, so augmented copies are drawn once."""
    copies, rows = min(_MOST_COPIES, _ENOUGH_EXAMPLES // len(examples)), np.arange(len(examples))
    if not copies:
        return examples
    random = np.random.default_rng(seed)
    X = np.concatenate([examples.X, *(draw(rows, random) for _ in range(copies))])
    return replace(examples.take(np.tile(rows, copies + 1)), X=X)
