"""Which candidate to try next: a fixed few, then small changes to those that do well."""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from milliner_training.learners.search.candidates import Candidate, LearnerFactory
from milliner_training.learners.search.leaderboard import Entry, Leaderboard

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
    "activation": "relu",
    "alpha": None,
    "input_gates": True,
    "input_noise": 0.0,
}
_FOREST = {"n_estimators": 150, "max_features": 0.35, "max_leaf_nodes": 1000, "min_samples_leaf": 2}

# These differ widely, since models that differ make a better blend. Each is there for what it adds
# to the blend of those before it, so their order matters where time is short.
_PORTFOLIO = [
    Candidate(
        "boosting",
        _BOOSTING
        | {"max_depth": 8, "colsample_bynode": 0.3, "min_samples_leaf": 10, "reg_lambda": 20},
    ),
    Candidate("linear", {}),
    Candidate("forest", _FOREST),
    Candidate(
        "mlp",
        _NETWORK
        | {"hidden_layer_sizes": "64,64", "activation": "tanh", "dropout": 0.0, "alpha": 0.0}
        | {"learning_rate_init": 0.006, "input_noise": 0.1},
    ),
    Candidate("boosting", _BOOSTING | {"max_depth": 4}, on_residuals=True),
    Candidate("mlp", _NETWORK | {"hidden_layer_sizes": "256,256", "bins": 0}),
    Candidate("boosting", _BOOSTING | {"max_depth": 2, "subsample": 0.5, "reg_lambda": 1}),
    Candidate("mlp", _NETWORK | {"learning_rate_init": 0.006, "alpha": 0.1, "input_noise": 0.2}),
    Candidate("boosting", _BOOSTING | {"max_depth": 4, "colsample_bytree": 0.5, "subsample": 0.7}),
]
# A change moves a setting to a neighbouring value.
_SEARCH_SPACE: dict[str, dict[str, tuple[Any, ...]]] = {
    "boosting": {
        "max_depth": (1, 2, 3, 4, 6, 8, 10),
        "colsample_bytree": (0.25, 0.5, 1.0),
        "colsample_bynode": (0.1, 0.3, 0.5, 1.0),
        "subsample": (0.35, 0.5, 0.7, 0.85, 1.0),
        "reg_lambda": (0.1, 1, 5, 20, 100),
        "min_samples_leaf": (1, 10, 40, 150),
    },
    "mlp": {
        "hidden_layer_sizes": ("32", "64,64", "128,128", "256,256", "256,256,256", "512,512"),
        "dropout": (0.0, 0.1, 0.2, 0.3, 0.5),
        "weight_decay": (0.01, 0.1, 0.3, 1.0, 3.0),
        "learning_rate_init": (0.0005, 0.0015, 0.003, 0.006),
        "bins": (0, 4, None),
        "activation": ("relu", "tanh"),
        "input_noise": (0.0, 0.05, 0.1, 0.2, 0.3),
    },
}

_MOST_CANDIDATES = 60
# The search ends after so many candidates that bring no gain beyond chance. With few rows to
# choose by it ends sooner, since the winner among many would be the luckiest and not the best.
_LEAST_PATIENCE, _MOST_PATIENCE = 4, 12
_BASE_PRIORITY = 0.3
_SWITCH_CHANCE = 0.15
_TRIES_FOR_A_NEW_ONE = 20


def first_candidate(factory: LearnerFactory) -> Candidate:
    if factory.has_many_outputs:
        return Candidate("mlp", _NETWORK)
    return Candidate("boosting", _BOOSTING, absolute_error=factory.wants_median)


def other_kinds(best: Candidate) -> Iterator[Candidate]:
    """The few that are worth trying where there is no time for a search."""
    if best.kind != "mlp":
        yield replace(best, kind="mlp", settings=_NETWORK)
    yield replace(best, kind="linear", settings={})


def variants(factory: LearnerFactory) -> Iterator[Candidate]:
    """The first candidate with each kind of extra feature, a log target or Poisson loss."""
    for features in factory.feature_choices[1:]:
        yield replace(first_candidate(factory), features=features)
    if factory.log_shift is not None:
        yield replace(first_candidate(factory), log_target=True)
    if factory.has_counts and not factory.wants_median:
        yield replace(first_candidate(factory), poisson=True)


