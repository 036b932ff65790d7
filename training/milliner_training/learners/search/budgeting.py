"""Whether a candidate fits the time and size limits, and at what rate, by earlier trials."""

import itertools
import math
from dataclasses import replace

from milliner_training.learners.search.candidates import Candidate
from milliner_training.learners.search.leaderboard import Entry, Leaderboard

_RATES = (0.02, 0.03, 0.045, 0.07, 0.1, 0.15, 0.22, 0.3)
# The part of a trial's time that boosting may plan to take, unless the candidate is `slow`.
_QUICK_FRACTION = 0.3
# The part of the model's limits that one boosted member may plan to take.
_LIMITS_FRACTION = 0.3
_FEWEST_EPOCHS = 12
_TYPICAL_INPUTS = 100
# The time of each kind's first trial, as a multiple of the first candidate's.
_RELATIVE_SECONDS = {"forest": 3.0, "linear": 0.3, "mlp": 1.0}
# Where a network comes first, it takes as long as boosting this many outputs.
_OUTPUTS_A_NETWORK = 20
# Boosting's time to its best round grows with the rows by this power.
_ROWS_POWER = 1.35
# A trial that was stopped is taken to have needed this many times as long.
_UNFINISHED = 2.0
# Up to this rate, smaller steps gain less than the time that they would take from the refit.
_GOOD_RATE = 0.15


def within_budget(
    candidate: Candidate, leaderboard: Leaderboard, seconds: float
) -> Candidate | None:
    """None if it would not get far enough in `seconds`."""
    entries = leaderboard.of_kind(candidate.kind)
    if not entries:
        relative = _RELATIVE_SECONDS | {"boosting": leaderboard.held.outputs / _OUTPUTS_A_NETWORK}
        expected = leaderboard.entries[0].seconds * relative[candidate.kind]
        return candidate if expected < seconds else None
    same_features = [entry for entry in entries if entry.candidate.features == candidate.features]
    alike = same_features or entries
    if candidate.kind == "boosting":
        return _boosting_within_budget(candidate, alike, leaderboard, seconds)
    epochs = alike[-1].trials[0].fitted.details["epochs"]
    fraction_needed = min(1.0, _FEWEST_EPOCHS / epochs)
    larger = _count_weights(candidate) / _count_weights(alike[-1].candidate)
    return candidate if alike[-1].seconds * larger * fraction_needed < seconds else None


def _boosting_within_budget(
    candidate: Candidate, alike: list[Entry], leaderboard: Leaderboard, seconds: float
) -> Candidate | None:
    """Time and size go with the number of rounds, and that with one over the learning rate."""
    depth = candidate.settings["max_depth"]
    known = min(alike[::-1], key=lambda entry: abs(entry.candidate.settings["max_depth"] - depth))
    deeper = max(depth - known.candidate.settings["max_depth"], 0)
    rate = known.candidate.rate
    for_time = rate * known.seconds * 1.15**deeper / max(seconds, 1e-9)
    for_speed = for_time / (1 if candidate.slow else _QUICK_FRACTION)
    chosen = _rate_from(max(for_speed, _rate_within_limits(known, leaderboard, deeper)))
    if for_time > _RATES[-1] or (candidate.slow and chosen > 0.7 * candidate.rate):
        return None
    return replace(candidate, rate=chosen)


def for_more_rows(entry: Entry, leaderboard: Leaderboard, rows: int, seconds: float) -> Candidate:
    """At a rate at which boosting gets to its end on these rows, with one thread."""
    if entry.candidate.kind != "boosting":
        return entry.candidate
    more = rows / entry.rows * (_UNFINISHED if entry.is_cut_short else 1)
    for_time = entry.candidate.rate * entry.seconds * more**_ROWS_POWER / seconds
    for_limits = _rate_within_limits(entry, leaderboard) * more ** (_ROWS_POWER - 1)
    least = max(min(for_time / _QUICK_FRACTION, _GOOD_RATE), for_time, for_limits)
    return replace(entry.candidate, rate=_rate_from(least))


def _rate_within_limits(known: Entry, leaderboard: Leaderboard, deeper: int = 0) -> float:
    used = max(
        known.megabytes * 1.3**deeper / leaderboard.max_megabytes,
        known.milliseconds / leaderboard.max_milliseconds,
    )
    return known.candidate.rate * used * leaderboard.growth / _LIMITS_FRACTION


def _rate_from(least: float) -> float:
    return next((rate for rate in _RATES if rate >= least), _RATES[-1])


def _count_weights(network: Candidate) -> int:
    sizes = [_TYPICAL_INPUTS, *map(int, network.settings["hidden_layer_sizes"].split(","))]
    return sum(map(math.prod, itertools.pairwise(sizes)))
