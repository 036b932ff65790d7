"""The leaderboard: every candidate's trials, and the best blend of them within the limits."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_training.core.examples import Examples
from milliner_training.core.model_size import SECONDS_A_TREE_MEGABYTE
from milliner_training.learners.search.blend import Member
from milliner_training.learners.search.candidates import Candidate, with_more_rounds
from milliner_training.learners.search.criterion import Criterion
from milliner_training.learners.search.ensemble_selection import (
    adjust_weights,
    bag_weights,
    choose_weights,
)
from milliner_training.learners.search.trials import Trial

# A refit has more rounds than a trial by this power of its greater number of rows.
_ROUNDS_POWER = 0.35
# Its time grows with the rows, with the rounds, and as the table outgrows the caches.
_TIME_POWER = 1.6
# It scores no validation rows, and does not go on past its best round.
_USEFUL_FRACTION = 0.75
# The part of the latency limit to plan on. The rest is for reading the row and for slower machines.
_LATENCY_FRACTION = 0.7
_MOST_MEMBERS = 16
# A refit may always take this long, however little of the budget is left.
NEGLIGIBLE_SECONDS = 0.3
# In the blend's own root-mean-square errors. On ordinary rows, members differ by far less.
_REACH = 2.0


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    trials: list[Trial]
    terms: Array
    # For the criterion's judged rows.
    scores: Array
    loss: float
    # The means over its trials.
    seconds: float
    megabytes: float
    milliseconds: float

    @property
    def rows(self) -> int:
        return self.trials[0].rows

    @property
    def is_cut_short(self) -> bool:
        return 2 * sum(trial.fitted.is_cut_short for trial in self.trials) > len(self.trials)


@dataclass
class Leaderboard:
    criterion: Criterion
    # The rows of the final fit, for each row that a trial learns from.
    growth: float
    threads: int
    max_milliseconds: float
    max_megabytes: float
    entries: list[Entry] = field(default_factory=list)
    weights: dict[int, float] = field(default_factory=dict)
    # The blend's loss, and its smooth loss before any adjustment for AUC or F1.
    loss: float = np.inf
    smooth_loss: float = np.inf

    @property
    def held(self) -> Examples:
        return self.criterion.held

    def add(self, candidate: Candidate, trials: list[Trial]) -> None:
        criterion, scores = self.criterion, np.concatenate([trial.held_scores for trial in trials])
        terms, judged = criterion.terms(scores), scores[criterion.judged_rows]
        if np.isfinite(loss := criterion.smooth_loss(terms)):
            loss = loss if criterion.is_smooth else float(criterion.row_losses(judged).mean())
            means = np.mean([(t.seconds, t.megabytes, t.milliseconds) for t in trials], axis=0)
            self.entries.append(Entry(candidate, trials, terms, judged, loss, *means.tolist()))

    def choose(self, seconds: float, is_final: bool = False) -> None:
        """The best blend that can be refitted and published in this time, or else the quickest.

        Only the final weights are bagged, since each resample repeats the whole selection.
        """
        alone = (
            self.finishing_seconds([n])
            for n in range(len(self.entries))
            if self._is_within_limits([n])
        )
        seconds = max(seconds, min(alone, default=0.0), NEGLIGIBLE_SECONDS)
        allowed, terms = partial(self._allows, seconds=seconds), [e.terms for e in self.entries]
        self.weights, self.smooth_loss = choose_weights(terms, self.criterion.smooth_loss, allowed)
        if self.weights and is_final:
            resampled = [criterion.smooth_loss for criterion in self.criterion.resamples()]
            self.weights = bag_weights(self.weights, terms, resampled, allowed)
            self.smooth_loss = self.criterion.smooth_loss(self._blended_terms())
        self.loss = self.smooth_loss
        if self.weights and not self.criterion.is_smooth:
            ranked = sorted(enumerate(self.entries), key=lambda pair: pair[1].loss)
            scores = {number: entry.scores for number, entry in ranked}
            self.weights, self.loss = adjust_weights(self.weights, scores, self.criterion, allowed)

    def on_first_fold(self, held: Examples, growth: float) -> "Leaderboard":
        criterion = replace(self.criterion, held=held)
        first = replace(self, criterion=criterion, growth=growth, entries=[])
        for entry in self.entries:
            first.add(entry.candidate, entry.trials[:1])
        first.choose(math.inf)
        return first

    def best(self) -> Entry:
        return min(self.entries, key=lambda entry: entry.loss)

    def weight_of(self, is_counted: Callable[[Entry], bool]) -> float:
        return sum(w for number, w in self.weights.items() if is_counted(self.entries[number]))

    def most_rows(self) -> int:
        """That a member of the blend has learned from."""
        return max(self.entries[number].rows for number in self.weights)

    def of_kind(self, kind: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.candidate.kind == kind]

    def reach(self) -> float:
        """How far from the others a member may count. Only an amount can run away, and no tree."""
        trees = all(self.entries[number].candidate.is_only_trees for number in self.weights)
        if trees or self.held.task != "regression":
            return math.inf
        return _REACH * math.sqrt(2 * self.criterion.cost(self._blended_terms()))

    def members(self, seconds: float) -> tuple[Member, ...]:
        """The blend's members. Spare time goes on more copies, whose mean is steadier."""
        chosen = list(self.weights)
        while len(chosen) < _MOST_MEMBERS:
            gains = {
                number: weight**2 / copies / (copies + 1)
                for number, weight in self.weights.items()
                if (copies := chosen.count(number)) < self.entries[number].candidate.most_copies
                and self._allows([*chosen, number], seconds)
            }
            if not gains:
                break
            chosen.append(max(gains, key=gains.__getitem__))

        members, most_rows = [], self.most_rows()
        for place, number in enumerate(chosen):
            entry = self.entries[number]
            # Folds stop at different rounds: the middle one first.
            trials = sorted(entry.trials, key=lambda trial: trial.megabytes)
            trial = trials[(len(trials) // 2 + chosen[:place].count(number)) % len(trials)]
            assert trial.fitted.refit_learner is not None
            learner = with_more_rounds(trial.fitted.refit_learner, self.growth**_ROUNDS_POWER)
            seconds = self.refit_seconds(entry.seconds) * most_rows / entry.rows
            stand_in = entry.trials[0].fitted.predictor
            members.append(Member(learner, self.weights[number], seconds, stand_in))
        return tuple(members)

    def refit_seconds(self, trial_seconds: float) -> float:
        return float(trial_seconds * _USEFUL_FRACTION * self.growth**_TIME_POWER)

    def publishing_seconds(self, chosen: Collection[int]) -> float:
        return self._megabytes(chosen) * SECONDS_A_TREE_MEGABYTE

    def finishing_seconds(self, chosen: Collection[int]) -> float:
        """The time to refit these entries side by side, and to publish them."""
        loads = [0.0] * self.threads
        for number in chosen:
            loads[loads.index(min(loads))] += self.entries[number].seconds
        return self.refit_seconds(max(loads)) + self.publishing_seconds(chosen)

    def rows(self, seconds: float) -> list[dict[str, Any]]:
        """The best first, after the blend, which has no weight in itself."""
        rows = [
            {"model": entry.candidate.title, "settings": entry.candidate.description}
            | self._figures(entry.terms, entry.loss, entry.seconds, self.weights.get(number, 0))
            for number, entry in sorted(enumerate(self.entries), key=lambda pair: pair[1].loss)
        ]
        if len(self.weights) == 1:
            return rows
        blend = {"model": "blend", "settings": "the mean of the candidates with a weight"}
        return [blend | self._figures(self._blended_terms(), self.loss, seconds, 0), *rows]

    def _blended_terms(self) -> Array:
        return np.asarray(sum(w * self.entries[number].terms for number, w in self.weights.items()))

    def _figures(self, terms: Array, loss: float, seconds: float, weight: float) -> dict[str, Any]:
        return {
            "cost": self.criterion.cost(terms),
            **self.criterion.shown(loss),
            "seconds": round(seconds, 2),
            "weight": round(weight, 3),
        }

    def _allows(self, chosen: Collection[int], seconds: float) -> bool:
        return self._is_within_limits(chosen) and self.finishing_seconds(chosen) <= seconds

    def _is_within_limits(self, chosen: Collection[int]) -> bool:
        milliseconds = sum(self.entries[number].milliseconds for number in chosen)
        return (
            milliseconds * self.growth**_ROUNDS_POWER <= _LATENCY_FRACTION * self.max_milliseconds
            and self._megabytes(chosen) <= self.max_megabytes
        )

    def _megabytes(self, chosen: Collection[int]) -> float:
        """More rows make more trees, and larger ones."""
        return sum(self.entries[number].megabytes for number in chosen) * self.growth
