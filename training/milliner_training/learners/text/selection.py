"""Choosing a text model's terms and their settings by validation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_training.core.learner import Context
from milliner_training.core.sampling import sample_rows, sample_to_learn
from milliner_training.core.splits import Split
from milliner_training.learners.calibration.calibrator import Calibration, Calibrator
from milliner_training.learners.text.embedding import Embedding, Limits, embed_within
from milliner_training.learners.text.terms import Term, TermFitter, TextRecipe
from milliner_training.learners.text.vector_model import ALPHAS, linear_head, network_head
from milliner_training.nn.objective import Objective

# λ for n-grams. The first two suit clean classes, and the later ones a noisy target.
_ALPHAS = (0.25, 1.0, 4.0, 16.0)
# Folds are fitted until they hold this many rows out.
_ENOUGH_ROWS = 2000
_MOST_JUDGED_SCORES, _MOST_JUDGED_ROWS = 400_000, 50_000
# More rows would take time from the final fit, and hardly change a choice.
_MOST_LEARNED_ROWS = 250_000
# A column must gain this much, which noise seldom does.
_SIGNIFICANT_NATS = 6.0
# The encoder makes a model far larger and slower, so it must also lower the cost by this fraction.
_LEAST_ENCODER_GAIN = 0.01
# An encoder that was named gets at least this, even if validation finds it of no use.
_LEAST_WEIGHT = 1e-3
# Where n-grams find nothing in this many rows, neither would an encoder.
_ROWS_TO_RULE_OUT = 1000
# Of the time that is left, for choosing the n-grams' λ, and for choosing heads.
_NGRAM_FRACTION, _HEAD_FRACTION = 0.35, 0.3


class Rules(NamedTuple):
    """What may be chosen."""

    limits: Limits = Limits()
    # Whether the user named the encoder, which then need not do better than n-grams.
    must_encode: bool = False
    # Whether a network may read the vectors. It takes too long to fit again and again.
    tries_network: bool = False


class Trial(NamedTuple):
    """A term, weighed by itself on the rows that are judged."""

    term: Term
    calibration: Calibration
    scores: Array
    seconds: float


class Selection:
    """`needs_every_row` says that another learner will take the scores, so none may be missing."""

    def __init__(
        self, fitter: TermFitter, splits: Sequence[Split], needs_every_row: bool, rules: Rules
    ) -> None:
        self._fitter, self._needs_every_row, self._rules = fitter, needs_every_row, rules
        self._objective = Objective.of(fitter.examples)
        if not needs_every_row:
            splits = [
                (
                    sample_to_learn(fitter.examples, learn, _MOST_LEARNED_ROWS),
                    sample_rows(held, _MOST_JUDGED_ROWS),
                )
                for learn, held in splits
            ]
        self._judge_on(splits)
        self.trials: list[Trial] = []
        # Why an encoder that was offered is not in the model.
        self.without_encoder: str | None = None
        self.embedding = Embedding()
        # The chosen terms' out-of-fold logits for `rows`, and the part of this work that a refit
        # has to do again.
        self.logits, self.repeated_seconds = np.empty(0), 0.0

    def choose(self, columns: Sequence[int], alpha: float | None, context: Context) -> TextRecipe:
        fitter, for_ngrams = self._fitter, context.with_fraction(_NGRAM_FRACTION)
        alphas = _ALPHAS if alpha is None else (float(alpha),)
        for done, column in enumerate(columns):
            own, started = for_ngrams.with_fraction(1 / (len(columns) - done)), clock.now()
            fitter.ngrams(column)
            self.repeated_seconds += clock.now() - started
            self._add_best([Term(column, each) for each in alphas], own)
        chosen = self._useful(self.trials)
        if fitter.encoder:
            is_telling = len(fitter.examples) >= _ROWS_TO_RULE_OUT
            useful = [
                trial.term.column for trial in chosen if self._gain([trial]) > _SIGNIFICANT_NATS
            ]
            tries_all = not is_telling or (self._rules.must_encode and not useful)
            chosen = self._with_encoder(chosen, list(columns) if tries_all else useful, context)
        calibration = self._weigh(chosen)
        logits = calibration.logits([trial.scores for trial in chosen])
        self.logits = np.broadcast_to(logits, (len(self.rows), len(calibration.bias)))
        if self._needs_every_row:
            seconds = sum(trial.seconds for trial in chosen) * len(self._splits)
            self.repeated_seconds += seconds / context.threads
        return TextRecipe(
            terms=tuple(trial.term for trial in chosen),
            weights=tuple(np.maximum(calibration.weights, _LEAST_WEIGHT).tolist()),
            bias=calibration.bias,
            gains=tuple(max(self._gain([trial]), 0) for trial in chosen),
            alpha=alpha,
            embedded=self.embedding.fraction,
        )

    def _weigh(self, trials: Sequence[Trial]) -> Calibration:
        if len(trials) == 1:
            return trials[0].calibration
        return self._calibrator.fit([trial.scores for trial in trials])

    def _judge_on(self, splits: Sequence[Split]) -> None:
        examples, counts = self._fitter.examples, np.cumsum([len(held) for _, held in splits])
        # Closer choices need more rows, and another learner needs every fold in any case.
        enough = _ENOUGH_ROWS * (5 if self._needs_every_row else 2 if self._fitter.encoder else 1)
        self._splits = splits[: int(counts.searchsorted(enough)) + 1]
        held = np.concatenate([held for _, held in self._splits])
        judged = np.arange(len(held))
        if examples.task == "classification":  # A class that a fold never saw tells it nothing.
            y = examples.y
            is_known = np.concatenate([np.isin(y[held], y[learn]) for learn, held in self._splits])
            judged = judged[is_known] if is_known.any() else judged
        most = min(max(_MOST_JUDGED_SCORES // self._objective.width, enough), _MOST_JUDGED_ROWS)
        self._judged = sample_rows(judged, most)
        self.rows = held[self._judged]
        self.held = examples.take(self.rows)
        self._calibrator = Calibrator(self._objective, examples, self.held)
        self._guess = self._calibrator.fit([])

    def _trial(self, term: Term, context: Context) -> Trial:
        started = clock.now()
        scores = self._fitter.held_scores(term, self._splits, context)[self._judged]
        seconds = (clock.now() - started) * context.threads / len(self._splits)
        return Trial(term, self._calibrator.fit([scores]), scores, seconds)

    def _add_best(self, terms: Sequence[Term], context: Context) -> None:
        """Each is more strongly regularised than the last, until that no longer helps."""
        best = self._trial(terms[0], context)
        for term in terms[1:]:
            if context.seconds_left() < best.seconds * len(self._splits) / context.threads:
                break
            trial = self._trial(term, context)
            if trial.calibration.nats >= best.calibration.nats:
                break
            best = trial
        self.trials.append(best)

    def _gain(self, trials: Sequence[Trial]) -> float:
        return self._guess.nats - self._weigh(trials).nats

    def _useful(self, trials: Sequence[Trial]) -> list[Trial]:
        """Without terms of no weight, and columns that gain no more than chance would.

        A model of nothing but text keeps its last column, however little that gains.
        """
        kept = list(trials)
        while kept:
            whole, columns = self._weigh(kept), sorted({trial.term.column for trial in kept})
            if whole.weights.min() <= 0:
                del kept[whole.weights.argmin()]
                continue
            if len(columns) == 1 and not self._needs_every_row:
                break
            rests = [[trial for trial in kept if trial.term.column != each] for each in columns]
            losses = [self._weigh(rest).nats - whole.nats for rest in rests]
            if min(losses) > _SIGNIFICANT_NATS:
                break
            kept = rests[int(np.argmin(losses))]
        return kept

    def _with_encoder(
        self, chosen: list[Trial], columns: list[int], context: Context
    ) -> list[Trial]:
        fitter, limits = self._fitter, self._rules.limits
        embedding: Embedding | str = "there is nothing to learn from the text"
        if columns:
            embedding = embed_within(fitter, columns, not self._needs_every_row, limits, context)
        if isinstance(embedding, str):
            self.without_encoder = embedding
            return chosen
        if embedding.fraction < 1:  # Every term must be judged on the same rows.
            rows = fitter.rows_to_embed(embedding.fraction)
            self._judge_on([(learn, np.intersect1d(held, rows)) for learn, held in self._splits])
            self.trials = [self._trial(trial.term, context) for trial in self.trials]
        self.embedding = embedding
        before, for_heads = len(self.trials), context.sooner_by(embedding.test_seconds)
        for_heads = for_heads.with_fraction(_HEAD_FRACTION)
        for done, column in enumerate(columns):
            own = for_heads.with_fraction(1 / (len(columns) - done))
            linear = [Term(column, linear_head(alpha)) for alpha in ALPHAS]
            self._add_best(linear, own.with_fraction(1 / 2))
            if self._rules.tries_network:
                network = network_head(round(embedding.fraction * len(fitter.examples)))
                self._add_best([Term(column, network)], own)
        with_it = self._useful(self.trials)
        has_head = any(trial.term.is_encoded for trial in with_it)
        if self._rules.must_encode:
            best = min(self.trials[before:], key=lambda trial: trial.calibration.nats)
            return with_it if has_head else [*with_it, best]
        without = self._useful(self.trials[:before])
        plain, is_regression = self._weigh(without).nats, self._fitter.examples.task == "regression"
        least = _LEAST_ENCODER_GAIN * (len(self.rows) / 2 if is_regression else plain)
        if has_head and plain - self._weigh(with_it).nats > least:
            return with_it
        self.without_encoder, self.embedding = "it did no better in validation", Embedding()
        return without
