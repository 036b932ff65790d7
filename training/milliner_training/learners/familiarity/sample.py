"""The examples from which a test is learned, and the folds on which its limit is placed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from milliner_models.errors import InvalidInput
from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step, compile_in_order
from milliner_training.core.examples import Examples
from milliner_training.core.fingerprints import fingerprints
from milliner_training.core.splits import Split, folds

_FEW_ROWS, _FOLDS_IF_FEW, _FOLDS = 100, 10, 5
_ENOUGH_HELD_ROWS = 800
_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class Sample:
    """These `rows` of `examples`, which are not copied. Other row numbers are places in `rows`.

    A row is repeated if it has several versions, which then stay together.
    """

    examples: Examples
    rows: Array
    threads: int = 1

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Array) -> "Sample":
        return replace(self, rows=self.rows[places])

    def through(self, steps: Sequence[Step]) -> Array:
        return self.mapped(compile_in_order(steps, self.threads))

    def mapped(self, function: Callable[[Array], Array]) -> Array:
        X = self.examples.X
        at_once = max(_VALUES_AT_ONCE // X[0].size, 1)
        starts = range(0, len(self), at_once)
        return np.concatenate([function(X[self.rows[at : at + at_once]]) for at in starts])

    def without_copies(self, features: Array) -> tuple["Sample", Array]:
        """A copy would weigh twice in a mean, and would seem familiar when it is held out."""
        firsts = np.sort(np.unique(fingerprints(features), return_index=True)[1])
        return self.take(firsts), features[firsts]

    @cached_property
    def holders(self) -> Array:
        """A small number for each row's subject, or else for the row."""
        subjects = self.examples.subjects
        return np.unique(self.rows if subjects is None else subjects[self.rows], False, True)[1]

    @cached_property
    def splits(self) -> list[Split]:
        """By group and by time where that is possible. It takes two rows."""
        # Row numbers stand in for the pictures, which are then not copied.
        numbers = np.arange(len(self.examples))
        own = replace(self.examples, X=numbers).take(self.rows)
        if own.groups is None and len(np.unique(self.rows)) < len(self):
            own = replace(own, groups=own.X)
        count = _FOLDS_IF_FEW if len(self) < _FEW_ROWS else _FOLDS
        try:
            splits = folds(own, count, 0)[::-1]
        except InvalidInput:  # one group, or one moment
            splits = folds(replace(own, groups=own.X, times=None), count, 0)
        held = np.cumsum([len(held) for _, held in splits])
        return splits[: held.searchsorted(_ENOUGH_HELD_ROWS) + 1]

    def held_out(self, measure: Callable[[Array, Array], Array]) -> Array:
        """`measure` learns from a split's first rows, and gives a value for each of its others."""
        return np.concatenate([measure(learn, held).ravel() for learn, held in self.splits])
