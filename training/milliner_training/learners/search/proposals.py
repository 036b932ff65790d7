"""Which candidate to try next: a fixed few, then small changes to those that do well."""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from milliner_training.learners.search.candidates import Candidate, Preparation
from milliner_training.learners.search.leaderboard import Board, Entry

_BOOSTING = {
    "max_depth": 6,
    "colsample_bytree": 1.0,
    "colsample_bynode": 0.5,
    "subsample": 0.85,
    "reg_lambda": 5,
    "min_samples_leaf": 1,
}
_NETWORK = {
    "hidden_layer_sizes": "128,128",
    "dropout": 0.1,
    "weight_decay": 0.1,
    "learning_rate_init": 0.003,
    "bins": None,
}
_FOREST = {"n_estimators": 150, "max_features": 0.35, "max_leaf_nodes": 1000, "min_samples_leaf": 2}

# Unlike each other, since unlike models make a better blend.
_STARTS: dict[str, list[dict[str, Any]]] = {
    "boosting": [
        _BOOSTING
        | {"max_depth": 8, "colsample_bynode": 0.3, "min_samples_leaf": 10, "reg_lambda": 20},
        _BOOSTING | {"max_depth": 4, "colsample_bytree": 0.5, "subsample": 0.7},
        _BOOSTING | {"max_depth": 2, "subsample": 0.5, "reg_lambda": 1},
    ],
    "mlp": [
        _NETWORK | {"hidden_layer_sizes": "256,256", "bins": 0},
        _NETWORK
        | {
            "hidden_layer_sizes": "128",
            "dropout": 0.3,
            "weight_decay": 0.3,
            "learning_rate_init": 0.0015,
        },
    ],
}
# A change moves a setting to a neighbouring value.
_LADDERS: dict[str, dict[str, tuple[Any, ...]]] = {
    "boosting": {
        "max_depth": (1, 2, 3, 4, 6, 8, 10),
        "colsample_bytree": (0.25, 0.5, 1.0),
        "colsample_bynode": (0.1, 0.3, 0.5, 1.0),
        "subsample": (0.35, 0.5, 0.7, 0.85, 1.0),
        "reg_lambda": (0.1, 1, 5, 20, 100),
        "min_samples_leaf": (1, 10, 40, 150),
    },
    "mlp": {
        "hidden_layer_sizes": ("32", "128", "128,128", "256,256", "256,256,256", "512,512"),
        "dropout": (0.0, 0.1, 0.2, 0.3, 0.5),
        "weight_decay": (0.01, 0.1, 0.3, 1.0, 3.0),
        "learning_rate_init": (0.0005, 0.0015, 0.003, 0.006),
        "bins": (0, 4, None),
    },
}

_MOST_CANDIDATES = 60
# The search ends after so many candidates that bring no gain beyond chance. With few rows to
# choose by it ends sooner, since the winner among many would be the luckiest and not the best.
_LEAST_PATIENCE, _MOST_PATIENCE = 4, 12
_EVERY_FAMILY_SHARE = 0.3
_SWITCH_CHANCE = 0.15
_TRIES_FOR_A_NEW_ONE = 20


def opening() -> Candidate:
    return Candidate("boosting", _BOOSTING)


def variants(preparation: Preparation) -> Iterator[Candidate]:
    """The opening with each kind of extra feature, and with the target's logarithm."""
    for features in preparation.feature_choices[1:]:
        yield replace(opening(), features=features)
    if preparation.log_shift is not None:
        yield replace(opening(), logged=True)


def proposals(preparation: Preparation, board: Board, seed: int) -> Iterator[Candidate]:
    """Reads the board as it fills. The opening and its variants must be there."""
    dice = random.Random(seed)
    on_own_scale = [entry for entry in board.entries if not entry.candidate.logged]
    start = _best(on_own_scale or board.entries).candidate
    # The logarithm was tried on the plain columns.
    plain = [entry for entry in board.entries if entry.candidate.features == "plain"]
    start = replace(start, logged=_best(plain or board.entries).candidate.logged)
    waiting = {
        kind: [replace(start, kind=kind, settings=settings) for settings in starts]
        for kind, starts in _STARTS.items()
    }
    yield replace(start, kind="mlp", settings=_NETWORK)
    yield waiting["boosting"].pop(0)
    yield replace(start, kind="linear", settings={})
    yield replace(start, kind="forest", settings=_FOREST, logged=False)

    turns, tried = Counter(["mlp"]), [entry.candidate for entry in board.entries]
    worthwhile, lowest, stale = max(1e-3, 0.15 / math.sqrt(len(board.held))), board.cost, 0
    # A log loss near zero can keep falling by large shares that come to less than one row's.
    one_row = 0 if board.held.task == "regression" else 1 / board.held.y.size
    patience = min(max(math.isqrt(len(board.held)) // 4, _LEAST_PATIENCE), _MOST_PATIENCE)
    while stale < patience and turns.total() < _MOST_CANDIDATES:
        kind = max(_LADDERS, key=lambda kind: _promise(kind, board) / (1 + turns[kind]))
        turns[kind] += 1
        candidate = _slowed(board, tried) if kind == "boosting" and turns[kind] % 3 == 2 else None
        if candidate is None and waiting[kind]:
            candidate = waiting[kind].pop(0)
        candidate = candidate or _changed(kind, preparation, board, tried, dice)
        if candidate is not None:
            tried.append(candidate)
            yield candidate
        improved = lowest - board.cost > max(lowest * worthwhile, one_row)
        lowest, stale = (board.cost, 0) if improved else (lowest, stale + 1)


def _promise(kind: str, board: Board) -> float:
    weights = (
        w for number, w in board.weights.items() if board.entries[number].candidate.kind == kind
    )
    return sum(weights) + _EVERY_FAMILY_SHARE


def _best(entries: list[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.cost)


def _slowed(board: Board, tried: list[Candidate]) -> Candidate | None:
    """The best boosting so far, given the time for smaller steps."""
    hasty = [entry for entry in board.of_kind("boosting") if not entry.candidate.slow]
    if not hasty:
        return None
    slow = replace(_best(hasty).candidate, slow=True)
    return None if slow in tried else slow


def _changed(
    kind: str, preparation: Preparation, board: Board, tried: list[Candidate], dice: random.Random
) -> Candidate | None:
    family = sorted(board.of_kind(kind), key=lambda entry: entry.cost)
    for _ in range(_TRIES_FOR_A_NEW_ONE if family else 0):
        parent = family[min(int(dice.expovariate(1.2)), len(family) - 1)].candidate
        settings = dict(parent.settings)
        for name in dice.sample(sorted(_LADDERS[kind]), 2):
            ladder = _LADDERS[kind][name]
            place = ladder.index(settings[name])
            neighbours = [near for near in (place - 1, place + 1) if 0 <= near < len(ladder)]
            settings[name] = ladder[dice.choice(neighbours)]
        child = Candidate(kind, settings, parent.features, parent.logged)
        if dice.random() < _SWITCH_CHANCE:
            child = replace(child, features=dice.choice(preparation.feature_choices))
        if preparation.log_shift is not None and dice.random() < _SWITCH_CHANCE:
            child = replace(child, logged=not child.logged)
        if child not in tried:
            return child
    return None