def proposals(factory: LearnerFactory, leaderboard: Leaderboard, seed: int) -> Iterator[Candidate]:
    """Reads the leaderboard as it fills. The first candidate and its variants must be on it."""
    rng = random.Random(seed)
    on_own_scale = [entry for entry in leaderboard.entries if not entry.candidate.log_target]
    start = _best(on_own_scale or leaderboard.entries).candidate
    # The logarithm was tried on the plain columns.
    plain = [entry for entry in leaderboard.entries if entry.candidate.features == "plain"]
    start = replace(start, log_target=_best(plain or leaderboard.entries).candidate.log_target)
    if start.kind != "mlp":
        yield replace(start, kind="mlp", settings=_NETWORK)
    for each in _PORTFOLIO:
        log_target = start.log_target and each.kind != "forest"
        own = replace(start, kind=each.kind, settings=each.settings, log_target=log_target)
        yield replace(own, on_residuals=each.on_residuals)
    if factory.wants_median:  # where errors have no long tails, squares learn more from each row
        yield replace(start, absolute_error=False)

    proposed, tried = Counter(["mlp"]), [entry.candidate for entry in leaderboard.entries]
    worthwhile = max(1e-3, 0.15 / math.sqrt(len(leaderboard.held)))
    lowest, stale = np.array([leaderboard.loss, leaderboard.smooth_loss]), 0
    # A log loss near zero can keep falling by large fractions that come to less than one row's.
    one_row = 0 if leaderboard.held.task == "regression" else 1 / leaderboard.held.y.size
    patience = min(max(math.isqrt(len(leaderboard.held)) // 4, _LEAST_PATIENCE), _MOST_PATIENCE)
    while stale < patience and proposed.total() < _MOST_CANDIDATES:
        kind = max(
            _SEARCH_SPACE, key=lambda kind: _priority(kind, leaderboard) / (1 + proposed[kind])
        )
        proposed[kind] += 1
        candidate = None
        if kind == "boosting" and proposed[kind] % 3 == 2:
            candidate = _with_lower_rate(leaderboard, tried)
        candidate = candidate or _mutated(kind, factory, leaderboard, tried, rng)
        if candidate is not None:
            tried.append(candidate)
            yield candidate
        losses = np.array([leaderboard.loss, leaderboard.smooth_loss])
        improved = losses < np.minimum(lowest * (1 - worthwhile), lowest - one_row)
        lowest, stale = np.where(improved, losses, lowest), 0 if improved.any() else stale + 1


def _priority(kind: str, leaderboard: Leaderboard) -> float:
    return leaderboard.weight_of(lambda entry: entry.candidate.kind == kind) + _BASE_PRIORITY


def _best(entries: list[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.loss)


def _with_lower_rate(leaderboard: Leaderboard, tried: list[Candidate]) -> Candidate | None:
    """The best boosting so far, given the time for smaller steps."""
    quick = [entry for entry in leaderboard.of_kind("boosting") if not entry.candidate.slow]
    if not quick:
        return None
    slow = replace(_best(quick).candidate, slow=True)
    return None if slow in tried else slow


def _mutated(
    kind: str,
    factory: LearnerFactory,
    leaderboard: Leaderboard,
    tried: list[Candidate],
    rng: random.Random,
) -> Candidate | None:
    entries = sorted(leaderboard.of_kind(kind), key=lambda entry: entry.loss)
    for _ in range(_TRIES_FOR_A_NEW_ONE if entries else 0):
        parent = entries[min(int(rng.expovariate(1.2)), len(entries) - 1)].candidate
        settings = dict(parent.settings)
        for name in rng.sample(sorted(_SEARCH_SPACE[kind]), 2):
            choices = _SEARCH_SPACE[kind][name]
            place = choices.index(settings[name])
            neighbours = [near for near in (place - 1, place + 1) if 0 <= near < len(choices)]
            settings[name] = choices[rng.choice(neighbours)]
        child = replace(parent, settings=settings, slow=False)
        if rng.random() < _SWITCH_CHANCE:
            child = replace(child, features=rng.choice(factory.feature_choices))
        if factory.log_shift is not None and rng.random() < _SWITCH_CHANCE:
            child = replace(child, log_target=not child.log_target)
        if factory.wants_median and rng.random() < _SWITCH_CHANCE:
            child = replace(child, absolute_error=not child.absolute_error)
        if child not in tried:
            return child
    return None
