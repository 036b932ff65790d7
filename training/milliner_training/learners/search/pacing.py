"""Fitting a candidate to the time and the room that there is, judged by earlier trials."""

import itertools
import math
from dataclasses import replace

from milliner_training.learners.search.candidates import Candidate
from milliner_training.learners.search.leaderboard import Board, Entry

_RATES = (0.02, 0.03, 0.045, 0.07, 0.1, 0.15, 0.22, 0.3)
# Of a trial's time, for boosting that is only exploring.
_HASTY_SHARE = 0.3
# The share of the model's limits that one boosted member may plan to take.
_ROOM_SHARE = 0.3
_FEWEST_EPOCHS = 12
_TYPICAL_INPUTS = 100
# The time of each kind's first trial, in trials of the opening boosted model.
_OPENINGS = {"forest": 3.0, "linear": 0.3, "mlp": 1.0}


def paced(candidate: Candidate, board: Board, seconds: float) -> Candidate | None:
    """None if it would not get far enough in `seconds`."""
    family = board.of_kind(candidate.kind)
    if not family:
        return candidate if board.entries[0].seconds * _OPENINGS[candidate.kind] < seconds else None
    alike = [entry for entry in family if entry.candidate.features == candidate.features] or family
    if candidate.kind == "boosting":
        return _paced_boosting(candidate, alike, board, seconds)
    epochs = alike[-1].trials[0].fitted.details["epochs"]
    share_needed = min(1.0, _FEWEST_EPOCHS / epochs)
    larger = _weights(candidate) / _weights(alike[-1].candidate)
    return candidate if alike[-1].seconds * larger * share_needed < seconds else None


def _paced_boosting(
    candidate: Candidate, alike: list[Entry], board: Board, seconds: float
) -> Candidate | None:
    """Time and size go with the number of rounds, and that with one over the learning rate."""
    depth = candidate.settings["max_depth"]
    known = min(alike[::-1], key=lambda entry: abs(entry.candidate.settings["max_depth"] - depth))
    deeper = max(depth - known.candidate.settings["max_depth"], 0)
    rate = known.candidate.rate
    for_time = rate * known.seconds * 1.15**deeper / max(seconds, 1e-9)
    room = max(
        known.megabytes * 1.3**deeper / board.max_megabytes,
        known.milliseconds / board.max_milliseconds,
    )
    least = max(
        for_time / (1 if candidate.slow else _HASTY_SHARE), rate * room * board.growth / _ROOM_SHARE
    )
    chosen = next((each for each in _RATES if each >= least), _RATES[-1])
    if for_time > _RATES[-1] or (candidate.slow and chosen > 0.7 * candidate.rate):
        return None
    return replace(candidate, rate=chosen)


def _weights(network: Candidate) -> int:
    sizes = [_TYPICAL_INPUTS, *map(int, network.settings["hidden_layer_sizes"].split(","))]
    return sum(map(math.prod, itertools.pairwise(sizes)))
