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


def within_budget(
    candidate: Candidate, leaderboard: Leaderboard, seconds: float
) -> Candidate | None:
    """None if it would not get far enough in `seconds`."""
    entries = leaderboard.of_kind(candidate.kind)
    if not entries:
        expected = leaderboard.entries[0].seconds * _RELATIVE_SECONDS[candidate.kind]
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
    limits_used = max(
        known.megabytes * 1.3**deeper / leaderboard.max_megabytes,
        known.milliseconds / leaderboard.max_milliseconds,
    )
    least = max(
        for_time / (1 if candidate.slow else _QUICK_FRACTION),
        rate * limits_used * leaderboard.growth / _LIMITS_FRACTION,
    )
    chosen = next((each for each in _RATES if each >= least), _RATES[-1])
    if for_time > _RATES[-1] or (candidate.slow and chosen > 0.7 * candidate.rate):
        return None
    return replace(candidate, rate=chosen)


def _count_weights(network: Candidate) -> int:
    sizes = [_TYPICAL_INPUTS, *map(int, network.settings["hidden_layer_sizes"].split(","))]
    return sum(map(math.prod, itertools.pairwise(sizes)))
