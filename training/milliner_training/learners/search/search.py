"""Running candidates until they stop helping, or the time that is left is needed for the refit."""

import math
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import Any, NamedTuple

from milliner_models.errors import InvalidInput, MillinerError
from milliner_models.jit import clock
from milliner_training.core.cluster import Workers
from milliner_training.core.learner import Context
from milliner_training.core.splits import Split
from milliner_training.learners.search.budgeting import within_budget
from milliner_training.learners.search.candidates import Candidate, LearnerFactory
from milliner_training.learners.search.feature_search import search_features
from milliner_training.learners.search.leaderboard import Leaderboard
from milliner_training.learners.search.proposals import (
    first_candidate,
    other_kinds,
    proposals,
    variants,
)
from milliner_training.learners.search.trials import Trial, run_trial

# The most of the time that may go on one candidate's trials, and on its refit.
_TRIAL_FRACTION = 0.13
_REFIT_FRACTION = 0.4
_SHORTEST_TRIAL = 0.1
# Extra time is kept for the refit: more seeds of the chosen candidates gain more than late ones.
_REFIT_MARGIN = 1.25
# A trial is planned to fit its time, and stopped if it takes this many times as long.
_OVERRUN = 1.3
# A forest has kernels of its own, which are not worth the wait to compile for a shorter search.
_FOREST_SECONDS = 25.0
# A first trial may have to wait for a worker to come back.
_LONGEST_FIRST_WAIT = 600.0


def kinds_for(seconds: float) -> list[str]:
    """The kinds of model that a search may try with this much time left."""
    return ["boosting", *(["forest"] if seconds > _FOREST_SECONDS else []), "mlp", "linear"]


class _Running(NamedTuple):
    candidate: Candidate
    trials: list[Future[Trial]]


class Search:
    def __init__(
        self,
        factory: LearnerFactory,
        splits: list[Split],
        leaderboard: Leaderboard,
        pool: Workers,
        context: Context,
    ) -> None:
        self.factory, self.leaderboard, self.pool = factory, leaderboard, pool
        self.context, self.started = context, clock.now()
        self.end = self.started + context.seconds_left()
        self.examples = pool.broadcast(factory.examples)
        self.splits = [pool.broadcast(split) for split in splits]
        self.running: list[_Running] = []
        # A candidate's trials run in this many waves, where there are more folds than workers.
        self.waves = max(1.0, len(splits) / pool.slots)
        self.trial_seconds = max(
            (self.end - self.started)
            * min(_TRIAL_FRACTION / self.waves, _REFIT_FRACTION / leaderboard.refit_seconds(1)),
            _SHORTEST_TRIAL,
        )

    def run(self, feature_seconds: float) -> bool:
        """False if even the first trials could not finish, so that there was no search."""
        self._try_features(feature_seconds)
        best = self.leaderboard.best()
        if best.is_cut_short:
            for candidate in other_kinds(best.candidate):
                if self.end - clock.now() > _OVERRUN * self.waves * self.trial_seconds:
                    self._start(candidate, self.trial_seconds)
            self._wait_for_room(0)
        else:
            self._try_proposals()
        return not best.is_cut_short

    def _try_features(self, seconds: float) -> None:
        factory, found = self.factory, None
        # A derived feature would give the model a way round a constraint.
        if not (factory.has_many_outputs or factory.examples.monotone):
            found = self.pool.submit(
                search_features,
                self.examples,
                self.splits[0],
                factory.base,
                self.context.seed,
                seconds,
            )
        self._start(first_candidate(factory), self.trial_seconds)
        self._wait_for_room(0)
        if found and self._wait([found]):
            self.factory = replace(factory, derived=found.result())
        for candidate in variants(self.factory):
            self._try(candidate)
        self._wait_for_room(0)

    def _try_proposals(self) -> None:
        # With several folds, one candidate is enough to keep the workers busy while the next waits.
        spare = self.pool.slots - 1
        if len(self.splits) > 1:
            spare = math.ceil(self.pool.slots / len(self.splits))
        for candidate in proposals(self.factory, self.leaderboard, self.context.seed):
            if candidate.kind in kinds_for(self.end - clock.now()):
                self._try(candidate)
            self._wait_for_room(spare)
            quickest = min(entry.seconds for entry in self.leaderboard.entries)
            if self._affordable_seconds() < quickest:
                break
        self._wait_for_room(0)

    def _try(self, candidate: Candidate) -> None:
        seconds = min(self.trial_seconds, self._affordable_seconds())
        planned = within_budget(candidate, self.leaderboard, seconds)
        if planned is not None:
            self._start(planned, max(seconds, _SHORTEST_TRIAL))

    def _affordable_seconds(self) -> float:
        """The longest trial after which there is still time to refit it and the blend."""
        leaderboard = self.leaderboard
        reserved = _REFIT_MARGIN * leaderboard.finishing_seconds(leaderboard.weights)
        left = self.end - clock.now() - reserved
        return left / (self.waves + leaderboard.refit_seconds(1) / leaderboard.threads)

    def _start(self, candidate: Candidate, seconds: float) -> None:
        if not self.factory.allows(candidate):
            return
        learner = self.factory.learner(candidate)
        own = Context(self.context.seed + len(self.leaderboard.entries))
        trials = [
            self.pool.submit(
                run_trial, learner, candidate.kind, self.examples, split, own, seconds * _OVERRUN
            )
            for split in self.splits
        ]
        self.running.append(_Running(candidate, trials))

    def _wait_for_room(self, most_running: int) -> None:
        """Several folds are taken in order, so that a search that ends early can be repeated."""
        while len(self.running) > most_running:
            watched = self.running[: 1 if len(self.splits) > 1 else None]
            finished = next((each for each in watched if all(t.done() for t in each.trials)), None)
            if finished is not None:
                self.running.remove(finished)
                self._record(finished)
            elif not self._wait([t for each in watched for t in each.trials if not t.done()]):
                self._abandon()
            elapsed, whole = clock.now() - self.started, self.end - self.started
            self.context.progress(int(100 * min(elapsed / max(whole, 1), 1)), 100)

    def _record(self, finished: _Running) -> None:
        try:
            trials = [trial.result() for trial in finished.trials]
        except InvalidInput:
            # Settings that do not suit the table, such as a rate at which a network diverges.
            if not self.leaderboard.entries:
                raise
            return
        self.leaderboard.add(finished.candidate, trials)
        self.leaderboard.choose(self.end - clock.now())

    def _wait(self, futures: list[Future[Any]]) -> bool:
        """Whether one of them finishes while there is time to use it."""
        until = clock.now() + _LONGEST_FIRST_WAIT
        if self.leaderboard.weights:
            best = [next(iter(self.leaderboard.weights))]
            until = self.end - self.leaderboard.finishing_seconds(best)
        # The wait may run out sooner than the clock, which stops if a kernel has to be compiled.
        while futures and not wait(futures, max(until - clock.now(), 0), FIRST_COMPLETED).done:
            if clock.now() >= until:
                return False
        return True

    def _abandon(self) -> None:
        for each in self.running:
            for trial in each.trials:
                trial.cancel()
        self.running.clear()
        if not self.leaderboard.entries:
            raise MillinerError(f"No trial finished in {_LONGEST_FIRST_WAIT:.0f} seconds.")
