"""The contract between learners and whatever runs, combines or searches them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from msgspec import Struct

from milliner_models.jit import clock
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_training.core.examples import Examples
from milliner_training.core.model_size import SECONDS_A_NODE, publishing_seconds


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Context:
    """How to run one fit. Only `seed`, `validation` and the time may change the model."""

    seed: int = 0
    threads: int = 1
    # Rows to stop early on. A learner that stops early and has none sets some aside itself.
    validation: Examples | None = None
    # The `clock.now()` at which an iterative learner returns what it has.
    deadline: float | None = None
    # Called with the rounds done and the most that there will be.
    progress: Callable[[int, int], None] = _ignore
    # If so, a model that grows as it learns stops in time to be stored before the deadline too.
    is_to_be_stored: bool = False

    def is_late(self) -> bool:
        return self.deadline is not None and clock.now() >= self.deadline

    def seconds_left(self) -> float:
        return (self.deadline or math.inf) - clock.now()

    def sooner_by(self, seconds: float) -> Context:
        return replace(self, deadline=self.deadline and self.deadline - seconds)

    def with_fraction(self, fraction: float) -> Context:
        """With only this fraction of the time that is left."""
        return self.sooner_by((1 - fraction) * self.seconds_left())

    def with_at_least(self, seconds: float) -> Context:
        return replace(self, deadline=self.deadline and max(self.deadline, clock.now() + seconds))

    def after(self, predictor: Step) -> Context:
        """Without the time that it will take to store this part of the model."""
        return self.sooner_by(publishing_seconds(predictor)) if self.is_to_be_stored else self


class Pace:
    """Times a loop's steps, so that it ends before one that would pass the deadline."""

    def __init__(self, context: Context) -> None:
        self._context, self._last = context, clock.now()

    def has_time(self, steps: float = 1, nodes: int = 0) -> bool:
        """Call after each step. `nodes` are those of all the trees so far."""
        context, before, self._last = self._context, self._last, clock.now()
        storing = nodes * SECONDS_A_NODE if context.is_to_be_stored else 0
        return steps * (self._last - before) + storing < context.seconds_left()


@dataclass(frozen=True)
class Fitted:
    """`predictor` maps `X` to `[rows, outputs]`: probabilities, or the value for regression."""

    predictor: Step
    # For each column, its share of the gain, where the learner knows it.
    importances: Array | None = None
    # Settings that repeat this fit on more rows, with what it chose (its rounds, say) fixed.
    refit_learner: Learner | None = None
    # Plain JSON values worth showing and recording: the out-of-bag error, the rounds used.
    details: dict[str, Any] = field(default_factory=dict)
    # Whether the deadline left it less trained than its settings ask.
    is_cut_short: bool = False
    # What the user should be told of its choices.
    notes: tuple[str, ...] = ()


class Learner(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A kind of model with its settings: the fields are what `--set KEY=VALUE` can change."""

    # Whether the slow part of a fit is kept, so that another on the same examples is quick.
    caches_features: ClassVar[bool] = False

    def fit(self, examples: Examples, context: Context) -> Fitted:
        raise NotImplementedError
