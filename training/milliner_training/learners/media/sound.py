"""The learner for recordings: a head on fixed statistics of their log-mels, a network, or both."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from msgspec import structs
from threadpoolctl import threadpool_limits

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain
from milliner_models.steps.dense import Reshape, Scale
from milliner_models.steps.log_mel import LogMel
from milliner_models.steps.sound_statistics import SoundStatistics
from milliner_models.system.cores import map_in_threads
from milliner_training.core.examples import Examples
from milliner_training.core.learner import Context, Fitted, Learner
from milliner_training.learners.linear.linear import Linear
from milliner_training.learners.media.augmentation import vary_recordings
from milliner_training.learners.media.windows import TrainingWindows
from milliner_training.learners.networks.cnn import CNN
from milliner_training.learners.networks.mlp import MLP
from milliner_training.nn.training_data import Augmenter

# The head learns from fixed copies of each window: up to so many, until there are enough in all.
_MOST_COPIES, _ENOUGH_COPIES = 12, 10_000
# λ for each feature and copy. A number is learned by least squares, which needs more.
_ALPHA, _REGRESSION_ALPHA = 0.002, 0.03
# A feature that hardly varies is not magnified past this fraction of the usual deviation.
_LEAST_DEVIATION = 0.1
_SAMPLES_AT_ONCE = 1 << 19
# Of the time: the head's share beside a cnn, and the share of that for making copies.
_HEAD_FRACTION, _COPIES_FRACTION = 0.4, 0.6
_LEAST_HEAD_SECONDS = 0.3


class SoundLearner(Learner, frozen=True, kw_only=True):
    """`learner` is a head on the `statistics`, or without them a network on the spectrogram.

    A `partner` is a network on the spectrogram whose answer is averaged with the head's. `start` is
    a trained network, from which either of those networks goes on.
    """

    learner: Linear | MLP | CNN
    sample_rate: int
    log_mel: LogMel
    statistics: SoundStatistics | None = None
    partner: CNN | None = None
    augment: bool = True
    start: Step | None = None
    head_only: bool = False

    def fit(self, examples: Examples, context: Context) -> Fitted:
        windows = TrainingWindows(examples.without_zero_weights())
        log_mel = self.log_mel.kernel(np.float32)
        vary = vary_recordings(examples.X.shape[1], self.sample_rate)

        def draw(rows: Array, random: np.random.Generator) -> Array:
            return log_mel(vary(windows.clips(rows), random))

        def in_parts(make: Callable[[Array], Array]) -> Array:
            count = math.ceil(len(windows) * examples.X.shape[1] / _SAMPLES_AT_ONCE)
            parts = np.array_split(windows.examples.X, min(count, len(windows)))
            with threadpool_limits(1, "blas"):
                return np.concatenate(map_in_threads(make, parts, context.threads))

        plain = replace(windows.examples, X=in_parts(lambda rows: log_mel(windows.clips(rows))))
        if held := context.validation:
            context = replace(context, validation=replace(held, X=log_mel(held.X), recordings=None))
        changed = draw if self.augment else None
        if self.statistics is None:
            assert not isinstance(self.learner, Linear)
            fitted = self.learner.fit(plain, context, changed, self.start, self.head_only)
            refit_learner = structs.replace(self, learner=fitted.refit_learner)
        else:
            for_head = context.with_fraction(_HEAD_FRACTION) if self.partner else context
            fitted = self._fit_head(plain, for_head, changed, in_parts)
            refit_learner = self
        if self.partner:
            network = self.partner.fit(plain, context, changed, self.start, self.head_only)
            fitted = _blend(fitted, network)
        predictor = Chain([self.log_mel, fitted.predictor])
        return replace(fitted, predictor=predictor, refit_learner=refit_learner)

    def _fit_head(
        self,
        plain: Examples,
        context: Context,
        draw: Augmenter | None,
        in_parts: Callable[[Callable[[Array], Array]], Array],
    ) -> Fitted:
        assert self.statistics
        statistics = self.statistics.compile(1)
        wanted = min(max(_ENOUGH_COPIES // len(plain), 1), _MOST_COPIES) if draw else 0
        for_copies = context.with_fraction(_COPIES_FRACTION)
        copies = [in_parts(lambda rows: statistics(plain.X[rows]))]

        def copy(rows: Array) -> Array:
            assert draw
            random = np.random.default_rng([context.seed, len(copies), rows[0]])
            return statistics(draw(rows, random))

        while len(copies) <= wanted and not for_copies.is_late():
            context.progress(len(copies), wanted + 1)
            copies.append(in_parts(copy))
        X, count = np.concatenate(copies), len(copies)
        del copies[:]
        # As `[1, width]`, since a learner would scale a table's columns one by one again.
        scaling = Chain([_standardising(X, 3 * plain.X.shape[2]), Reshape((1, X.shape[1]))])
        scaled = scaling.compile(1)
        X, held = scaled(X), context.validation
        held = held and replace(held, X=scaled(statistics(held.X)))
        for_head = context.with_at_least(_LEAST_HEAD_SECONDS if count > 1 else 0)
        for_head = Context(context.seed, context.threads, held, for_head.deadline)

        if isinstance(head := self.learner, Linear):
            alpha = _REGRESSION_ALPHA if plain.task == "regression" else _ALPHA
            alpha = alpha * X.shape[2] if head.alpha is None else head.alpha
            head = structs.replace(head, alpha=alpha * count)
            repeated = replace(plain, X=plain.y).take(np.tile(np.arange(len(plain)), count))
            fitted = head.fit(replace(repeated, X=X), for_head)
            fitted = replace(fitted, details=fitted.details | {"alpha": alpha})
        else:
            fitted = head.fit(
                replace(plain, X=X[: len(plain)]),
                for_head,
                lambda rows, random: X[rows + len(plain) * random.integers(count, size=len(rows))],
            )
        return replace(
            fitted,
            predictor=Chain([self.statistics, scaling, fitted.predictor]),
            is_cut_short=fitted.is_cut_short or count <= wanted,
        )


def _standardising(X: Array, of_bands: int) -> Scale:
    """The bands' own statistics are few, and are given a third of the variance all the same."""
    mean, deviation = X.mean(axis=0, dtype=float), X.std(axis=0, dtype=float)
    factors = []
    for part, share in zip(np.split(deviation, [of_bands]), (1 / 3, 2 / 3), strict=True):
        steadied = part + _LEAST_DEVIATION * part.mean() + 1e-3
        factors.append(math.sqrt(share * len(mean) / len(part)) / steadied)
    factor = np.concatenate(factors)
    return Scale(factor, -mean * factor)


def _blend(head: Fitted, network: Fitted) -> Fitted:
    """A network that the deadline left half trained would only spoil the head's answers."""
    if network.is_cut_short:
        return replace(head, is_cut_short=True)
    return Fitted(
        Average([head.predictor, network.predictor], [1.0, 1.0]),
        details=network.details,
        is_cut_short=head.is_cut_short or network.is_cut_short,
    )
