"""Where time is short for the table, most of it goes on one long trial of each leading kind."""

from concurrent.futures import wait
from contextlib import suppress

from milliner_models.errors import InvalidInput
from milliner_training.core.cluster import Workers
from milliner_training.core.learner import Context
from milliner_training.core.sampling import sample_to_learn
from milliner_training.core.splits import Split
from milliner_training.learners.pilot import FRACTION_BEFORE_REFIT, run_pilot
from milliner_training.learners.search.budgeting import for_more_rows
from milliner_training.learners.search.candidates import LearnerFactory
from milliner_training.learners.search.leaderboard import Entry, Leaderboard
from milliner_training.learners.search.trials import run_trial

# A kind with less of the blend's weight than this is not worth taking threads from the others.
_LEADING_WEIGHT = 0.1
# A trial must have this many times the time of an earlier one, or it would only repeat it.
_LONGER = 1.3
# Threads do not quite divide the time.
_THREADS_POWER = 0.8
# A trial on a lost worker is waited for this long past the deadline.
_GRACE_SECONDS = 5.0


def run_long_trials(
    factory: LearnerFactory, leaderboard: Leaderboard, pool: Workers, split: Split, context: Context
) -> None:
    """Adds them to the leaderboard, which must be of this one split."""
    if factory.examples.times is not None:
        context = context.with_fraction(FRACTION_BEFORE_REFIT)
    leaders, (learn, held) = _leaders(leaderboard)[: pool.slots], split
    threads, planned = max(1, context.threads // max(len(leaders), 1)), []
    for entry in leaders:
        if context.seconds_left() * threads > _LONGER * entry.seconds:
            learner = factory.learner(entry.candidate)
            timed = Context(context.seed, threads, deadline=context.deadline)
            pilot = run_pilot(learner, factory.examples, learn, timed)
            rows = pilot.affordable_rows(context.seconds_left())
            planned.append((entry, sample_to_learn(factory.examples, learn, max(rows, entry.rows))))

    own = Context(context.seed, threads, is_to_be_stored=context.is_to_be_stored)
    seconds, examples, futures = (
        max(context.seconds_left(), 1e-3),
        pool.broadcast(factory.examples),
        {},
    )
    for entry, some in planned:
        candidate = for_more_rows(entry, leaderboard, len(some), seconds * threads**_THREADS_POWER)
        learner = factory.learner(candidate)
        trial = learner, candidate.kind, examples, (some, held), own, seconds
        futures[pool.submit(run_trial, *trial)] = candidate
    wait(futures, seconds + _GRACE_SECONDS)
    for future, candidate in futures.items():
        if future.done():
            with suppress(InvalidInput):  # a network that diverges
                leaderboard.add(candidate, [future.result()])


def _leaders(leaderboard: Leaderboard) -> list[Entry]:
    """The heaviest entry of each kind that has enough weight, the heaviest kind first."""
    heaviest: dict[str, Entry] = {}
    weights: dict[str, float] = {}
    for number, weight in leaderboard.weights.items():
        entry = leaderboard.entries[number]
        heaviest.setdefault(entry.candidate.kind, entry)
        weights[entry.candidate.kind] = weights.get(entry.candidate.kind, 0) + weight
    kinds = sorted(weights, key=lambda kind: -weights[kind])
    return [heaviest[kind] for kind in kinds if weights[kind] >= _LEADING_WEIGHT]
