"""Which of a table's columns each feature is made from, and which a predictor reads at all."""

from collections.abc import Sequence

import numpy as np

from milliner_models.spec.arrays import Array
from milliner_models.spec.step import Step
from milliner_models.steps.combine import Average, Chain, Concat
from milliner_models.steps.features import CALENDAR_PARTS, Calendar, Clip, Select
from milliner_models.steps.lookup import Lookup
from milliner_models.steps.trees import Trees


def sources(step: Step) -> Array | None:
    """For each output, the one input that it depends on. None unless that holds for them all."""
    match step:
        case Select():
            return step.columns
        case Clip():
            return np.arange(len(step.lows))
        case Calendar():
            return np.tile(step.columns, len(CALENDAR_PARTS))
        case Lookup() if (np.count_nonzero(step.strides, axis=0) == 1).all():
            return np.repeat(step.axes.columns[step.strides.argmax(axis=0)], step.values.shape[1])
        case Concat():
            parts = [found for member in step.members if (found := sources(member)) is not None]
            return np.concatenate(parts) if len(parts) == len(step.members) else None
        case Chain():
            found, rest = leading_sources(step.in_order())
            return None if rest else found
    return None


def leading_sources(steps: Sequence[Step]) -> tuple[Array | None, Sequence[Step]]:
    """The `sources` of as many first steps as have them, taken together, and the other steps."""
    known = None
    while steps and (found := sources(steps[0])) is not None:
        known, steps = found if known is None else known[found], steps[1:]
    return known, steps


def inputs_read(step: Step, width: int) -> Array:
    """The places of the inputs that it may depend on."""
    match step:
        case Trees():
            return np.unique(step.feature[step.feature >= 0])
        case Average() | Concat():
            return np.unique(np.concatenate([inputs_read(m, width) for m in step.members]))
        case Chain() if steps := step.in_order():
            known, rest = leading_sources(steps)
            if known is None:
                return inputs_read(rest[0], width)
            return np.unique(known[inputs_read(Chain(list(rest)), len(known))])
    known = sources(step)
    return np.arange(width) if known is None else np.unique(known)
